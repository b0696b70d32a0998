"""The one generation loop: score, build the wheel, spin, append, and again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tokenwheel.decoding.penalties import Penalties, has_penalties
from tokenwheel.decoding.rules import Sampling
from tokenwheel.decoding.text_stream import TextStream
from tokenwheel.decoding.wheel import luck_after, spin, wheel
from tokenwheel.decoding.windows import on_the_wheel, window_start
from tokenwheel.language_model import Batch, Floats, Model

FinishReason = Literal["length", "stop"]


@dataclass(frozen=True)
class Start:
    """Where one sample begins. With `written` it goes on as if it had chosen those ids itself."""

    prompt: Sequence[int]
    seed: int
    written: Sequence[int] = ()


@dataclass(slots=True)
class Step:
    """One spin for one sample."""

    sample: int
    seed: int
    token_id: int
    text: str  # what became safe to show; joined, these are the sample's text
    finish_reason: FinishReason | None
    landing: float  # how far into the chosen segment the pointer stopped, 0 to 1
    scores: Floats = field(repr=False)  # the model's own, before any setting
    shares: Floats = field(repr=False)  # the wheel that was spun


class _Writer:
    """One sample under way."""

    def __init__(self, slot: int, start: Start, sampling: Sampling, stop: Sequence[str]) -> None:
        self.slot, self.start, self.ids = slot, start, [*start.prompt, *start.written]
        self.luck = luck_after(start.seed, len(start.written))
        self.penalties = (
            Penalties(sampling, start.prompt, start.written) if has_penalties(sampling) else None
        )
        self.text = TextStream(stop)
        self.cached_from = -1  # the window whose keys and values its cache slot holds

    def unread(self, context: int) -> tuple[list[int], int]:
        """The ids that the model has yet to read, and the position of the first."""
        first = window_start(len(self.start.prompt), len(self.ids), context)
        if first == self.cached_from:
            return self.ids[-1:], len(self.ids) - 1 - first
        self.cached_from = first
        return self.ids[first:], 0

    def append(self, model: Model, id_: int, last: bool) -> tuple[str, FinishReason | None]:
        self.ids.append(id_)
        if self.penalties:
            self.penalties.note(id_)
        ended = id_ in model.endings
        text = self.text.push(b"" if ended else model.tokenizer.pieces[id_], last or ended)
        return text, "stop" if ended or self.text.stopped else "length" if last else None


def steps(
    model: Model,
    starts: Sequence[Start],
    sampling: Sampling,
    max_new_tokens: int,
    stop: Sequence[str] = (),
) -> Iterator[Step]:
    """Every sample's first step, then every unfinished sample's second, and so on."""
    writers = [_Writer(slot, start, sampling, stop) for slot, start in enumerate(starts)]
    for writer in writers:  # a character may have been left half written
        for id_ in writer.start.written:
            writer.text.push(model.tokenizer.pieces[id_])
    longest = max(len(writer.ids) for writer in writers) + max_new_tokens
    cache = model.network.new_cache(len(writers), min(longest, model.network.context))

    for count in range(1, max_new_tokens + 1):
        scores = _next_scores(model, writers, cache)  # (writers, pieces)
        wheels = wheel(_penalised(scores, writers), sampling)
        spun, unfinished = spin(wheels, [writer.luck for writer in writers]), []
        for writer, row, shares, id_, landing in zip(writers, scores, wheels, *spun, strict=True):
            text, finish = writer.append(model, id_, last=count == max_new_tokens)
            yield Step(writer.slot, writer.start.seed, id_, text, finish, landing, row, shares)
            if finish is None:
                unfinished.append(writer)
        if not (writers := unfinished):
            return


def _next_scores(model: Model, writers: list[_Writer], cache: Any) -> Floats:
    unread = [(*writer.unread(model.network.context), writer.slot) for writer in writers]
    going_on = [row for row in unread if row[1] > 0]
    afresh = [row for row in unread if row[1] == 0]
    # Two calls, so that rows with one new token are not padded to the length of a whole window.
    parts = [
        model.network.next_scores(Batch.of(*zip(*rows, strict=True)), cache)
        for rows in (going_on, afresh)
        if rows
    ]
    if len(parts) == 1:
        return on_the_wheel(model, parts[0])
    by_slot = np.argsort([slot for _, _, slot in going_on + afresh])
    return on_the_wheel(model, np.concatenate(parts)[by_slot])


def _penalised(scores: Floats, writers: list[_Writer]) -> Floats:
    rows = [w.penalties.apply(row) for w, row in zip(writers, scores, strict=True) if w.penalties]
    return np.stack(rows) if rows else scores
