"""A slider changes the settings but not the scores, so the last few are kept."""

import functools
from collections.abc import Sequence
from typing import Any

from tokenwheel.protocol import Floats, InferenceBatch, Ints, LanguageModel

REMEMBERED = 256


class CachedScores:
    """A LanguageModel for single steps: one row, read from position 0."""

    def __init__(self, network: LanguageModel) -> None:
        self.network = network
        self.context = network.context
        self._scores = functools.lru_cache(REMEMBERED)(self._read)

    def _read(self, ids: tuple[int, ...]) -> Floats:
        return self.network.next_scores(
            InferenceBatch.of([ids], [0], [0]), self.network.new_cache(1, len(ids))
        )

    def new_cache(self, slots: int, capacity: int) -> None:
        return None

    def next_scores(self, batch: InferenceBatch, cache: Any) -> Floats:
        assert batch.starts.tolist() == [0]
        return self._scores(tuple(batch.ids[0].tolist())).copy()

    def copy_slots(self, cache: Any, sources: Sequence[int], targets: Sequence[int]) -> None:
        """There is no cache to copy."""

    def all_scores(self, ids: Ints) -> Floats:
        return self.network.all_scores(ids)
