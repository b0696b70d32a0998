"""Samples a token from each distribution, with a separate random generator for each text."""

from collections import Counter
from collections.abc import Sequence
from random import Random

import numpy as np

from tokenwheel.protocol import Floats, Ints

SECTION = 128  # the number of consecutive token ids in one section of the vocabulary
UNIFORMS_PER_TOKEN = 2
MAX_SPINS, SPINS_AT_ONCE = 1_000_000, 1_000


def draw(probs: Floats, rngs: Sequence[Random]) -> tuple[list[int], list[float]]:
    """Samples one token from each row of `probs`, and returns (token ids, landings).

    A landing says where the random draw fell within the chosen token's interval, from 0 to 1.

    One random number picks a section of the vocabulary, and a second picks a token within it. The
    distribution is the same as with one number, but rounding errors in the logits change the
    outcome far less often, because there are fewer boundaries that the number can be close to.
    """
    first, second = np.array([(rng.random(), rng.random()) for rng in rngs]).T
    rows = np.arange(len(probs))
    vocabulary = probs.shape[1]
    sections = np.add.reduceat(probs, np.arange(0, vocabulary, SECTION), axis=1)
    starts = SECTION * _inverse_cdf(sections.cumsum(axis=1), first)
    ids = starts[:, None] + np.arange(SECTION)  # (rows, SECTION)
    sizes = probs[rows[:, None], ids % vocabulary] * (ids < vocabulary)  # 0 past the last token
    ends = sizes.cumsum(axis=1)
    within = _inverse_cdf(ends, second)
    landings = 1 - (ends[rows, within] - second * ends[:, -1]) / sizes[rows, within]
    return (starts + within).tolist(), landings.tolist()


def _inverse_cdf(ends: Floats, uniforms: Floats) -> Ints:
    """Samples an index for each row, from its cumulative sums (`ends`) and a uniform number."""
    landed: Ints = (ends > uniforms[:, None] * ends[:, -1:]).argmax(axis=1)
    return landed


def rng_after(seed: int, tokens: int) -> Random:
    """Returns a seed's random generator in the state that it has after sampling `tokens` tokens."""
    rng = Random(seed)
    for _ in range(UNIFORMS_PER_TOKEN * tokens):
        rng.random()
    return rng


def count_spins(probs: Floats, spins: int, seed: int) -> Counter[int]:
    rng = Random(seed)
    counts = Counter[int]()
    for done in range(0, spins, SPINS_AT_ONCE):
        rows = min(SPINS_AT_ONCE, spins - done)
        ids, _ = draw(np.broadcast_to(probs, (rows, len(probs))), [rng] * rows)
        counts.update(ids)
    return counts
