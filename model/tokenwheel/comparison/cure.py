"""Searches for the least change of settings that stops a model's loops, and confirms it."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

from tokenwheel.comparison.backends.engines import to_paste
from tokenwheel.comparison.backends.local import LocalWriter
from tokenwheel.comparison.backends.remote import RemoteWriter
from tokenwheel.comparison.backends.writer import PROBE_REQUESTS, Report, ServerDefaults
from tokenwheel.comparison.checks import MOST_CHECKS, Checks
from tokenwheel.comparison.experiment import Case, Experiment
from tokenwheel.comparison.likeness import is_garbled
from tokenwheel.comparison.recommendation import MIN_PROMPTS
from tokenwheel.comparison.result import Comparison, Cure, Recommendation, Tried, Verdict
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import flags_of, shell_line, spec_of
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.errors import InputError, Interrupted, UnfinishedError
from tokenwheel.measures.continuations import Continuation
from tokenwheel.measures.intervals import ENOUGH_PROMPTS, sign_test
from tokenwheel.measures.stuck import where_stuck
from tokenwheel.progress import counted
from tokenwheel.settings import MAX_SEED

# What is added to each setting, in steps of like size. Within a step the gentlest comes first:
# DRY touches only repeats, a penalty every piece that was used, and temperature every piece.
STEPS = {
    "dry_multiplier": (0.4, 0.8, 1.6, 3.2),
    "repetition_penalty": (0.05, 0.1, 0.2, 0.4),
    "frequency_penalty": (0.1, 0.25, 0.5, 1.0),
    "presence_penalty": (0.25, 0.5, 1.0, 1.5),
    "temperature": (0.2, 0.4, 0.6, 0.8),
}
HALF_TEXTS = 20  # the least that measure half of the prompts
MIN_STUCK = 2  # with fewer stuck texts, or a lower rate, there is nothing to search on
MIN_RATE = 0.02
CASES = 16  # texts in which a candidate must not loop
BATCH = 4  # the most that are written at once; it is dropped at the first batch with a loop
SEARCH_TEXTS = 80  # the most that the search writes
WANTED_STUCK = 10  # the confirmation takes more samples until it expects these, up to
CONFIRM_TEXTS = 40  # this many texts a row
LEFT_AFTER_CURE = 0.25  # of the stuck texts
RARE = 0.05  # loops as rare as this, of which fresh seeds show none, need no cure
CHANCE = 0.05
TASK = "Looking for a cure"


def cure(experiment: Experiment, name: str, present: Sampling) -> Comparison:
    """After Ctrl-C or a failure, the error's `saved` has the rows and the search so far."""
    experiment.check({name: present})
    if ignored := experiment.writer.ignored(present, experiment.prompts[0]):
        raise InputError(
            f"This server ignores or refuses {' and '.join(ignored)}. Give the setting without it."
        )
    if not name.startswith("served"):  # Every row spells a setting alike, as "greedy" for instance.
        name = spec_of(present)
    work = _Cure(experiment, name, present)
    with experiment.keeping(work.result):
        work.record.verdict = work.run()
    return work.result


def candidates(present: Sampling) -> Iterator[tuple[int, str, Sampling]]:
    """Each change's step, setting and outcome, from the least change to the greatest."""
    is_served = isinstance(present, ServerDefaults)
    for step, additions in enumerate(zip(*STEPS.values(), strict=True), 1):
        for setting, added in zip(STEPS, additions, strict=True):
            if setting == "temperature" and is_served and setting not in present.named():
                continue  # We do not know the server's own, so we cannot raise it.
            value = round(getattr(present, setting) + added, 6)
            try:
                yield step, setting, present.changed(**{setting: value})
            except InputError:  # past the setting's range, or not for use with the others
                continue


