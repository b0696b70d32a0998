"""Scores → the prize wheel, and a spin of it."""

import math
import random
from collections.abc import Sequence

import numpy as np

from tokenwheel.decoding.rules import Sampling
from tokenwheel.errors import InputError
from tokenwheel.language_model import Floats, Ints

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
        shares: Floats = np.zeros(scores.shape)
        shares[np.arange(len(scores)), scores.argmax(axis=1)] = 1
        return shares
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
    staying, shares = weights.take(kept), np.zeros(scores.shape)
    shares.put(kept, staying / np.add.reduceat(staying, count.cumsum() - count).repeat(count))
    return shares


def _weights(scores: Floats, best: Floats, temperature: float) -> Floats:
    """e^(score ÷ T), scaled so that the favourite has 1: that way nothing overflows."""
    weights = scores.astype(np.float64)
    with np.errstate(over="ignore"):  # a tiny T sends the others to -inf, which gives 0
        weights -= best
        weights /= temperature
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
        above, tied = scores > lowest_kept, scores == lowest_kept
        room = count - above.sum(axis=1)
        kept = np.flatnonzero(above | (tied & (tied.cumsum(axis=1) <= room[:, None])))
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


def spin(shares: Floats, lucks: Sequence[random.Random]) -> tuple[list[int], list[float]]:
    """For each wheel, the id that the pointer stops on, and how far into its segment (0 to 1).

    One draw picks a section of the rim and a second a place within it. The odds are those of one
    draw, but far fewer edges are in play, so rounding in the scores seldom changes the outcome.
    """
    first, second = np.array([(luck.random(), luck.random()) for luck in lucks]).T
    rows, pieces = np.arange(len(shares)), shares.shape[1]
    sections = np.add.reduceat(shares, np.arange(0, pieces, SECTION), axis=1)
    starts = SECTION * _land(sections.cumsum(axis=1), first)
    ids = starts[:, None] + np.arange(SECTION)  # (rows, SECTION); the last may pass the rim's end
    sizes = shares[rows[:, None], ids % pieces] * (ids < pieces)
    ends = sizes.cumsum(axis=1)
    within = _land(ends, second)
    landings = 1 - (ends[rows, within] - second * ends[:, -1]) / sizes[rows, within]
    return (starts + within).tolist(), landings.tolist()


def _land(ends: Floats, draws: Floats) -> Ints:
    """The first segment that ends past the pointer, which is never an empty one."""
    return (ends > draws[:, None] * ends[:, -1:]).argmax(axis=1)  # type: ignore[no-any-return]


def luck_after(seed: int, spins: int = 0) -> random.Random:
    """A sample's own random stream, as it stands after `spins` spins."""
    luck = random.Random(seed)
    for _ in range(2 * spins):
        luck.random()
    return luck
