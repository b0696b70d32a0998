"""Scores → the prize wheel, and a spin of it."""

import math
import random

import numpy as np

from tokenwheel.errors import InputError
from tokenwheel.language_model import Floats, Ints
from tokenwheel.settings import Sampling

ROUNDING = 1e-12  # so that shares of 0.5 and 0.3 reach a top-p of 0.8, as they do on paper
SECTION = 128  # pieces in one section of the rim


def wheel(scores: Floats, sampling: Sampling) -> Floats:
    """Each piece's share, (rows, pieces): temperature → top-k → top-p → min-p → rescale to 1."""
    best = scores.max(axis=1, keepdims=True)
    if not np.isfinite(best).all():
        raise InputError(
            "The scores hold NaN or infinity, or every piece is ruled out, so there is no wheel. "
            "Loosen no_repeat_ngram_size if it is set; otherwise the weights are damaged."
        )
    if sampling.greedy:
        weights: Floats = np.zeros(scores.shape)
        weights[np.arange(len(scores)), scores.argmax(axis=1)] = 1
        return weights
    weights = _weights(scores, best, sampling.temperature)
    if sampling.top_k or sampling.top_p < 1 or sampling.min_p:
        weights *= _highest(scores, _how_many_stay(weights, sampling))
    weights *= 1 / weights.sum(axis=1, keepdims=True)
    return weights


def _weights(scores: Floats, best: Floats, temperature: float) -> Floats:
    """e^(score ÷ T), scaled so that the favourite has 1: that way nothing overflows."""
    with np.errstate(over="ignore"):  # a tiny T sends the others to -inf, which gives 0
        weights = np.subtract(scores, best, dtype=np.float64)
        weights /= temperature
    return np.exp(weights, out=weights)


def _how_many_stay(weights: Floats, sampling: Sampling) -> Ints:
    """Each cut keeps some number of the likeliest pieces, so a count says it all."""
    ranked = np.sort(weights, axis=1)[:, ::-1][:, : sampling.top_k or None]
    count = np.full(len(ranked), ranked.shape[1])
    if sampling.top_p < 1:
        running = ranked.cumsum(axis=1)
        count = 1 + (running < running[:, -1:] * (sampling.top_p - ROUNDING)).sum(axis=1)
    if sampling.min_p:
        count = np.minimum(count, (ranked >= sampling.min_p * (1 - ROUNDING)).sum(axis=1))
    return count


def _highest(scores: Floats, count: Ints) -> np.ndarray:
    """Marks each row's `count` highest scores; among equals, the lowest ids."""
    lowest_kept = np.sort(scores, axis=1)[np.arange(len(scores)), -count][:, None]
    kept: np.ndarray = scores >= lowest_kept
    if np.count_nonzero(kept) > count.sum():
        above, tied = scores > lowest_kept, scores == lowest_kept
        room = count - above.sum(axis=1)
        kept = above | (tied & (tied.cumsum(axis=1) <= room[:, None]))
    return kept


def log_shares(scores: Floats) -> Floats:
    """The plain distribution (T = 1, nothing cut), as logarithms."""
    shifted = scores - scores.max(axis=-1, keepdims=True)
    total = np.exp(shifted).sum(axis=-1, keepdims=True, dtype=np.float64)
    return np.subtract(shifted, np.log(total), dtype=scores.dtype)  # type: ignore[no-any-return]


def log_share(scores: Floats, id_: int) -> float:
    """One piece's entry in `log_shares`."""
    best = scores.max()
    return float(scores[id_] - best) - math.log(np.exp(scores - best).sum(dtype=np.float64))


def spin(shares: Floats, luck: random.Random) -> tuple[int, float]:
    """The id that the pointer stops on, and how far into its segment (0 to 1).

    One draw picks a section of the rim and a second a place within it. The odds are those of one
    draw, but far fewer edges are in play, so rounding in the scores seldom changes the outcome.
    """
    section, _ = _land(np.add.reduceat(shares, np.arange(0, len(shares), SECTION)), luck.random())
    first = section * SECTION
    within, landing = _land(shares[first : first + SECTION], luck.random())
    return first + within, landing


def _land(sizes: Floats, draw: float) -> tuple[int, float]:
    ends = sizes.cumsum()
    pointer = draw * ends[-1]
    index = int(ends.searchsorted(pointer, side="right"))  # "right" steps over empty segments
    return index, float(1 - (ends[index] - pointer) / sizes[index])


def luck_after(seed: int, spins: int = 0) -> random.Random:
    """A sample's own random stream, as it stands after `spins` spins."""
    luck = random.Random(seed)
    for _ in range(2 * spins):
        luck.random()
    return luck
