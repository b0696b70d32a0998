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

FinishReason = Literal["length", "stop", "loop"]
# Penalties read this many tokens, or a context if that is more: no step grows with the text.
LOOK_BACK = 4_096


@dataclass(frozen=True)
class Start:
    """Where one sample begins. With `written` it goes on as if it had chosen those ids itself."""

    prompt: Sequence[int]
    seed: int
    written: Sequence[int] = ()
    owed: bytes = b""  # the end of the prompt, taken back to be written again
    rank: int = 0  # for beam search: 0 is the best text found, 1 the runner-up


class Text:
    """A prompt and what has been written after it. With no model it is blank."""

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
        self.special_ids = model.special_ids if model else frozenset()
        self.look_back = max(LOOK_BACK, model.network.context if model else 0)
        self.penalises_prompt = True  # until a rewind, after which the model may need to copy it
        self.ids = array("q", start.prompt)
        self.count = 0  # of the ids after the prompt
        self.max_count = len(start.written) + max_new_tokens
        self.surprise = 0.0  # of those ids on the wheels that gave them, in bits
        self.owed = start.owed
        self.stream = TextStream()
        self.finish_reason: FinishReason | None = None
        for id_ in start.written:
            self.append(id_)
        self.stream.stop_at(stop)
        self.finish_reason = None

    @cached_property
    def rng(self) -> Random:
        return rng_after(self.start.seed, len(self.start.written))

    @cached_property
    def special_places(self) -> Ints:
        """Where the prompt's special tokens are, as far back as penalties read."""
        prompt = self.start.prompt
        places = range(len(prompt))[-self.look_back :]
        return np.array([at for at in places if prompt[at] in self.special_ids], np.int64)

    def recent_ids(self) -> Ints:
        """The ids that penalties read. The prompt's special tokens become negative, each different.

        Otherwise a chat template's end of turn would count as a repeat, and no answer could end.
        """
        if not self.penalises_prompt:
            return self.recent_output()
        first = max(0, len(self.ids) - self.look_back)
        ids = np.frombuffer(self.ids[first:], np.int64)
        if len(self.special_places):
            places = self.special_places[self.special_places >= first] - first
            ids[places] = -1 - places
        return ids

    def recent_output(self) -> Ints:
        """Those of the recent ids that come after the prompt."""
        count = min(self.count, self.look_back)
        return np.frombuffer(self.ids[len(self.ids) - count :], np.int64)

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
        if self.stream.looping:
            self.finish_reason = "loop"
        elif ended or self.stream.stopped:
            self.finish_reason = "stop"
        elif full:
            self.finish_reason = "length"
        return shown

    def would_end(self, id_: int) -> bool:
        if id_ in self.endings or self.count + 1 == self.max_count:
            return True
        if not self.stream.stop:
            return False
        trial = self.stream.fork()
        trial.push(self.pieces[id_][len(self.owed) :])
        return trial.stopped

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin.ids = copy.copy(self.ids)
        twin.stream = self.stream.fork()
        return twin
