"""The texts of one row, with what several measures need to know of them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tokenwheel.measures import repetition
from tokenwheel.measures.repetition import Loop, Unit
from tokenwheel.measures.variety import Variety
from tokenwheel.protocol import Ints

WORD_OR_MARK = re.compile(r"\w+|[^\w\s]")


@dataclass(frozen=True)
class Continuation:
    """Whatever is not known is None: there may be no tokenizer, model, answer or training text."""

    text: str
    pieces: Sequence[bytes] | None = None
    log_probability: float | None = None
    entropy: float | None = None  # the mean of its wheels', in bits
    token_count: int | None = None  # where a server gives that, but not the pieces
    prompt: int = 0
    seed: int | None = None
    right: bool | None = None
    real_words: float | None = None
    copied: float | None = None

    @property
    def length(self) -> int | None:
        return self.token_count if self.pieces is None else len(self.pieces)


@dataclass(frozen=True)
class Continuations:
    """`tokenized` says that every row of the comparison has pieces from one tokenizer."""

    all: Sequence[Continuation]
    unit: Unit
    tokenized: bool
    max_tokens: int | None = None
    vocabulary: int | None = None

    @cached_property
    def units(self) -> list[Sequence[Hashable]]:
        """Each text's words, or its tokens."""
        return [
            text.text.split() if self.unit == "word" else text.pieces or () for text in self.all
        ]

    @cached_property
    def tokens(self) -> list[Sequence[Hashable]]:
        """With no tokenizer, words and punctuation marks stand in."""
        if self.tokenized:
            return [text.pieces or () for text in self.all]
        return [WORD_OR_MARK.findall(text.text) for text in self.all]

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
    def loops(self) -> list[Loop[bytes] | None]:
        return [repetition.final_loop(text.pieces or ()) for text in self.all]

    @cached_property
    def can_loop(self) -> list[bool]:
        shortest = repetition.LOOP_PHRASE * repetition.LOOP_TIMES
        return [len(text.pieces or ()) >= shortest for text in self.all]

    @cached_property
    def variety(self) -> Variety:
        return Variety(self.units)
