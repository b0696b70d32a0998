"""Checks whether a text contains the right answer, and computes pass@k and the majority vote."""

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
THOUSANDS = r"(?:,|\{,\}|[\u00a0\u2009\u202f])"  # LaTeX writes {,}, and typesetters a fixed space
GROUPED = re.compile(rf"(?<![\d.])(?<!\d,)[1-9]\d{{0,2}}(?:,\d\d)*(?:{THOUSANDS}\d{{3}})+(?!,?\d)")
DECIMAL = re.compile(r"(?<![\w.])(\d*)\.(\d+)(?![.,]?\d)")
CURRENCY = "$€£¥₹"


def normalised(text: str) -> str:
    """Standardises a text's case, white space, final full stop and numbers, for comparing."""
    plain = GROUPED.sub(lambda found: re.sub(THOUSANDS, "", found[0]), text)
    plain = unicodedata.normalize("NFKC", plain).casefold().replace("’", "'").replace("−", "-")
    plain = re.sub(rf"-([{CURRENCY}])(?=\d)", r"\1-", plain)  # the sign belongs to the number
    plain = DECIMAL.sub(_shortest_decimal, plain)
    return " ".join(plain.split()).rstrip(".!。") or plain.strip()


def _shortest_decimal(found: re.Match[str]) -> str:
    """Rewrites a matched decimal number in its standard form: 36.00 as 36, and .50 as 0.5."""
    whole, fraction = found.groups()
    return f"{whole or 0}.{fraction.rstrip('0')}".rstrip(".")


def is_right(text: str, answers: Sequence[str], match: Match) -> bool:
    """Returns whether the text gives one of the accepted answers.

    If `match` is "exact", the text must equal an answer. Otherwise it must contain one as whole
    words.
    """
    text = normalised(text)
    if match == "exact":
        amount = text.strip(CURRENCY + " ")
        return any(normalised(answer) in (text, amount) for answer in answers)
    spaced = UNSPACED.sub(r" \g<0> ", text)
    return any(re.search(_as_whole_words(normalised(answer)), spaced) for answer in answers)


def _as_whole_words(answer: str) -> str:
    words = UNSPACED.sub(r" \g<0> ", answer).split()
    before = NUMBER_BEFORE if answer[0].isdigit() else ""
    after = NUMBER_AFTER if answer[-1].isdigit() else ""
    return rf"(?<!\w){before}{' +'.join(map(re.escape, words))}{after}(?!\w)"


def pass_at(k: int, right: int, tries: int) -> float:
    """Estimates pass@k without bias (Chen et al. 2021), from the counts of right and all tries."""
    return 1 - math.comb(tries - right, k) / math.comb(tries, k)


def majority(texts: Sequence[str], right: Sequence[bool]) -> float:
    """Scores a majority vote: returns 1 if the most common text is right, and otherwise 0.

    If several texts tie for most common, it returns the fraction of them that are right.
    """
    votes = Counter(map(normalised, texts))
    verdicts = dict(zip(map(normalised, texts), right, strict=True))
    most = max(votes.values())
    winners = [text for text, count in votes.items() if count == most]
    return sum(verdicts[text] for text in winners) / len(winners)
