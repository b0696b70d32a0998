"""One sample under way: all that a rule may know about it."""

import copy
import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Literal, Self

import numpy as np

from tokenwheel.decoding.draw import rng_after
from tokenwheel.decoding.text.stream import Stop, TextStream
from tokenwheel.protocol import Ints, Model

FinishReason = Literal["length", "stop"]


@dataclass(frozen=True)
class Start:
    """Where one sample begins. With `written` it goes on as if it had chosen those ids itself."""

    prompt: Sequence[int]
    seed: int
    written: Sequence[int] = ()
    owed: bytes = b""  # the end of the prompt, taken back to be written again
    rank: int = 0  # for beam search: 0 is the best text found, 1 the runner-up


class Text:
    """With no model it is blank, for scores that come from no text."""

    def __init__(
        self,
        model: Model | None,
        start: Start,
        number: int = 0,
        max_new_tokens: int = 1,
        stop: Stop = (),
    ) -> None:
        self.start = start
        self.number = number  # among the batch's samples
        self.pieces = model.tokenizer.pieces if model else ()
        self.endings = model.endings if model else frozenset()
        self.ids = array("q", start.prompt)
        self.count = 0  # of the ids after the prompt
        self.max_count = len(start.written) + max_new_tokens
        self.surprise = 0.0  # of those ids on the wheels that gave them, in bits
        self.owed = start.owed
        self.stream = TextStream()
        self.finish_reason: FinishReason | None = None
        for id_ in start.written:
            self.append(id_)
        self.stream.stop = stop
        self.finish_reason = None

    @cached_property
    def rng(self) -> Random:
        return rng_after(self.start.seed, len(self.start.written))

    def all_ids(self) -> Ints:
        return np.array(self.ids, np.int64)

    def written_ids(self) -> Ints:
        return np.array(self.ids[len(self.ids) - self.count :], np.int64)

    def append(self, id_: int, probability: float = 1.0) -> str:
        """Adds a token, and returns the text that has become safe to show."""
        self.ids.append(id_)
        self.count += 1
        self.surprise -= math.log2(probability)
        ended = id_ in self.endings
        full = self.count == self.max_count
        piece = b"" if ended else self.pieces[id_]
        shown = self.stream.push(piece[len(self.owed) :], last=ended or full)
        self.owed = self.owed[len(piece) :]
        if ended or self.stream.stopped:
            self.finish_reason = "stop"
        elif full:
            self.finish_reason = "length"
        return shown

    def would_end(self, id_: int) -> bool:
        if id_ in self.endings or self.count + 1 == self.max_count:
            return True
        if not self.stream.stop:
            return False
        trial = self.clone()
        trial.append(id_)
        return trial.stream.stopped

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin.ids = copy.copy(self.ids)
        twin.stream = copy.copy(self.stream)
        return twin
