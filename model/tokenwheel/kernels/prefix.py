"""Prefix caching: a prompt that begins like an earlier one reuses its keys and values."""

from dataclasses import dataclass, field

import numpy as np

from tokenwheel.kernels.boundary import PADDING, Float32s, aligned_zeros, round_up
from tokenwheel.protocol import InferenceBatch, Ints

MAX_BYTES = 512 << 20  # Of a longer prompt, only the start is kept.


@dataclass(frozen=True)
class Prefix:
    """The ids at the start of a prompt, with a copy of their keys and values."""

    ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    data: Float32s = field(default_factory=lambda: aligned_zeros(0, 0))

    @classmethod
    def of_first_row(cls, batch: InferenceBatch, cache: Float32s) -> "Prefix":
        """Copies the ids, keys and values of the batch's first prompt into a new Prefix.

        That prompt's keys and values must already be in `cache`.
        """
        slot = cache[batch.slots[0]]
        bytes_per_token = slot[..., 0, :].nbytes
        length = min(batch.counts[0], MAX_BYTES // bytes_per_token)
        return cls(batch.ids[0, :length].copy(), _start_of(slot, length).copy())

    def skip_in(self, batch: InferenceBatch, cache: Float32s) -> InferenceBatch:
        """Returns the batch without the leading tokens that each prompt shares with this prefix.

        The keys and values of those tokens are copied into `cache`, so they need not be computed.
        """
        rows = []
        starts = []
        for ids, count, slot in zip(batch.ids, batch.counts, batch.slots, strict=True):
            # The last id is always read, because its logits are wanted.
            shared = _common_length(self.ids, ids[: count - 1])
            if shared:
                _start_of(cache[slot], shared)[:] = _start_of(self.data, shared)
            rows.append(ids[shared:count])
            starts.append(shared)
        return InferenceBatch.of(rows, starts, batch.slots.tolist())


def _start_of(slot: Float32s, tokens: int) -> Float32s:
    """Returns a view of the first `tokens` positions in one sequence's key/value cache.

    The number is rounded up to a multiple of PADDING, because the kernels interleave the keys of
    neighbouring positions.
    """
    return slot[..., : round_up(tokens, PADDING), :]


def _common_length(first: Ints, second: Ints) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences.min(initial=length))
