"""Strategies side by side: the same prompts and seeds, and a row of measures for each."""

import dataclasses
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tokenwheel.comparison.backends.local import pieces_of
from tokenwheel.comparison.backends.writer import CannotSendError, Report, Writer
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row, measure_row
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.errors import InputError, Interrupted, UnfinishedError, about, spelled
from tokenwheel.measures.answers import Match, is_right
from tokenwheel.measures.continuations import Continuation, Continuations
from tokenwheel.measures.repetition import Unit
from tokenwheel.probes import novelty
from tokenwheel.progress import Progress, counted
from tokenwheel.protocol import Model

Outside = Mapping[str, Sequence[Continuation]]  # other systems' finished texts, by their row's name
Case = tuple[int, int]  # a prompt's number, and a seed


@dataclass
class Experiment:
    """Everything that the rows of one comparison share. `model` lends its tokenizer."""

    writer: Writer
    model: Model | None
    prompts: Sequence[Prompt]
    samples: int
    seed: int
    match: Match
    blank: Comparison  # the parts of the result that are known before anything is written
    progress: Progress
    notices: list[str]
    task: str = "Comparing"
    rows_planned: float = 1  # with those that are done, and any earlier work counted in rows
    rows_done: float = 0

    def halves(self) -> tuple["Experiment", "Experiment"]:
        """One to search on, and one to confirm on. Each has prompts of every group."""
        prompts = sorted(self.prompts, key=lambda prompt: prompt.group or "")
        first = dataclasses.replace(self, prompts=prompts[::2])
        second = dataclasses.replace(self, prompts=prompts[1::2])
        return first, second

    def check(self, strategies: Mapping[str, Sampling]) -> None:
        """Refuses a strategy that the writer cannot apply, before any work is done."""
        for name, sampling in strategies.items():
            with about(f"strategy {name!r}"):
                self.notices += self.writer.check(sampling)

    def can_measure(self, sampling: Sampling) -> bool:
        """Whether the writer takes all of these settings, and obeys them."""
        try:
            self.writer.check(sampling)
        except CannotSendError:
            return False
        return not self.writer.ignored(sampling, self.prompts[0])

    def write(
        self, cases: Sequence[Case], sampling: Sampling, report: Report
    ) -> list[Continuation]:
        """A text for each case. If this stops early, the error's `saved` lists those finished."""
        # Where every seed gives the same text, each prompt is asked once.
        keys = [case[0] if sampling.deterministic else case for case in cases]
        asked: dict[object, tuple[Prompt, int]] = {}
        for key, (number, seed) in zip(keys, cases, strict=True):
            asked.setdefault(key, (self.prompts[number], seed))
        places = {key: place for place, key in enumerate(asked)}

        def by_case(written: Mapping[int, Continuation]) -> list[Continuation]:
            return [
                dataclasses.replace(written[places[key]], prompt=number, seed=seed)
                for key, (number, seed) in zip(keys, cases, strict=True)
                if places[key] in written
            ]

        try:
            written = self.writer.write(list(asked.values()), sampling, report)
        except (Interrupted, UnfinishedError) as stop:
            stop.saved = by_case(stop.saved or {})
            raise
        return by_case(dict(enumerate(written)))

    def cases(self) -> list[Case]:
        seeds = sample_seeds(self.seed, len(self.prompts) * self.samples)
        return [(index // self.samples, seed) for index, seed in enumerate(seeds)]

    def strategy_row(self, name: str, sampling: Sampling) -> Row:
        texts = self.write(self.cases(), sampling, lambda share: self._report(name, share))
        self.rows_done += 1
        return self.row(name, texts)

    def human_row(self) -> Row:
        texts = []
        for number, prompt in enumerate(self.prompts):
            if prompt.human_text:
                texts.append(dataclasses.replace(self.writer.human(prompt), prompt=number))
            self._report("reference text", number / len(self.prompts))
        self.rows_done += 1
        return self.row(HUMAN, texts)

    def outside_row(self, name: str, texts: Sequence[Continuation]) -> Row:
        """With one text for each prompt, they are taken as the answers to those, in order."""
        if len(texts) == len(self.prompts):
            row = self.row(name, _tokenized(texts, self.model))
            for each in (row, *row.groups.values()):
                each.model = None
            return row
        row = outside_row(name, texts, self.blank.unit, self.model)
        row.prompt_numbers = []
        return row

    def row(self, name: str, texts: Sequence[Continuation]) -> Row:
        """Measures texts that answer these prompts: all together, and group by group."""
        texts = [self._judged(text) for text in texts]
        unit = self.blank.unit
        row = measure_row(name, _together(texts, unit, self.model, self.writer.length))
        row.model = self.writer.name
        for group in dict.fromkeys(prompt.group for prompt in self.prompts if prompt.group):
            if own := [text for text in texts if self.prompts[text.prompt].group == group]:
                together = _together(own, unit, self.model, self.writer.length)
                row.groups[group] = measure_row(name, together, in_full=False)
                row.groups[group].model = row.model
        return row

    def _judged(self, text: Continuation) -> Continuation:
        prompt = self.prompts[text.prompt]
        if prompt.answers:
            text = dataclasses.replace(text, right=is_right(text.text, prompt.answers, self.match))
        text = _against_training_text(text, prompt.text, self.model, self.writer.length)
        if self.blank.is_list and text.seed is None:  # an item is too short to hold a passage
            text = dataclasses.replace(text, copied=None)
        return text

    def _report(self, name: str, share: float) -> None:
        self.progress.advance(self.task, (self.rows_done + share) / self.rows_planned, 1, name)

    def empty_result(self) -> Comparison:
        result = self.blank.model_copy(deep=True)
        result.prompts = [prompt.text for prompt in self.prompts]
        result.answers = [list(prompt.answers) for prompt in self.prompts]
        result.groups = [prompt.group for prompt in self.prompts]
        result.samples = self.samples
        result.max_new_tokens = self.writer.length
        result.seed = self.seed
        return result

    def add_row(self, result: Comparison, name: str, sampling: Sampling) -> None:
        """Adds a strategy's row, or as much of it as is written when the work stops."""
        if ignored := self.writer.ignored(sampling, self.prompts[0]):
            settings = " and ".join(ignored)
            self.notices.append(
                f"{name} is not measured: the server ignores or refuses {settings}."
            )
            return
        try:
            result.rows.append(self.strategy_row(name, sampling))
        except (Interrupted, UnfinishedError) as stop:
            if stop.saved:
                result.rows.append(self.row(name, stop.saved))
                done = f"{len(stop.saved)} of its {len(self.prompts) * self.samples} texts"
                self.notices.append(f"{name} has only the {done} that were finished.")
            raise

    @contextmanager
    def keeping(self, result: Comparison) -> Iterator[None]:
        """Gives `result` its notices, and makes it the `saved` of a Ctrl-C or a failure."""
        try:
            yield
        except KeyboardInterrupt as stop:
            raise Interrupted(getattr(stop, "signal_number", signal.SIGINT), result) from None
        except InputError as error:
            if not any(row.seeds for row in result.rows):
                raise InputError(str(error)) from error
            raise UnfinishedError(str(error), result) from error
        finally:
            result.notices = list(dict.fromkeys(self.notices))
            if count := sum(row.cut_off_thinking for row in result.rows if row.seeds):
                result.notices.append(
                    f"{counted(count, 'text')} reached the limit of {result.max_new_tokens} tokens "
                    f"while thinking, and never answered. Raise {spelled('max_new_tokens')}."
                )


def compare(
    experiments: Sequence[Experiment], strategies: Mapping[str, Sampling], outside: Outside
) -> Comparison:
    """Measures each strategy with each experiment's model.

    After Ctrl-C or a failure, the error that is raised has the finished rows as its `saved`.
    """
    for experiment in experiments:
        experiment.check(strategies)
    first = experiments[0]
    result = first.empty_result()
    suffixes = [f" of {each.writer.name}" if experiments[1:] else "" for each in experiments]
    result.unfinished = [name + suffix for suffix in suffixes for name in strategies]
    with first.keeping(result):
        for experiment in experiments:
            has_human = any(prompt.human_text for prompt in experiment.prompts)
            experiment.rows_planned = experiment.rows_done + has_human + len(strategies)
            if len(experiments) > 1:
                experiment.task = f"Measuring {experiment.writer.name}"
            if has_human:
                result.rows.append(experiment.human_row())
            if experiment is first:
                result.rows += [first.outside_row(*named) for named in outside.items()]
            for name, sampling in strategies.items():
                experiment.add_row(result, name, sampling)
                del result.unfinished[0]
    return result


def outside_row(name: str, texts: Sequence[Continuation], unit: Unit, model: Model | None) -> Row:
    judged = [_against_training_text(text, "", model) for text in _tokenized(texts, model)]
    return measure_row(name, _together(judged, unit, model))


def _tokenized(texts: Sequence[Continuation], model: Model | None) -> list[Continuation]:
    tokenized = []
    for number, text in enumerate(texts):
        pieces = pieces_of(model, model.tokenizer.encode(text.whole)) if model else None
        tokenized.append(dataclasses.replace(text, pieces=pieces, prompt=number))
    return tokenized


def _together(
    texts: Sequence[Continuation], unit: Unit, model: Model | None, length: int | None = None
) -> Continuations:
    vocabulary = len(model.tokenizer.pieces) if model else None
    return Continuations(texts, unit, model is not None, length, vocabulary)


def _against_training_text(
    text: Continuation, prompt: str, model: Model | None, length: int | None = None
) -> Continuation:
    if model is None:
        return text
    if has_word := model.seen.has_word if model.seen else model.has_word:
        cut_off = length is not None and text.length == length
        real_words = novelty.real_word_share(has_word, prompt, text.text, cut_off)
        text = dataclasses.replace(text, real_words=real_words)
    if model.seen:
        # The record lists held-out documents too, so only a model's text is looked up whole.
        copied = novelty.copied_share(model.seen, prompt, text.text, ended=text.seed is not None)
        text = dataclasses.replace(text, copied=copied)
    return text
