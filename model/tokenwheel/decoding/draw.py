"""The spin: one token from each wheel, by each sample's own random stream."""

from collections import Counter
from collections.abc import Sequence
from random import Random

import numpy as np

from tokenwheel.protocol import Floats, Ints

SECTION = 128  # pieces in one section of the rim
DRAWS_A_SPIN = 2
MAX_SPINS, SPINS_AT_ONCE = 1_000_000, 1_000


def draw(probs: Floats, rngs: Sequence[Random]) -> tuple[list[int], list[float]]:
    """For each wheel, the id that the pointer stops on, and how far into its segment (0 to 1).

    One random number picks a section of the rim and a second a place within it. The odds are those
    of one, but far fewer edges are in play, so rounding in the logits seldom changes the outcome.
    """
    first, second = np.array([(rng.random(), rng.random()) for rng in rngs]).T
    rows = np.arange(len(probs))
    pieces = probs.shape[1]
    sections = np.add.reduceat(probs, np.arange(0, pieces, SECTION), axis=1)
    starts = SECTION * _land(sections.cumsum(axis=1), first)
    ids = starts[:, None] + np.arange(SECTION)  # (rows, SECTION); the last may pass the rim's end
    sizes = probs[rows[:, None], ids % pieces] * (ids < pieces)
    ends = sizes.cumsum(axis=1)
    within = _land(ends, second)
    landings = 1 - (ends[rows, within] - second * ends[:, -1]) / sizes[rows, within]
    return (starts + within).tolist(), landings.tolist()


def _land(ends: Floats, uniforms: Floats) -> Ints:
    """The first segment that ends past a random share of the total: never an empty one."""
    landed: Ints = (ends > uniforms[:, None] * ends[:, -1:]).argmax(axis=1)
    return landed


def rng_after(seed: int, spins: int = 0) -> Random:
    """A sample's own random stream, as it stands after `spins` spins."""
    rng = Random(seed)
    for _ in range(DRAWS_A_SPIN * spins):
        rng.random()
    return rng


def count_spins(probs: Floats, spins: int, seed: int) -> Counter[int]:
    """How often each id of one wheel comes up."""
    rng = Random(seed)
    counts = Counter[int]()
    for done in range(0, spins, SPINS_AT_ONCE):
        rows = min(SPINS_AT_ONCE, spins - done)
        ids, _ = draw(np.broadcast_to(probs, (rows, len(probs))), [rng] * rows)
        counts.update(ids)
    return counts
