"""Each sample has a seed of its own, so that it can be made again alone."""

import hashlib
import secrets

from tokenwheel.settings import MAX_SEED, require_whole


def seed_or_drawn(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else require_whole("seed", seed, 0, MAX_SEED)


def sample_seeds(seed: int, count: int) -> list[int]:
    """A seed for each sample: `seed`, then hashes of it.

    Counting up would give texts of the next seed's samples.
    """
    digests = (hashlib.sha256(f"{seed} {index}".encode()).digest() for index in range(1, count))
    return [seed, *(int.from_bytes(digest[:4]) for digest in digests)]
