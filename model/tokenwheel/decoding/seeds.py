"""Gives each sample its own seed, so that any one of them can be reproduced alone."""

import hashlib
import secrets

from tokenwheel.settings import MAX_SEED, require_whole


def seed_or_drawn(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None else require_whole("seed", seed, 0, MAX_SEED)


def sample_seeds(seed: int, count: int) -> list[int]:
    """Returns `count` seeds: `seed` itself, followed by hashes of it."""
    # With seed + 1, seed + 2 and so on, runs with neighbouring seeds would share most samples.
    digests = (hashlib.sha256(f"{seed} {index}".encode()).digest() for index in range(1, count))
    return [seed, *(int.from_bytes(digest[:4]) for digest in digests)]
