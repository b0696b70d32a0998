"""Generates a comparison's texts with a model that is loaded in this process."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tokenwheel.comparison.backends.writer import CannotSendError, OnProgress, ServerDefaults
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import gather, steps
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import logits_by_token
from tokenwheel.errors import spelled
from tokenwheel.measures.continuations import Continuation, split_thinking
from tokenwheel.protocol import Floats, Model

REPORT_EVERY = 64  # tokens


@dataclass
class LocalWriter:
    """A `Writer` for a local model, which applies every sampling setting exactly."""

    name: str
    model: Model
    length: int
    stop: Sequence[str]
    memory_gb: float

    def check(self, sampling: Sampling) -> list[str]:
        if isinstance(sampling, ServerDefaults):
            raise CannotSendError(f"this is a server's own setting. Give an {spelled('endpoint')}.")
        return []

    def ignored(self, sampling: Sampling, prompt: Prompt) -> list[str]:
        return []

    def write(
        self, asked: Sequence[tuple[Prompt, int]], sampling: Sampling, on_progress: OnProgress
    ) -> Iterator[tuple[int, Continuation]]:
        starts = [Start(prompt.ids, seed) for prompt, seed in asked]
        stop = [*self.stop, *asked[0][0].stop]
        logprobs = [0.0] * len(starts)
        entropies: list[list[float]] = [[] for _ in starts]

        def measured_steps() -> Iterator[Step]:
            made = steps(self.model, starts, sampling, self.length, stop, self.memory_gb)
            for count, step in enumerate(made):
                if step.token_id not in self.model.endings:
                    logprobs[step.sample] += log_probability(step.scores, step.token_id)
                entropies[step.sample].append(_entropy_in_bits(step.shares))
                if count % REPORT_EVERY == 0:
                    on_progress(count / (len(starts) * self.length))
                yield step

        for index, sample in enumerate(gather(self.model, measured_steps())):
            thinking, answer = split_thinking(sample.text, self.model.text_of(starts[index].prompt))
            bits = entropies[index]
            text = Continuation(
                answer,
                token_bytes(self.model, sample.token_ids),
                log_probability=logprobs[index],
                entropy=sum(bits) / len(bits) if sampling.num_beams == 1 else None,
                thinking=thinking,
                finish=sample.finish_reason,
            )
            yield index, text

    def human(self, prompt: Prompt) -> Continuation:
        ids = prompt.human_ids
        logprob = sum(map(log_probability, logits_by_token(self.model, prompt.ids, ids), ids))
        return Continuation(self.model.text_of(ids), token_bytes(self.model, ids), logprob)


def token_bytes(model: Model, ids: Sequence[int]) -> list[bytes]:
    return [model.tokenizer.pieces[id_] for id_ in ids]


def _entropy_in_bits(probabilities: Floats) -> float:
    nonzero = probabilities[probabilities > 0]
    return abs(float(nonzero @ np.log2(nonzero)))
