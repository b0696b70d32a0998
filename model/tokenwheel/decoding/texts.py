"""The state of one sample while it is being generated."""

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
# Penalties read only this many recent tokens, or the model's context if that is longer. Without a
# limit, each step would get slower as the text grows.
LOOK_BACK = 4_096


@dataclass(frozen=True)
class Start:
    """The starting point of one sample: its prompt, its seed and any tokens already generated."""

    prompt: Sequence[int]
    seed: int
    written: Sequence[int] = ()
    forced_prefix: bytes = b""  # what token healing took off the prompt; the output must begin so
    rank: int = 0  # for beam search: 0 is the best text found, 1 the runner-up


class Text:
    """A prompt and the tokens generated after it.

    `model` is None for an empty placeholder, which is used to apply sampling rules to bare logits.
    """

    def __init__(
        self,
        model: Model | None,
        start: Start,
        number: int = 0,
        max_new_tokens: int = 1,
        stop: Stop = (),
    ) -> None:
        self.start = start
        self.number = number  # the index of the sample
        self.pieces = model.tokenizer.pieces if model else ()
        self.endings = model.endings if model else frozenset()
        self.special_ids = model.special_ids if model else frozenset()
        self.look_back = max(LOOK_BACK, model.network.context if model else 0)
        self.penalises_prompt = True  # A rewind turns this off, so the model can copy the prompt.
        self.ids = array("q", start.prompt)
        self.count = 0  # the number of ids after the prompt
        self.max_count = len(start.written) + max_new_tokens
        self.surprise = 0.0  # the sum of -log2(probability) over those ids, for Mirostat
        self.forced_prefix = start.forced_prefix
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
    def special_positions(self) -> Ints:
        prompt = self.start.prompt
        positions = range(len(prompt))[-self.look_back :]
        return np.array([at for at in positions if prompt[at] in self.special_ids], np.int64)

    def recent_ids(self) -> Ints:
        """Returns the recent ids that the penalties read.

        Each special token of the prompt is replaced by a different negative number, which matches
        nothing. Otherwise a chat template's end-of-turn token would be penalised, and the answer
        could not end.
        """
        if not self.penalises_prompt:
            return self.recent_output()
        first = max(0, len(self.ids) - self.look_back)
        ids = np.frombuffer(self.ids[first:], np.int64)
        if len(self.special_positions):
            positions = self.special_positions[self.special_positions >= first] - first
            ids[positions] = -1 - positions
        return ids

    def recent_output(self) -> Ints:
        """Returns the recent ids that were generated, without those of the prompt."""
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
        shown = self.stream.push(piece[len(self.forced_prefix) :], last=ended or full)
        self.forced_prefix = self.forced_prefix[len(piece) :]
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
        trial.push(self.pieces[id_][len(self.forced_prefix) :])
        return trial.stopped

    def clone(self) -> Self:
        clone = copy.copy(self)
        clone.ids = copy.copy(self.ids)
        clone.stream = self.stream.fork()
        return clone