class _Cure:
    def __init__(self, experiment: Experiment, name: str, present: Sampling) -> None:
        self.name = name
        self.present = present
        texts = enumerate(prompt.human_text for prompt in experiment.prompts)
        human = [Continuation(text, prompt=number) for number, text in texts if text]
        self.human = experiment.row(HUMAN, human) if human else None
        prompts = [dataclasses.replace(prompt, human_text=None) for prompt in experiment.prompts]
        self.whole = dataclasses.replace(experiment, prompts=prompts, task=TASK)
        self.result = self.whole.empty_result()
        count = len(prompts)
        self.part_size = count if count < MIN_PROMPTS else count // 2  # prompts, at the least
        self.has_enough_prompts = count >= ENOUGH_PROMPTS
        self.record = Cure(present=name, most_requests=self._budget())
        self.result.cure = self.record
        self.written: dict[Sampling, dict[Case, Continuation]] = {}  # by the search
        self.steps: dict[Sampling, int] = {}

    def run(self) -> Verdict:
        self._announce()
        if len(self.whole.prompts) < MIN_PROMPTS:
            self._measure(self.whole)
            return "too few prompts"
        searched, others = self.whole.halves()
        texts = self._measure(searched)
        if not _loops_enough(texts):
            more = self._measure(others)
            both = dataclasses.replace(searched, prompts=[*searched.prompts, *others.prompts])
            first = len(searched.prompts)
            together = texts + [dataclasses.replace(t, prompt=first + t.prompt) for t in more]
            self._show(both, both.row(self.name, together))
            if not _loops_enough(together):
                return "hardly loops" if self.has_enough_prompts else "too few prompts"
            searched, others = others, searched
            texts = more
        return self._confirm(others, self._search(searched, texts), texts)

    def _samples(self, prompts: int, texts: int) -> int:
        """How many samples of each prompt give that many texts."""
        if self.present.deterministic:
            return 1
        return max(self.whole.samples, math.ceil(texts / prompts))

    def _budget(self) -> int:
        count = len(self.whole.prompts)
        measuring = count * self._samples(self.part_size, HALF_TEXTS)
        if count < MIN_PROMPTS:
            return measuring
        confirming = 3 * math.ceil(count / 2) * self._samples(self.part_size, CONFIRM_TEXTS)
        # The checks are asked as they are, until each setting has failed them, and once more.
        checking = MOST_CHECKS * (len(STEPS) + 2) if Checks.apply_to(self.whole) else 0
        return measuring + SEARCH_TEXTS + checking + confirming

    def _announce(self) -> None:
        most = self.record.most_requests
        length = f"of up to {self.whole.writer.length:,} tokens"
        if isinstance(self.whole.writer, LocalWriter):
            plan = f"This writes at most {counted(most, 'text')} {length}."
        else:
            plan = (
                f"This makes at most {counted(most, 'request')} {length}, and up to "
                f"{PROBE_REQUESTS * len(STEPS)} short ones to test which settings the server obeys."
            )
        self.whole.progress.notice(f"{plan} Ctrl-C keeps what has been measured.")

    def _show(self, part: Experiment, row: Row) -> None:
        """Makes a row on these prompts the result's only one."""
        self.result.rows = [row]
        shown = part.empty_result()
        for key in ("prompts", "answers", "groups", "samples"):
            setattr(self.result, key, getattr(shown, key))

    def _measure(self, part: Experiment) -> list[Continuation]:
        """Writes with the present setting, and makes that the result's one row."""
        part.samples = self._samples(self.part_size, HALF_TEXTS)
        cases = dataclasses.replace(part, seed=self._other_seed(1)).cases()
        texts: list[Continuation] = []
        try:
            texts = part.write(cases, self.present, self._count(cases, self.name))
        except (Interrupted, UnfinishedError) as stop:
            texts = stop.saved
            raise
        finally:
            if texts:
                self._show(part, part.row(self.name, texts))
        return texts

    def _count(self, cases: list[Case], name: str) -> Report:
        """Counts these requests, and returns what shows their progress within the whole cure."""
        start = self.record.requests / self.record.most_requests
        size = len(cases) / self.record.most_requests
        self.record.requests += len(cases)
        return lambda share: self.whole.progress.advance(TASK, start + share * size, 1, name)

    def _search(self, part: Experiment, texts: list[Continuation]) -> Sampling | None:
        """Finds the least change that stops the loops, and keeps the right answers right."""
        cases = self._cases(_stuck(texts))
        self.record.search_prompts = len({prompt for prompt, _ in cases})
        before = part.row(self.name, texts)
        checks = Checks(part, self.present, texts, self.record)
        harmful = set()  # A larger step of such a setting would only do more harm.
        rows: dict[Sampling, Row] = {}
        for step, setting, sampling in candidates(self.present):
            self.steps[sampling] = step
            if setting in self.record.ignored or setting in harmful:
                continue
            if not part.can_measure(sampling):
                self.record.ignored.append(setting)
                continue
            row = self._try(part, cases, sampling, 0, SEARCH_TEXTS - CASES)
            if not row or self._makes_up_words(row, before):
                continue
            if len(row.texts) < len(cases) or row.stuck:
                rows[sampling] = row
            elif checks.survive(sampling):
                return sampling
            else:
                harmful.add(setting)
        if not rows:
            return None
        # None is clean, perhaps because some prompt asks for repetition. The best may still do.
        best = min(rows, key=lambda sampling: rows[sampling].stuck or 0)
        allowed = int(LEFT_AFTER_CURE * len(cases))
        row = self._try(part, cases, best, allowed, SEARCH_TEXTS)
        return best if row and row.stuck_texts <= allowed and checks.survive(best) else None

    def _makes_up_words(self, row: Row, before: Row) -> bool:
        """Whether a change has many fewer real words than before, and than any human text has."""
        is_below_human = self.human is None or is_garbled(row, self.human)
        return is_garbled(row, before) and is_below_human and not self.result.is_list

    def _cases(self, stuck: list[Continuation]) -> list[Case]:
        """The prompts and seeds that looped, and then those prompts with more seeds."""
        cases = [(text.prompt, text.seed or 0) for text in stuck]
        if not self.present.deterministic:
            prompts = itertools.cycle(dict.fromkeys(text.prompt for text in stuck))
            cases += zip(prompts, sample_seeds(self._other_seed(2), CASES), strict=False)
        return cases[:CASES]

    def _other_seed(self, number: int) -> int:
        """The user's own seed is kept for the confirmation."""
        return (self.whole.seed + number) % MAX_SEED

    def _try(
        self, part: Experiment, cases: list[Case], sampling: Sampling, allowed: int, limit: int
    ) -> Row | None:
        """Writes cases until more than `allowed` loop, or the search has written `limit` texts."""
        name = spec_of(sampling)
        written = self.written.setdefault(sampling, {})
        while len(_stuck(list(written.values()))) <= allowed:
            spent = sum(map(len, self.written.values()))
            size = min(BATCH, len(written) or 1, limit - spent)  # most candidates fail at once
            batch = [case for case in cases if case not in written][:size]
            if not batch:
                break
            report = self._count(batch, name)
            written |= zip(batch, part.write(batch, sampling, report), strict=True)
            # The cases that looped are the hardest, so the next candidate meets them first.
            cases.sort(key=lambda case: case not in written or not where_stuck(written[case]))
        if not written:
            return None
        row = part.row(name, list(written.values()))
        earlier = [each for each in self.record.tried if each.name != name]
        self.record.tried = [*earlier, Tried.of(row, distance=self.steps[sampling])]
        return row

    def _confirm(
        self, part: Experiment, found: Sampling | None, searched: list[Continuation]
    ) -> Verdict:
        """Measures the present setting, the change and rewinding, on the same fresh seeds."""
        rate = len(_stuck(searched)) / len(searched)
        wanted = min(CONFIRM_TEXTS, math.ceil(WANTED_STUCK / rate))
        part.samples = self._samples(len(part.prompts), wanted)
        part.rows_done = self.record.requests / len(part.cases())
        part.rows_planned = part.rows_done + (3 if found else 2)
        if found:
            self.result.recommendation = Recommendation(
                name=spec_of(found),
                flags=shell_line(flags_of(found)),
                confirmed=False,
                engines=to_paste(found, part.writer),
                search_prompts=self.record.search_prompts,
                tried=self.record.tried,
            )
        self.record.requests += len(part.cases())
        before = part.strategy_row(self.name, self.present)
        self._show(part, before)
        is_rare = len(_stuck(searched)) < RARE * (len(searched) + len(before.texts))
        if not before.stuck and is_rare and self.has_enough_prompts:
            self.result.recommendation = None
            return "hardly loops"
        self.record.good_answers = len(before.texts) - before.stuck_texts
        verdict: Verdict = "no cure"
        if found and (recommendation := self.result.recommendation):
            part.check({recommendation.name: found})
            self.record.requests += len(part.cases())
            part.add_row(self.result, recommendation.name, found)
            after = self.result.rows[-1]
            self.record.changed_answers = len(before.changed_in(after))
            verdict = _verdict(before, after)
            recommendation.confirmed = verdict == "cured"
            if not recommendation.confirmed:
                recommendation.differs = ["accuracy" if verdict == "harmful" else "stuck"]
        if not self.present.rewind and self.present.num_beams == 1:
            self._measure_rewinding(part, before, verdict)
        return verdict

    def _measure_rewinding(self, part: Experiment, before: Row, verdict: Verdict) -> None:
        """Rewinding is better if it cures, and the change fails, or costs more for no gain."""
        self.record.requests += len(part.cases())
        row = part.strategy_row(f"{self.name},rewind", self.present.changed(rewind=True))
        cures = _verdict(before, row) == "cured"
        self.record.rewinding = row
        is_gentler = len(before.changed_in(row)) < (self.record.changed_answers or 0)
        wins = is_gentler and row.stuck_texts <= self.result.rows[-1].stuck_texts
        self.record.rewinding_is_better = cures and (verdict != "cured" or wins)
        if isinstance(part.writer, RemoteWriter):
            upstream = part.writer.endpoint.root
            self.record.guard_command = shell_line(["tokenwheel", "guard", "--upstream", upstream])


def _stuck(texts: list[Continuation]) -> list[Continuation]:
    return [text for text in texts if where_stuck(text)]


def _loops_enough(texts: list[Continuation]) -> bool:
    return len(_stuck(texts)) >= max(MIN_STUCK, MIN_RATE * len(texts))


def _verdict(before: Row, after: Row) -> Verdict:
    pairs = list(zip(before.loops, after.loops, strict=True))
    cured = sum(old is not None and new is None for old, new in pairs)
    caused = sum(old is None and new is not None for old, new in pairs)
    if sum(filter(None, after.right)) < sum(filter(None, before.right)):
        return "harmful"
    if sign_test(before.stuck_texts, 0) > CHANCE:  # so few that no cure could show
        return "too few prompts"
    if after.stuck_texts > LEFT_AFTER_CURE * before.stuck_texts:
        return "not confirmed"
    return "cured" if sign_test(cured, caused) <= CHANCE else "too few prompts"
