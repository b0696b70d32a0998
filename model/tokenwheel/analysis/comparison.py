"""Strategies side by side: the same prompts and seeds, and a row of measures for each."""

import signal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tokenwheel.analysis.continuations import Continuation
from tokenwheel.analysis.prompts import Prompt
from tokenwheel.analysis.repetition import Unit
from tokenwheel.analysis.result import Result
from tokenwheel.analysis.rows import HUMAN, Row, measure_row
from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.rules import Sampling
from tokenwheel.decoding.samples import gather, steps
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import rows_along
from tokenwheel.errors import Interrupted
from tokenwheel.language_model import Model
from tokenwheel.progress import Progress

REPORT_EVERY = 64  # tokens


class Tried(Result):
    name: str
    rep_4: float | None
    perplexity: float | None
    distance: float


class Recommendation(Result):
    """Found on half of the prompts. The comparison's rows are from the other half."""

    name: str
    flags: str
    confirmed: bool
    search_prompts: int
    tried: list[Tried]


class Comparison(Result):
    rows: list[Row]
    model: str | None = None
    prompts: list[str] = []
    samples: int = 1
    max_new_tokens: int | None = None
    seed: int | None = None
    unit: Unit = "word"
    recommendation: Recommendation | None = None
    unfinished: list[str] = []  # strategies that an interruption left out
    command: str = ""

    def row(self, name: str) -> Row | None:
        return next((row for row in self.rows if row.name == name), None)


@dataclass
class Experiment:
    """Everything that the rows of one comparison share."""

    model: Model
    prompts: Sequence[Prompt]
    samples: int
    length: int
    seed: int
    unit: Unit
    memory_gb: float
    progress: Progress
    task: str = "Comparing"
    rows_planned: int = 1
    rows_done: int = 0

    def _report(self, name: str, share: float) -> None:
        self.progress.advance(self.task, self.rows_done + share, self.rows_planned, name)

    def _row(self, name: str, texts: list[Continuation]) -> Row:
        self._report(name, 1)
        self.rows_done += 1
        return measure_row(name, texts, self.unit, self.model)

    def human_row(self) -> Row:
        texts = []
        for number, prompt in enumerate(self.prompts):
            if prompt.human:
                seen = rows_along(self.model, prompt.ids, prompt.human)
                total = sum(map(log_probability, seen, prompt.human))
                texts.append(
                    Continuation(number, self.model.text_of(prompt.human), prompt.human, total)
                )
            self._report(HUMAN, number / len(self.prompts))
        return self._row(HUMAN, texts)

    def strategy_row(self, name: str, sampling: Sampling) -> Row:
        seeds = sample_seeds(self.seed, len(self.prompts) * self.samples)
        copies = self.samples if sampling.deterministic else 1  # it would write the same each time
        starts = [
            Start(self.prompts[index // self.samples].ids, seeds[index])
            for index in range(0, len(seeds), copies)
        ]
        totals = [0.0] * len(starts)

        def noted() -> Iterator[Step]:
            made = steps(self.model, starts, sampling, self.length, (), self.memory_gb)
            for count, step in enumerate(made):
                if step.token_id not in self.model.endings:
                    totals[step.sample] += log_probability(step.scores, step.token_id)
                if count % REPORT_EVERY == 0:
                    self._report(name, count / (len(starts) * self.length))
                yield step

        samples = gather(self.model, noted())
        texts = []
        for index, seed in enumerate(seeds):
            sample = samples[index // copies]
            total = totals[index // copies]
            texts.append(
                Continuation(index // self.samples, sample.text, sample.token_ids, total, seed)
            )
        return self._row(name, texts)


def compare(experiment: Experiment, strategies: Mapping[str, Sampling]) -> Comparison:
    """Ctrl-C raises Interrupted, with the finished rows as its `saved`."""
    has_human = any(prompt.human for prompt in experiment.prompts)
    experiment.rows_planned = has_human + len(strategies)
    result = Comparison(
        rows=[],
        model=experiment.model.name,
        prompts=[prompt.text for prompt in experiment.prompts],
        samples=experiment.samples,
        max_new_tokens=experiment.length,
        seed=experiment.seed,
        unit=experiment.unit,
    )
    try:
        if has_human:
            result.rows.append(experiment.human_row())
        for name, sampling in strategies.items():
            result.rows.append(experiment.strategy_row(name, sampling))
    except KeyboardInterrupt as stop:
        result.unfinished = [name for name in strategies if not result.row(name)]
        raise Interrupted(getattr(stop, "signal_number", signal.SIGINT), result) from None
    return result


def compare_texts(
    texts: Mapping[str, Sequence[str]], unit: Unit, model: Model | None
) -> Comparison:
    """A model only lends its tokenizer here."""
    encode = model.tokenizer.encode if model else lambda _: None
    rows = [
        measure_row(
            name, [Continuation(n, text, encode(text)) for n, text in enumerate(each)], unit, model
        )
        for name, each in texts.items()
    ]
    return Comparison(rows=rows, unit=unit, model=model.name if model else None)
