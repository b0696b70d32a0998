"""Implements the `rewind` setting. Tokens are held back until no rewind can discard them."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator

from tokenwheel.decoding.chain import Chain
from tokenwheel.decoding.draw import rng_after
from tokenwheel.decoding.rewind.policy import PENALTIES, Watcher
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.texts import Text
from tokenwheel.protocol import Model

Decoder = Callable[[Model, list[Text], Chain], Iterator[Step]]


def rewinding(
    model: Model, texts: list[Text], chain: Chain, decode: Decoder
) -> Iterator[Step | None]:
    """Generates the texts. When one loops, the loop is cut off and generation resumes from there.

    Each such rewind applies a stronger repetition penalty, which stays on until the text ends.
    """
    samples = {text.number: _Sample(text, model.text_of(text.start.prompt)) for text in texts}
    sampling = chain.sampling
    for penalty in ({}, *PENALTIES):
        stronger = {name: max(value, getattr(sampling, name)) for name, value in penalty.items()}
        if stronger:
            chain = Chain(sampling.changed(**stronger), model, chain.explain)
        for step in decode(model, texts, chain):
            yield from samples[step.sample].take(step)
            yield None  # A server can attend to other requests while the text is held back.
        texts = [each.rewound() for each in samples.values() if not each.finished]
        if not texts:
            return


class _Sample:
    """A text being generated, and its latest tokens, held back in case they begin a loop."""

    def __init__(self, text: Text, prompt: str) -> None:
        self.text = text
        self.initial = text.clone()
        self.watcher = Watcher(prompt)
        self.held: deque[Step] = deque()
        self.released: list[tuple[int, float]] = []  # each token's id and probability
        self.released_length = 0  # in characters
        self.finished = False

    def take(self, step: Step) -> list[Step]:
        """Takes the decoder's next step, and returns the steps that are now safe to show."""
        step.rewinds = self.watcher.rewinds
        self.held.append(step)
        cut = self.watcher.feed(step.text)
        if cut is None and step.finish_reason:
            cut = self.watcher.finish(cut_off=step.finish_reason == "length")
            if cut is None:
                self.finished = True
                return self._release(len(self.held))
        # One safe step is always held, to carry the finish reason if the rewinds run out.
        if cut is None:
            return self._release(self._steps_before(self.watcher.safe_until) - 1)

        self.text.finish_reason = "loop"  # This makes the decoder drop the text.
        kept = self._release(self._steps_before(cut) - 1)
        last = dataclasses.replace(self.held[0], finish_reason=None, rewinds=step.rewinds)
        self.held = deque([last])
        if self.watcher.can_rewind:
            return kept
        self.finished = True
        last.finish_reason = "loop"
        return [*kept, last]

    def rewound(self) -> Text:
        (last,) = self.held
        self.watcher.rewind(self.released_length + len(last.text))
        self.text = self.initial.clone()
        for id_, probability in [*self.released, _token_of(last)]:
            self.text.append(id_, probability)
        self.text.rng = rng_after(self.text.start.seed, self.text.count)
        self.text.penalises_prompt = False
        return self.text

    def _steps_before(self, offset: int) -> int:
        end = self.released_length
        for count, step in enumerate(self.held):
            if end >= offset or end + len(step.text) > offset:
                return count
            end += len(step.text)
        return len(self.held)

    def _release(self, count: int) -> list[Step]:
        steps = [self.held.popleft() for _ in range(count)]
        self.released += map(_token_of, steps)
        self.released_length += sum(len(step.text) for step in steps)
        return steps


def _token_of(step: Step) -> tuple[int, float]:
    return step.token_id, step.shares.item(step.token_id)
