"""Caches the logits of recent texts, so that moving a slider does not run the model again."""

import functools
from collections.abc import Sequence
from typing import Any

from tokenwheel.protocol import Floats, InferenceBatch, Ints, LanguageModel

CACHED_TEXTS = 256


class CachedLogits:
    """A `LanguageModel` that remembers another's next-token logits for the most recent texts.

    It has no key/value cache, so each call must pass one whole sequence, from position 0.
    """

    def __init__(self, network: LanguageModel) -> None:
        self.network = network
        self.context = network.context
        self._logits = functools.lru_cache(CACHED_TEXTS)(self._read)

    def _read(self, ids: tuple[int, ...]) -> Floats:
        return self.network.next_scores(
            InferenceBatch.of([ids], [0], [0]), self.network.new_cache(1, len(ids))
        )

    def new_cache(self, slots: int, capacity: int) -> None:
        return None

    def next_scores(self, batch: InferenceBatch, cache: Any) -> Floats:
        assert batch.starts.tolist() == [0]
        return self._logits(tuple(batch.ids[0].tolist())).copy()

    def copy_slots(self, cache: Any, sources: Sequence[int], targets: Sequence[int]) -> None:
        """Does nothing, because this class has no key/value cache."""

    def all_scores(self, ids: Ints) -> Floats:
        return self.network.all_scores(ids)
