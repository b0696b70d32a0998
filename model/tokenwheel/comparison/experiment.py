"""Strategies side by side: the same prompts and seeds, and a row of measures for each."""

import dataclasses
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tokenwheel.comparison.backends.local import Writer, pieces_of
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row, measure_row
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.errors import InputError, Interrupted, UnfinishedError, about
from tokenwheel.measures.answers import Match, is_right
from tokenwheel.measures.continuations import Continuation, Continuations
from tokenwheel.measures.repetition import Unit
from tokenwheel.probes import novelty
from tokenwheel.progress import Progress
from tokenwheel.protocol import Model

Outside = Mapping[str, Sequence[str]]  # other systems' finished texts, by their row's name


@dataclass
class Experiment:
    """Everything that the rows of one comparison share. `model` lends its tokenizer."""

    writer: Writer
    model: Model | None
    prompts: Sequence[Prompt]
    samples: int
    length: int
    seed: int
    unit: Unit
    match: Match
    progress: Progress
    notices: list[str] = field(default_factory=list)
    task: str = "Comparing"
    rows_planned: int = 1
    rows_done: int = 0

    def _report(self, name: str, share: float) -> None:
        self.progress.advance(self.task, self.rows_done + share, self.rows_planned, name)

    def _row(self, name: str, texts: list[Continuation]) -> Row:
        self._report(name, 1)
        self.rows_done += 1
        texts = [self._judged(text) for text in texts]
        row = measure_row(name, _together(texts, self.unit, self.model, self.length))
        for group in dict.fromkeys(prompt.group for prompt in self.prompts):
            own = [text for text in texts if self.prompts[text.prompt].group == group]
            if group is not None and own:
                together = _together(own, self.unit, self.model, self.length)
                row.groups[group] = measure_row(name, together, in_full=False)
        return row

    def _judged(self, text: Continuation) -> Continuation:
        if answers := self.prompts[text.prompt].answers:
            text = dataclasses.replace(text, right=is_right(text.text, answers, self.match))
        return _against_training_text(text, self.prompts[text.prompt].text, self.model, self.length)

    def human_row(self) -> Row:
        texts = []
        for number, prompt in enumerate(self.prompts):
            if prompt.human_text:
                texts.append(dataclasses.replace(self.writer.human(prompt), prompt=number))
            self._report(HUMAN, number / len(self.prompts))
        return self._row(HUMAN, texts)

    def strategy_row(self, name: str, sampling: Sampling) -> Row:
        seeds = sample_seeds(self.seed, len(self.prompts) * self.samples)
        copies = self.samples if sampling.deterministic else 1  # it would write the same each time
        asked = [
            (self.prompts[index // self.samples], seeds[index])
            for index in range(0, len(seeds), copies)
        ]
        written = self.writer.write(asked, sampling, lambda share: self._report(name, share))
        texts = [
            dataclasses.replace(written[index // copies], prompt=index // self.samples, seed=seed)
            for index, seed in enumerate(seeds)
        ]
        return self._row(name, texts)

    def outside_row(self, name: str, texts: Sequence[str]) -> Row:
        """With one text for each prompt, they are taken as the answers to those, in order."""
        if len(texts) != len(self.prompts):
            row = outside_row(name, texts, self.unit, self.model)
            row.prompt_numbers = []
            return row
        return self._row(name, _tokenized(texts, self.model))


def compare(
    experiment: Experiment, strategies: Mapping[str, Sampling], outside: Outside
) -> Comparison:
    """After Ctrl-C or a failure, the error that is raised has the finished rows as its `saved`."""
    has_human = any(prompt.human_text for prompt in experiment.prompts)
    experiment.rows_planned = has_human + len(strategies) + len(outside)
    result = Comparison(
        rows=[],
        model=experiment.writer.name,
        prompts=[prompt.text for prompt in experiment.prompts],
        answers=[list(prompt.answers) for prompt in experiment.prompts],
        groups=[prompt.group for prompt in experiment.prompts],
        samples=experiment.samples,
        max_new_tokens=experiment.length,
        seed=experiment.seed,
        unit=experiment.unit,
        notices=list(dict.fromkeys(experiment.notices + caveats_of(experiment.writer, strategies))),
    )
    try:
        if has_human:
            result.rows.append(experiment.human_row())
        result.rows += [experiment.outside_row(name, texts) for name, texts in outside.items()]
        for name, sampling in strategies.items():
            result.rows.append(experiment.strategy_row(name, sampling))
    except (KeyboardInterrupt, InputError) as stop:
        result.unfinished = [name for name in strategies if not result.row(name)]
        if isinstance(stop, KeyboardInterrupt):
            raise Interrupted(getattr(stop, "signal_number", signal.SIGINT), result) from None
        if len(result.unfinished) == len(strategies):
            raise
        raise UnfinishedError(str(stop), result) from stop
    return result


def caveats_of(writer: Writer, strategies: Mapping[str, Sampling]) -> list[str]:
    """Refuses a strategy that the writer cannot apply, before any work is done."""
    caveats = []
    for name, sampling in strategies.items():
        with about(f"strategy {name!r}"):
            caveats += writer.check(sampling)
    return caveats


def outside_row(name: str, texts: Sequence[str], unit: Unit, model: Model | None) -> Row:
    judged = [_against_training_text(text, "", model) for text in _tokenized(texts, model)]
    return measure_row(name, _together(judged, unit, model))


def _tokenized(texts: Sequence[str], model: Model | None) -> list[Continuation]:
    return [
        Continuation(
            text, pieces_of(model, model.tokenizer.encode(text)) if model else None, prompt=n
        )
        for n, text in enumerate(texts)
    ]


def _together(
    texts: Sequence[Continuation], unit: Unit, model: Model | None, length: int | None = None
) -> Continuations:
    vocabulary = len(model.tokenizer.pieces) if model else None
    return Continuations(texts, unit, model is not None, length, vocabulary)


def _against_training_text(
    text: Continuation, prompt: str, model: Model | None, length: int | None = None
) -> Continuation:
    if model is None or model.seen is None:
        return text
    cut_off = length is not None and text.length == length
    return dataclasses.replace(
        text,
        real_words=novelty.real_word_share(model.seen, prompt, text.text, cut_off),
        # The record lists held-out documents too, so only a model's text is looked up whole.
        copied=novelty.copied_share(model.seen, prompt, text.text, ended=text.seed is not None),
    )
