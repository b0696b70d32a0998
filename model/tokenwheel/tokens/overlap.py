"""How much of some text also stands in the training text: leaked held-out text, or memorising."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tokenwheel.tokens.token_file import Tokens

RUN_BYTES = 50  # about ten words: longer than the phrases that recur by chance
CHUNK = 1 << 20
FILTER_BITS = 22
MIXER = 0x9E3779B97F4A7C15  # odd, so it has an inverse modulo 2⁶⁴

Hashes = NDArray[np.uint64]


def _powers(base: int, count: int) -> Hashes:
    return np.cumprod(np.full(count, base, np.uint64), dtype=np.uint64)


class _Hasher:
    """A polynomial hash of any stretch of ids, from running sums modulo 2⁶⁴."""

    def __init__(self, longest: int, run: int, end_of_text: int) -> None:
        self.up = _powers(MIXER, longest)
        self.down = _powers(pow(MIXER, -1, 1 << 64), longest)
        self.run = run
        self.end_of_text = end_of_text

    def stretches(self, ids: Tokens) -> tuple[Hashes, NDArray[np.intp], NDArray[np.intp]]:
        """The hash of every run, then of each document shorter than a run, with its span."""
        sums = np.zeros(len(ids) + 1, np.uint64)
        np.cumsum((ids + np.uint64(1)) * self.up[: len(ids)], out=sums[1:])
        runs = sums[self.run :] - sums[: -self.run]
        runs *= self.down[: len(runs)]
        edges = np.flatnonzero(ids == self.end_of_text)
        short = np.diff(edges) < self.run
        starts = edges[:-1][short]
        ends = edges[1:][short] + 1
        documents = (sums[ends] - sums[starts]) * self.down[starts]
        return np.concatenate([runs, documents]) * np.uint64(MIXER), starts, ends


def copied_share(
    texts: Sequence[Sequence[int]], training: Tokens, end_of_text: int, bytes_per_token: float
) -> float:
    """The share of tokens in a run of about RUN_BYTES, or a whole short text, seen in training."""
    run = max(4, round(RUN_BYTES / bytes_per_token))
    ids = np.array([end_of_text, *(i for text in texts for i in (*text, end_of_text))], np.uint32)
    hasher = _Hasher(max(len(ids), min(len(training), CHUNK + run)), run, end_of_text)
    wanted, starts, ends = hasher.stretches(ids)

    shift = np.uint64(64 - FILTER_BITS)
    maybe = np.zeros(1 << FILTER_BITS, bool)  # spares sorting what cannot match
    maybe[wanted >> shift] = True
    found = np.zeros(len(wanted), bool)
    for start in range(0, len(training), CHUNK):
        hashes = hasher.stretches(_unmapped(training, start, CHUNK + run))[0]
        found |= np.isin(wanted, hashes[maybe[hashes >> shift]])

    first = np.arange(len(wanted) - len(starts))
    depth = np.zeros(len(ids) + 1, np.int64)
    np.add.at(depth, np.concatenate([first, starts])[found], 1)
    np.add.at(depth, np.concatenate([first + run, ends])[found], -1)
    covered = (depth.cumsum()[:-1] > 0)[ids != end_of_text]
    return float(covered.mean()) if len(covered) else 0.0


def _unmapped(tokens: Tokens, start: int, count: int) -> Tokens:
    """Reads past the mapping, so that a scan does not leave the whole file in our memory."""
    if isinstance(tokens, np.memmap):
        return np.fromfile(  # type: ignore[return-value]
            str(tokens.filename), tokens.dtype, count, offset=start * tokens.itemsize
        )
    return tokens[start : start + count]
