"""Finds the likeliest next whole words, like a phone's keyboard. A word may be several tokens.

The text may end in a partial word, called the fragment. Its tokens may differ from those of the
whole word: " lor" is " l" + "or", but " lord" is one token. So the search starts before the
fragment, and considers every spelling (sequence of tokens) that begins with the fragment's bytes.
"""

import heapq
import os
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenwheel.decoding.logprobs import log_softmax, top_ids
from tokenwheel.protocol import Floats, InferenceBatch, Model
from tokenwheel.result import Result

WORDS = 3
MAX_TOKENS = 8  # in the fragment, and again in what follows it
BRANCHES = 12  # how many next tokens are tried after each spelling
MAX_PASSES = 80  # forward passes, which limits the wait when the distribution is flat
MAX_SPELLINGS = 24  # the same limit for finding the spellings of the fragment
NEGLIGIBLE = 0.01  # relative to the spellings found so far, or to the likeliest word
# A character that is not whole yet decodes as U+FFFD, and may well become a letter.
LETTER = r"(?:[^\W_]|\ufffd)"
WORD = rf"{LETTER}(?:{LETTER}|['’])*"
IN_WORD = re.compile(rf"['’]?{LETTER}")
WORD_SO_FAR = re.compile(rf"{WORD}\Z")
FRAGMENT = re.compile(rf" ?{WORD}\Z| \Z")
MAY_FOLLOW = re.compile(rf"\s*(?:{WORD})?|(?:{LETTER}|['’])*")

Mask = NDArray[np.bool_]  # one flag for each token in the vocabulary
Spelling = tuple[int, ...]  # ids, from the start of the fragment
Queue = list[tuple[float, Spelling]]  # a heap of negated probabilities: the likeliest comes first


class Word(Result):
    word: str
    back: int  # how many ids to remove from the end of the text
    ids: list[int]  # the ids to append after that
    share: float


class WordFinder:
    """Suggests next words for one model. It works out once which tokens can continue a word."""

    def __init__(self, model: Model) -> None:
        self.model = model
        texts = [piece.decode(errors="replace") for piece in model.tokenizer.pieces]
        self.continues_word: Mask = np.array([bool(IN_WORD.match(text)) for text in texts])
        self.may_follow: Mask = np.array(
            [bool(text and MAY_FOLLOW.fullmatch(text)) for text in texts]
        )
        self.may_continue = self.may_follow & self.continues_word
        self.by_first_byte: dict[bytes, list[int]] = {}
        for id_, piece in enumerate(model.tokenizer.pieces):
            self.by_first_byte.setdefault(piece[:1], []).append(id_)

    def likeliest(self, ids: Sequence[int], finished: bool = False) -> list[Word]:
        """Returns the likeliest whole words to follow `ids`, or to complete their last word.

        If `finished` is true, the last word is taken as complete, so only new words are suggested.
        """
        search = _Search(self, ids, finished)
        return search.words_from(search.spellings())


