"""The texts of one row, with what several measures need to know of them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tokenwheel.analysis import repetition
from tokenwheel.analysis.repetition import Loop, Unit
from tokenwheel.analysis.variety import Variety
from tokenwheel.language_model import Ints


@dataclass(frozen=True)
class Continuation:
    """`ids` is None where there is no tokenizer, and `log_probability` where there is no model."""

    prompt: int
    text: str
    ids: Sequence[int] | None = None
    log_probability: float | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Continuations:
    all: Sequence[Continuation]
    unit: Unit

    @cached_property
    def units(self) -> list[Sequence[Hashable]]:
        """Each text's words, or its tokens."""
        return [text.text.split() if self.unit == "word" else text.ids or () for text in self.all]

    @cached_property
    def prompts(self) -> Ints:
        return np.array([text.prompt for text in self.all], np.int64)

    @cached_property
    def by_prompt(self) -> dict[int, list[Continuation]]:
        samples = defaultdict(list)
        for text in self.all:
            samples[text.prompt].append(text)
        return samples

    @cached_property
    def loops(self) -> list[Loop | None]:
        return [repetition.final_loop(text.ids or ()) for text in self.all]

    @cached_property
    def can_loop(self) -> list[bool]:
        shortest = repetition.LOOP_PHRASE * repetition.LOOP_TIMES
        return [len(text.ids or ()) >= shortest for text in self.all]

    @cached_property
    def variety(self) -> Variety:
        return Variety(self.units)
