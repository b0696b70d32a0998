"""A comparison's texts from a model on this machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tokenwheel.comparison.backends.writer import CannotSendError, Report, ServerDefaults
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import gather, steps
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import rows_along
from tokenwheel.errors import spelled
from tokenwheel.measures.continuations import Continuation, split_thinking
from tokenwheel.protocol import Floats, Model

REPORT_EVERY = 64  # tokens


@dataclass
class LocalWriter:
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
        self, asked: Sequence[tuple[Prompt, int]], sampling: Sampling, report: Report
    ) -> list[Continuation]:
        starts = [Start(prompt.ids, seed) for prompt, seed in asked]
        stop = [*self.stop, *asked[0][0].stop]
        totals = [0.0] * len(starts)
        entropies: list[list[float]] = [[] for _ in starts]

        def noted() -> Iterator[Step]:
            made = steps(self.model, starts, sampling, self.length, stop, self.memory_gb)
            for count, step in enumerate(made):
                if step.token_id not in self.model.endings:
                    totals[step.sample] += log_probability(step.scores, step.token_id)
                entropies[step.sample].append(_bits(step.shares))
                if count % REPORT_EVERY == 0:
                    report(count / (len(starts) * self.length))
                yield step

        samples = gather(self.model, noted())
        texts = []
        for start, sample, total, bits in zip(starts, samples, totals, entropies, strict=True):
            thinking, answer = split_thinking(sample.text, self.model.text_of(start.prompt))
            texts.append(
                Continuation(
                    answer,
                    pieces_of(self.model, sample.token_ids),
                    log_probability=total,
                    entropy=sum(bits) / len(bits) if sampling.num_beams == 1 else None,
                    thinking=thinking,
                    finish=sample.finish_reason,
                )
            )
        return texts

    def human(self, prompt: Prompt) -> Continuation:
        ids = prompt.human_ids
        total = sum(map(log_probability, rows_along(self.model, prompt.ids, ids), ids))
        return Continuation(self.model.text_of(ids), pieces_of(self.model, ids), total)


def pieces_of(model: Model, ids: Sequence[int]) -> list[bytes]:
    return [model.tokenizer.pieces[id_] for id_ in ids]


def _bits(shares: Floats) -> float:
    """A wheel's entropy."""
    kept = shares[shares > 0]
    return abs(float(kept @ np.log2(kept)))