class _Search:
    """A best-first search over token sequences, for the likeliest words after one text.

    Adding a token never makes a sequence likelier. So the search can stop once it has enough words
    that are likelier than every unfinished sequence.
    """

    def __init__(self, finder: WordFinder, ids: Sequence[int], finished: bool) -> None:
        model = finder.model
        self.finder = finder
        self.model = model
        self.longest = min(MAX_TOKENS, model.network.context // 4)
        seen = model.last_window(ids, model.network.context - 2 * self.longest)
        self.finished = finished
        split = len(seen) if finished else len(seen) - self._fragment_length(seen)
        self.before = seen[:split]
        self.typed = tuple(seen[split:])
        self.fragment = model.bytes_of(self.typed)
        self.cache = model.network.new_cache(1, len(seen) + 2 * self.longest)

    def _fragment_length(self, seen: Sequence[int]) -> int:
        """Returns how many of the last ids spell the last word and the space before it."""
        fragment = FRAGMENT.search(self._text(seen[-MAX_TOKENS:]))
        if not fragment:
            return 0
        most = min(self.longest, len(seen))
        counts = range(1, most)
        return next((n for n in counts if self._text(seen[-n:]).endswith(fragment[0])), most)

    def _text(self, ids: Sequence[int]) -> str:
        return self.model.bytes_of(ids).decode(errors="replace")

    def _probabilities_after(self, spelling: Spelling) -> Floats:
        """Appends the ids in `spelling` to the context, and returns the next token's probabilities.

        The first call must pass an empty `spelling`, which puts the context in the key/value cache.
        """
        if spelling:
            batch = InferenceBatch.of([spelling], [len(self.before)], [0])
        else:
            batch = InferenceBatch.of([self.model.prompt_ids(self.before)], [0], [0])
        logits = self.model.mask_unused_ids(self.model.network.next_scores(batch, self.cache))[0]
        probs: Floats = np.exp(log_softmax(logits.astype(np.float64)))
        return probs[: len(self.model.tokenizer.pieces)]

    def spellings(self) -> Queue:
        """Returns the ways to tokenize the partly typed last word, with their probabilities.

        The probabilities are conditional on the typed letters. A last token may add further
        letters.
        """
        if not self.fragment:
            return [(-1.0, ())]
        pieces = self.model.tokenizer.pieces
        waiting: Queue = [(-1.0, ())]
        whole: Queue = []
        total = 0.0
        for _ in range(MAX_SPELLINGS):
            if not waiting or -waiting[0][0] < NEGLIGIBLE * total:
                break
            negated, spelling = heapq.heappop(waiting)
            probs = -negated * self._probabilities_after(spelling)
            missing = self.fragment.removeprefix(self.model.bytes_of(spelling))
            for id_ in self.finder.by_first_byte.get(missing[:1], []):
                entry = -float(probs[id_]), (*spelling, id_)
                if pieces[id_].startswith(missing):
                    whole.append(entry)
                    total += float(probs[id_])
                elif missing.startswith(pieces[id_]) and len(spelling) < self.longest:
                    heapq.heappush(waiting, entry)
        if not total:  # No spelling was found within the limits, so keep the one that was typed.
            return [(-1.0, self.typed)]
        fitting = (entry for entry in whole if MAY_FOLLOW.fullmatch(self._beyond(entry[1])))
        return sorted((negated / total, spelling) for negated, spelling in fitting)

    def words_from(self, waiting: Queue) -> list[Word]:
        """Extends the queued token sequences into words, and returns the likeliest words."""
        found: dict[str, Word] = {}
        completions = set()  # the words that make the fragment longer
        for _ in range(MAX_PASSES):
            best = sorted(word.share for word in found.values())[-WORDS:]
            if not waiting or (len(best) == WORDS and best[0] >= -waiting[0][0]):
                break
            negated, spelling = heapq.heappop(waiting)
            probs = -negated * self._probabilities_after(spelling)
            if word := self._word_of(spelling):
                ends_here = float(probs[~self.finder.continues_word].sum())
                found.setdefault(word.word, word).share += ends_here
                if IN_WORD.match(self._beyond(spelling)):
                    completions.add(word.word)
            if len(spelling) < len(self.typed) + self.longest:
                for id_ in top_ids(np.where(self._allowed(spelling), probs, -np.inf), BRANCHES):
                    heapq.heappush(waiting, (-float(probs[id_]), (*spelling, id_)))
        words = sorted(found.values(), key=lambda word: -word.share)[:WORDS]
        # A completion that is far behind is mostly a misspelling, such as "littlee".
        least = NEGLIGIBLE * words[0].share if words else 0
        return [word for word in words if word.share >= least or word.word not in completions]

    def _beyond(self, spelling: Spelling) -> str:
        """Returns the text of these tokens, without the partial word that was already typed."""
        return self.model.bytes_of(spelling).removeprefix(self.fragment).decode(errors="replace")

    def _allowed(self, spelling: Spelling) -> Mask:
        """Returns a mask of the tokens that the word search may try after `spelling`."""
        if self.finished and not spelling:
            return self.finder.may_follow & ~self.finder.continues_word
        # A new word may begin only after the typed tokens. Other spellings must extend the word.
        as_typed = spelling[: len(self.typed)] == self.typed
        if as_typed and not self._beyond(spelling).strip():
            return self.finder.may_follow
        return self.finder.may_continue

    def _word_of(self, spelling: Spelling) -> Word | None:
        word = WORD_SO_FAR.search(self._text([*self.before[-MAX_TOKENS:], *spelling]))
        if not word or "\ufffd" in word[0] or not self._beyond(spelling):
            return None
        kept = len(os.path.commonprefix([self.typed, spelling]))
        return Word(word=word[0], back=len(self.typed) - kept, ids=list(spelling[kept:]), share=0)
