"""Temperature, top-k, top-p, min-p and softmax in one pass, with one sort of only what may stay.

samplers.py is the definition, and the tests hold this equal to it.
"""

from collections.abc import Sequence

import numpy as np

from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samplers import COLDEST, ROUNDING
from tokenwheel.protocol import Floats, Ints
from tokenwheel.textbook import unedited

ORDER = ["temperature", "top_k", "top_p", "min_p"]


def covers(cuts: Sequence[str]) -> bool:
    """Whether these cuts, in this order, are what `probabilities` does."""
    in_order = list(cuts) in (["greedy"], [name for name in ORDER if name in cuts])
    return in_order and unedited("decoding/samplers.py")


def probabilities(scores: Floats, sampling: Sampling) -> Floats:
    """Logits (rows, vocabulary) → the wheels."""
    if sampling.greedy:
        shares: Floats = np.zeros(scores.shape)
        shares[np.arange(len(scores)), scores.argmax(axis=1)] = 1
        return shares
    best = scores.max(axis=1, keepdims=True)
    weights = _weights(scores, best, sampling.temperature)
    total = weights.sum(axis=1, keepdims=True)
    if not (sampling.top_k or sampling.top_p < 1 or sampling.min_p):
        weights /= total
        return weights

    ranked = _ranked(scores, sampling.top_k or _most_that_could_stay(weights, total, sampling))
    falling = _weights(ranked, best, sampling.temperature)
    if sampling.top_k:
        total = falling.sum(axis=1, keepdims=True)
    count = _how_many_stay(falling, total, sampling)
    kept = _highest(scores, ranked, count)
    staying = weights.take(kept)
    row_starts = count.cumsum() - count
    row_totals = np.add.reduceat(staying, row_starts)
    shares = np.zeros(scores.shape)
    shares.put(kept, staying / row_totals.repeat(count))
    return shares


def _weights(scores: Floats, best: Floats, temperature: float) -> Floats:
    """e^(score ÷ T), scaled so that the favourite has 1: that way nothing overflows."""
    weights = scores.astype(np.float64)
    with np.errstate(over="ignore"):  # a tiny T sends the others to -inf, which gives 0
        weights -= best
        weights /= max(temperature, COLDEST)
    return np.exp(weights, out=weights)


def _most_that_could_stay(weights: Floats, total: Floats, sampling: Sampling) -> int:
    """Spares sorting the long tail. Pieces under (1 − p) ÷ pieces hold under 1 − p together."""
    floor = np.maximum((1 - sampling.top_p) * total / weights.shape[1], sampling.min_p)
    return max(1, int((weights >= floor * (1 - ROUNDING)).sum(axis=1).max()))


def _ranked(scores: Floats, count: int) -> Floats:
    """Each row's `count` highest scores, the highest first."""
    if count < scores.shape[1] // 4:
        scores = np.partition(scores, -count, axis=1)[:, -count:]
    return np.sort(scores, axis=1)[:, ::-1][:, :count]


def _how_many_stay(falling: Floats, total: Floats, sampling: Sampling) -> Ints:
    """Each cut keeps some number of the likeliest pieces, so a count says it all."""
    count: Ints = (falling >= sampling.min_p * (1 - ROUNDING)).sum(axis=1)
    if sampling.top_p < 1:
        short = falling.cumsum(axis=1) < total * (sampling.top_p - ROUNDING)
        count = np.minimum(count, 1 + short.sum(axis=1))
    return count


def _highest(scores: Floats, ranked: Floats, count: Ints) -> Ints:
    """The flat indices of each row's `count` highest scores; among equals, the lowest ids."""
    lowest_kept = ranked[np.arange(len(scores)), count - 1][:, None]
    kept = np.flatnonzero(scores >= lowest_kept)
    if len(kept) > count.sum():
        above = scores > lowest_kept
        tied = scores == lowest_kept
        room = count - above.sum(axis=1)
        kept = np.flatnonzero(above | (tied & (tied.cumsum(axis=1) <= room[:, None])))
    return kept
