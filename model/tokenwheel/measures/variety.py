"""Measures the variety across a set of texts, with distinct-2 and self-BLEU."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenwheel.protocol import Floats, Ints

Chosen = NDArray[np.bool_]  # a mask that selects a subset of the texts
BLEU_ORDER = 4
SMOOTHING = 0.1  # BLEU's count for zero matching n-grams, as in Holtzman et al.'s script


class _Counts(NamedTuple):
    """Parallel arrays that say that n-gram `gram[i]` occurs `times[i]` times in text `text[i]`.

    They are sorted by n-gram, and within one n-gram by falling count.
    """

    gram: Ints
    text: Ints
    times: Ints

    def among(self, chosen: Chosen) -> "_Counts":
        kept = chosen[self.text]
        return _Counts(self.gram[kept], self.text[kept], self.times[kept])


class Variety:
    """Counts the n-grams of all texts once, so that any subset can be measured quickly."""

    def __init__(self, texts: Sequence[Sequence[Hashable]]) -> None:
        numbers: dict[Hashable, int] = {}
        units = np.fromiter(
            (numbers.setdefault(u, len(numbers)) for t in texts for u in t), np.int64
        )
        self.lengths = np.array([len(text) for text in texts], np.int64)
        owner = np.repeat(np.arange(len(texts)), self.lengths)
        self.counts: dict[int, _Counts] = {}
        gram = units
        for order in range(1, BLEU_ORDER + 1):
            if order > 1:  # an n-gram is a shorter one and one more unit
                gram = np.unique(
                    gram[:-1] * len(numbers) + units[order - 1 :], return_inverse=True
                )[1]
            within = owner[: len(gram)] == owner[order - 1 :]
            keys = gram[within] * len(texts) + owner[order - 1 :][within]
            pairs, count = np.unique(keys, return_counts=True)
            grams, text = np.divmod(pairs, max(1, len(texts)))
            ranked = np.lexsort((-count, grams))
            self.counts[order] = _Counts(grams[ranked], text[ranked], count[ranked])

    def distinct_2(self, chosen: Chosen) -> float | None:
        gram, _, count = self.counts[2].among(chosen)
        return float((1 + np.count_nonzero(np.diff(gram))) / count.sum()) if len(gram) else None

    def self_bleu_4(self, chosen: Chosen) -> float | None:
        """Returns the mean BLEU-4 of each chosen text, with the other chosen texts as references.

        Zero counts are smoothed as in NLTK's `SmoothingFunction.method1`.
        """
        chosen = chosen & (self.lengths >= BLEU_ORDER)
        lengths = self.lengths[chosen]
        if len(lengths) < 2:
            return None
        product = np.ones(len(lengths))
        for order, counts in self.counts.items():
            gram, text, count = counts.among(chosen)
            # The text with the most of an n-gram is clipped to the runner-up; the others are not.
            shared = np.diff(gram) == 0
            runner_up = np.append(np.where(shared, count[1:], 0), 0)
            clipped = np.where(np.append(False, shared), count, runner_up)
            matches = np.bincount(text, clipped, len(chosen))[chosen]
            if order > 1:  # a text that shares not even a token scores 0
                matches = np.maximum(matches, SMOOTHING)
            product *= matches / (lengths - order + 1)
        return float(np.mean(product ** (1 / BLEU_ORDER) * _brevity_penalties(lengths)))


def _brevity_penalties(lengths: Ints) -> Floats:
    """Returns BLEU's brevity penalty for each text, against the other text nearest in length."""
    order = np.argsort(lengths)
    ranked = np.concatenate([[-np.inf], lengths[order], [np.inf]])
    shorter = ranked[:-2]
    own = ranked[1:-1]
    longer = ranked[2:]
    penalties = np.empty(len(lengths))
    penalties[order] = np.where(own - shorter <= longer - own, 1, np.exp(1 - longer / own))
    return penalties
