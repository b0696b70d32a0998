"""The likeliest next whole words, as a phone offers them. A word may be several pieces."""

import heapq
import re
from collections.abc import Sequence

import numpy as np

from tokenwheel.analysis.result import Result
from tokenwheel.decoding.logprobs import log_softmax, top_ids
from tokenwheel.language_model import Batch, Model

WORDS = 3
MAX_PIECES = 8  # in one word
BRANCHES = 12  # pieces tried after each beginning
MAX_READINGS = 80  # bounds the wait where the wheel is flat
# A character that is not whole yet decodes as U+FFFD, and may well become a letter.
LETTERS = r"[^\W_]|\ufffd"
IN_WORD = re.compile(rf"(?:{LETTERS})|['’](?:{LETTERS})")
WORD_SO_FAR = re.compile(rf"(?:{LETTERS})(?:{LETTERS}|['’])*\Z")
MAY_BECOME_WORD = re.compile(rf"\s*(?:(?:{LETTERS})(?:{LETTERS}|['’])*)?")


class Word(Result):
    word: str
    ids: list[int]  # to append
    share: float


class WordFinder:
    """Best first: a word is never likelier than its beginning, so the search knows when to stop."""

    def __init__(self, model: Model) -> None:
        self.model = model
        texts = [piece.decode(errors="replace") for piece in model.tokenizer.pieces]
        self.goes_on = np.array([bool(IN_WORD.match(text)) for text in texts])
        self.may_join = np.array([bool(text and MAY_BECOME_WORD.fullmatch(text)) for text in texts])
        self.may_join |= self.goes_on

    def likeliest(self, ids: Sequence[int]) -> list[Word]:
        network = self.model.network
        longest = min(MAX_PIECES, network.context // 2)
        seen = self.model.last_window(ids, network.context - longest)
        begun = WORD_SO_FAR.search(self.model.bytes_of(seen[-MAX_PIECES:]).decode(errors="replace"))
        cache = network.new_cache(1, len(seen) + longest)
        found: dict[str, Word] = {}
        waiting: list[tuple[float, tuple[int, ...]]] = [(-1.0, ())]
        for _ in range(MAX_READINGS):
            best = sorted(word.share for word in found.values())[-WORDS:]
            if not waiting or (len(best) == WORDS and best[0] >= -waiting[0][0]):
                break
            minus_share, added = heapq.heappop(waiting)
            batch = Batch.of([added], [len(seen)], [0]) if added else Batch.of([seen], [0], [0])
            scores = self.model.without_gaps(network.next_scores(batch, cache))[0]
            shares = -minus_share * np.exp(log_softmax(scores))[: len(self.goes_on)]
            text = self.model.bytes_of(added).decode(errors="replace")
            if word := text.strip():
                word = begun[0] + word if begun and not text[0].isspace() else word
                ended = float(shares[~self.goes_on[: len(shares)]].sum())
                if WORD_SO_FAR.fullmatch(word) and "\ufffd" not in word:
                    found.setdefault(word, Word(word=word, ids=list(added), share=0)).share += ended
            if len(added) < longest:
                allowed = (self.goes_on if text.strip() else self.may_join)[: len(shares)]
                for id_ in top_ids(np.where(allowed, shares, -np.inf), BRANCHES):
                    heapq.heappush(waiting, (-float(shares[id_]), (*added, id_)))
        return sorted(found.values(), key=lambda word: -word.share)[:WORDS]
