"""Runs several decoding strategies on the same prompts and seeds, and measures their texts."""

import dataclasses
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from tokenwheel.comparison.backends.local import token_bytes
from tokenwheel.comparison.backends.writer import CannotSendError, OnProgress, Writer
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

Outside = Mapping[str, Sequence[Continuation]]  # texts that other systems wrote, by row name
Case = tuple[int, int]  # a prompt's index and a seed, which together identify one text


@dataclass
class ProgressBar:
    """Tracks the progress of one task, counted in texts."""

    progress: Progress
    task: str
    started: int = 0
    total: int = 1

    def expect(self, count: int) -> None:
        """Sets the total to the number of texts that were already started, plus `count`."""
        self.total = self.started + count

    def start(self, count: int, label: str) -> OnProgress:
        """Notes that `count` more texts were started, and returns a callback that moves the bar.

        The callback takes the fraction of those texts that is done.
        """
        earlier = self.started
        self.started += count

        def on_progress(fraction: float) -> None:
            self.progress.advance(self.task, (earlier + fraction * count) / self.total, 1, label)

        return on_progress


@dataclass(frozen=True)
class Experiment:
    """The model, prompts and seeds with which the rows of a comparison are generated and measured.

    Copies made with `dataclasses.replace` share `bar`, `notices` and `partial_texts`.
    """

    writer: Writer
    model: Model | None  # for its tokenizer and training text; None if only a server has it
    prompts: Sequence[Prompt]
    samples: int  # texts for each prompt
    seed: int
    match: Match
    blank: Comparison  # a result with only the fields that are known before any text is generated
    bar: ProgressBar
    notices: list[str]
    # If a failure or Ctrl-C stops `write`, it leaves the texts that it had finished here.
    partial_texts: list[Continuation] = field(default_factory=list)

    @property
    def row_size(self) -> int:
        return len(self.prompts) * self.samples

    def halves(self) -> tuple["Experiment", "Experiment"]:
        """Splits the experiment in two. Each gets half of the prompts from every prompt group."""
        prompts = sorted(self.prompts, key=lambda prompt: prompt.group or "")
        first = dataclasses.replace(self, prompts=prompts[::2])
        second = dataclasses.replace(self, prompts=prompts[1::2])
        return first, second

    def check(self, strategies: Mapping[str, Sampling]) -> None:
        """Raises if the backend cannot apply a strategy. Any warnings are added to `notices`."""
        for name, sampling in strategies.items():
            with about(f"strategy {name!r}"):
                self.notices.extend(self.writer.check(sampling))

    def can_measure(self, sampling: Sampling) -> bool:
        try:
            self.writer.check(sampling)
        except CannotSendError:
            return False
        return not self.writer.ignored(sampling, self.prompts[0])

    def cases(self) -> list[Case]:
        seeds = sample_seeds(self.seed, self.row_size)
        return [(index // self.samples, seed) for index, seed in enumerate(seeds)]

    def write(self, cases: Sequence[Case], sampling: Sampling, label: str) -> list[Continuation]:
        """Generates a text for each (prompt index, seed), and shows `label` on the progress bar."""
        # If the seed makes no difference, each prompt is generated once and its text is reused.
        keys = [case[0] if sampling.deterministic else case for case in cases]
        asked: dict[object, tuple[Prompt, int]] = {}
        for key, (number, seed) in zip(keys, cases, strict=True):
            asked.setdefault(key, (self.prompts[number], seed))
        asked_keys = list(asked)
        written: dict[object, Continuation] = {}

        def finished() -> list[Continuation]:
            return [
                dataclasses.replace(written[key], prompt=number, seed=seed)
                for key, (number, seed) in zip(keys, cases, strict=True)
                if key in written
            ]

        on_progress = self.bar.start(len(cases), label)
        try:
            for index, text in self.writer.write(list(asked.values()), sampling, on_progress):
                written[asked_keys[index]] = text
        except (InputError, KeyboardInterrupt):
            self.partial_texts.extend(finished())
            raise
        return finished()

    def strategy_row(self, name: str, sampling: Sampling) -> Row:
        return self.row(name, self.write(self.cases(), sampling, name))

    def human_row(self) -> Row:
        on_progress = self.bar.start(self.row_size, "reference text")
        texts = []
        for number, prompt in enumerate(self.prompts):
            if prompt.human_text:
                texts.append(dataclasses.replace(self.writer.human(prompt), prompt=number))
            on_progress(number / len(self.prompts))
        return self.row(HUMAN, texts)

    def outside_row(self, name: str, texts: Sequence[Continuation]) -> Row:
        """Measures texts that another system wrote.

        If there are as many texts as prompts, they are taken to answer the prompts in order.
        """
        if len(texts) == len(self.prompts):
            row = self.row(name, _tokenized(texts, self.model))
            for each in (row, *row.groups.values()):
                each.model = None
            return row
        row = outside_row(name, texts, self.blank.unit, self.model)
        row.prompt_numbers = []
        return row

    def row(self, name: str, texts: Sequence[Continuation]) -> Row:
        """Measures texts that answer the prompts, both overall and for each group of prompts."""
        texts = [self._graded(text) for text in texts]
        unit = self.blank.unit
        row = measure_row(name, _collected(texts, unit, self.model, self.writer.length))
        row.model = self.writer.name
        for group in dict.fromkeys(prompt.group for prompt in self.prompts if prompt.group):
            if own := [text for text in texts if self.prompts[text.prompt].group == group]:
                collected = _collected(own, unit, self.model, self.writer.length)
                row.groups[group] = measure_row(name, collected, keep_texts=False)
                row.groups[group].model = row.model
        return row

    def _graded(self, text: Continuation) -> Continuation:
        prompt = self.prompts[text.prompt]
        if prompt.answers:
            text = dataclasses.replace(text, right=is_right(text.text, prompt.answers, self.match))
        text = _checked_against_corpus(text, prompt.text, self.model, self.writer.length)
        # Text that we did not generate is only searched for passages, and list items are too short.
        if self.blank.is_list and text.seed is None:
            text = dataclasses.replace(text, copied=None)
        return text

    def empty_result(self) -> Comparison:
        result = self.blank.model_copy(deep=True)
        self.record_setup(result)
        return result

    def record_setup(self, result: Comparison) -> None:
        result.prompts = [prompt.text for prompt in self.prompts]
        result.answers = [list(prompt.answers) for prompt in self.prompts]
        result.groups = [prompt.group for prompt in self.prompts]
        result.samples = self.samples
        result.max_new_tokens = self.writer.length
        result.seed = self.seed

    def add_row(self, result: Comparison, name: str, sampling: Sampling) -> None:
        """Measures a strategy and adds its row to `result`, unless the server ignores a setting.

        After a failure or Ctrl-C, it adds a row for the texts that were finished, and re-raises.
        """
        if ignored := self.writer.ignored(sampling, self.prompts[0]):
            settings = " and ".join(ignored)
            self.notices.append(
                f"{name} is not measured: the server ignores or refuses {settings}."
            )
            return
        try:
            result.rows.append(self.strategy_row(name, sampling))
        finally:
            if self.partial_texts:
                result.rows.append(self.row(name, self.partial_texts))
                done = f"{len(self.partial_texts)} of its {self.row_size} texts"
                self.notices.append(f"{name} has only the {done} that were finished.")

    @contextmanager
    def filling(self, result: Comparison) -> Iterator[None]:
        """Context manager for the work that fills `result`, so that partial results are not lost.

        On Ctrl-C, or a failure after some text was generated, the exception carries `result` in its
        `saved` attribute. In every case, the notices for the user are copied into `result`.
        """
        try:
            yield
        except KeyboardInterrupt as stop:
            raise Interrupted(getattr(stop, "signal_number", signal.SIGINT), result) from None
        except InputError as error:
            if not any(row.seeds for row in result.rows):  # no text was generated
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
    """Generates and measures texts for each decoding strategy, with each experiment's model.

    `outside` holds texts that other systems wrote, which are measured once for comparison.
    """
    for experiment in experiments:
        experiment.check(strategies)
    first = experiments[0]
    result = first.empty_result()
    suffixes = [f" of {each.writer.name}" if experiments[1:] else "" for each in experiments]
    result.unfinished = [name + suffix for suffix in suffixes for name in strategies]
    with first.filling(result):
        for experiment in experiments:
            has_human = any(prompt.human_text for prompt in experiment.prompts)
            experiment.bar.expect((has_human + len(strategies)) * experiment.row_size)
            if has_human:
                result.rows.append(experiment.human_row())
            if experiment is first:
                result.rows += [first.outside_row(*named) for named in outside.items()]
            for name, sampling in strategies.items():
                experiment.add_row(result, name, sampling)
                del result.unfinished[0]
    return result


def outside_row(name: str, texts: Sequence[Continuation], unit: Unit, model: Model | None) -> Row:
    """Measures texts that another system wrote, and whose prompts are not known."""
    checked = [_checked_against_corpus(text, "", model) for text in _tokenized(texts, model)]
    return measure_row(name, _collected(checked, unit, model))


def _tokenized(texts: Sequence[Continuation], model: Model | None) -> list[Continuation]:
    """Gives each text its index as its prompt number, and tokenizes it if there is a model."""
    tokenized = []
    for number, text in enumerate(texts):
        tokens = token_bytes(model, model.tokenizer.encode(text.whole)) if model else None
        tokenized.append(dataclasses.replace(text, pieces=tokens, prompt=number))
    return tokenized


def _collected(
    texts: Sequence[Continuation], unit: Unit, model: Model | None, length: int | None = None
) -> Continuations:
    vocabulary = len(model.tokenizer.pieces) if model else None
    return Continuations(texts, unit, model is not None, length, vocabulary)


def _checked_against_corpus(
    text: Continuation, prompt: str, model: Model | None, length: int | None = None
) -> Continuation:
    if model is None:
        return text
    if has_word := model.seen.has_word if model.seen else model.has_word:
        cut_off = length is not None and text.length == length
        real_words = novelty.real_word_fraction(has_word, prompt, text.text, cut_off)
        text = dataclasses.replace(text, real_words=real_words)
    if model.seen:
        # `model.seen` lists held-out documents too, so only generated text is looked up whole.
        copied = novelty.copied_fraction(model.seen, prompt, text.text, ended=text.seed is not None)
        text = dataclasses.replace(text, copied=copied)
    return text
