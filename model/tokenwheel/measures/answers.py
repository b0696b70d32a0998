"""Whether a text gives a prompt's answer, and what several tries at it are worth."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

Match = Literal["words", "exact"]
# Thai, Lao, Myanmar, Khmer, kana and Han: scripts that put no spaces between words.
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
# So that 4 is not found in 14, 4.5, 1,4 or -4.
NUMBER_BEFORE = r"(?<!\d[.,])(?<!(?<!\w)-)"
NUMBER_AFTER = r"(?![.,]\d)"


def normalised(text: str) -> str:
    """Letter case, the kind of white space and a final full stop make no difference."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("’", "'").replace("−", "-")
    return " ".join(plain.split()).rstrip(".!。") or plain.strip()


def is_right(text: str, answers: Sequence[str], match: Match) -> bool:
    text = normalised(text)
    if match == "exact":
        return text in map(normalised, answers)
    spaced = UNSPACED.sub(r" \g<0> ", text)
    return any(re.search(_as_whole_words(normalised(answer)), spaced) for answer in answers)


def _as_whole_words(answer: str) -> str:
    words = UNSPACED.sub(r" \g<0> ", answer).split()
    before = NUMBER_BEFORE if answer[0].isdigit() else ""
    after = NUMBER_AFTER if answer[-1].isdigit() else ""
    return rf"(?<!\w){before}{' +'.join(map(re.escape, words))}{after}(?!\w)"


def pass_at(k: int, right: int, tries: int) -> float:
    """The odds that k of the tries hold a right one: the unbiased estimate of Chen et al. 2021."""
    return 1 - math.comb(tries - right, k) / math.comb(tries, k)


def majority(texts: Sequence[str], right: Sequence[bool]) -> float:
    """Whether the commonest text is right. A tie counts as picking one of them at random."""
    votes = Counter(map(normalised, texts))
    verdicts = dict(zip(map(normalised, texts), right, strict=True))
    most = max(votes.values())
    winners = [text for text, count in votes.items() if count == most]
    return sum(verdicts[text] for text in winners) / len(winners)
