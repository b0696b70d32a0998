"""`compare --cure`: finds the smallest change of sampling settings that stops a model's loops.

1. It measures how often the model loops with the present settings, on half of the prompts.
2. It tries changes on the prompts that looped, from the smallest change to the largest. A change is
   dropped as soon as a text loops, or if the model makes up words.
3. The first change that passes must not turn correct answers wrong (see checks.py). If it does,
   the setting that it changed is not tried again, and the search goes on.
4. It generates texts for the other half of the prompts, with new seeds, in three ways: with the
   present settings, with the change, and with `rewind`, which backs out of a loop once it starts.
   The verdict and the table of results come from these texts.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator

from tokenwheel.comparison.backends import probing
from tokenwheel.comparison.backends.engines import to_paste
from tokenwheel.comparison.backends.remote import RemoteWriter
from tokenwheel.comparison.backends.writer import ServerDefaults
from tokenwheel.comparison.checks import MOST_CHECKS, Checks
from tokenwheel.comparison.experiment import Case, Experiment, ProgressBar
from tokenwheel.comparison.likeness import is_garbled
from tokenwheel.comparison.recommendation import MIN_PROMPTS
from tokenwheel.comparison.result import Comparison, Cure, Recommendation, Tried, Verdict
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import flags_of, shell_line, spec_of
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.errors import InputError
from tokenwheel.measures.continuations import Continuation
from tokenwheel.measures.intervals import ENOUGH_PROMPTS, sign_test
from tokenwheel.measures.stuck import where_stuck
from tokenwheel.progress import counted
from tokenwheel.settings import MAX_SEED

# The amounts that the search adds to one setting at a time. Each column is a step, whose amounts
# were judged to be about equally strong. Within a step the gentlest setting comes first: DRY
# affects only repeats, a penalty every token that was used, and temperature every token.
STEPS = {
    "dry_multiplier": (0.4, 0.8, 1.6, 3.2),
    "repetition_penalty": (0.05, 0.1, 0.2, 0.4),
    "frequency_penalty": (0.1, 0.25, 0.5, 1.0),
    "presence_penalty": (0.25, 0.5, 1.0, 1.5),
    "temperature": (0.2, 0.4, 0.6, 0.8),
}
BASELINE_TEXTS = 20  # the fewest texts with which half of the prompts are first measured
MIN_STUCK = 2  # the search needs at least this many stuck texts,
MIN_RATE = 0.02  # and at least this rate of them
TRIAL_TEXTS = 16  # the most texts on which one change is tried
BATCH = 4  # the most texts of a trial that are generated at once
SEARCH_TEXTS = 80  # the most texts of all the trials together
WANTED_STUCK = 10  # the confirmation takes enough samples to expect this many stuck texts,
CONFIRM_TEXTS = 40  # but aims at no more than this many texts in a row
LEFT_AFTER_CURE = 0.25  # a cure may leave this fraction of the stuck texts
RARE = 0.05  # a loop rate below this needs no cure, if the fresh seeds show no loop at all
SIGNIFICANCE = 0.05  # for the sign test on the pairs of texts before and after


def cure(experiment: Experiment, name: str, present: Sampling) -> Comparison:
    """Searches for the smallest change to the `present` settings that stops the model's loops.

    `name` is the text that the user typed for those settings.
    """
    experiment.check({name: present})
    if ignored := experiment.writer.ignored(present, experiment.prompts[0]):
        raise InputError(
            f"This server ignores or refuses {' and '.join(ignored)}. Give the setting without it."
        )
    if not name.startswith("served"):  # Name it as the other rows will: temperature=0 is "greedy".
        name = spec_of(present)
    search = _CureSearch(experiment, name, present)
    with experiment.filling(search.result):
        try:
            search.record.verdict = search.run()
        finally:
            search.record.requests = search.bar.started
    return search.result


def candidates(present: Sampling) -> Iterator[tuple[int, str, Sampling]]:
    """Yields variants of `present` that each raise one setting, with the smallest changes first.

    Each item is (strength of the change from 1 up, name of the setting, new settings).
    """
    is_served = isinstance(present, ServerDefaults)
    for step, additions in enumerate(zip(*STEPS.values(), strict=True), 1):
        for setting, added in zip(STEPS, additions, strict=True):
            if setting == "temperature" and is_served and setting not in present.specified():
                continue  # We do not know the server's temperature, so we cannot raise it.
            value = round(getattr(present, setting) + added, 6)
            try:
                yield step, setting, present.changed(**{setting: value})
            except InputError:  # the value is out of range, or conflicts with another setting
                continue


class _CureSearch:
    """The state of one search for sampling settings that stop a model's loops.

    `result` is updated along the way, so that an interrupted search still has something to show.
    """

    def __init__(self, experiment: Experiment, name: str, present: Sampling) -> None:
        self.name = name
        self.present = present
        texts = enumerate(prompt.human_text for prompt in experiment.prompts)
        human = [Continuation(text, prompt=number) for number, text in texts if text]
        self.human = experiment.row(HUMAN, human) if human else None
        self.bar = ProgressBar(experiment.bar.progress, "Looking for a cure")
        self.whole = dataclasses.replace(experiment, bar=self.bar)
        count = len(experiment.prompts)
        self.fewest_prompts = count if count < MIN_PROMPTS else count // 2  # in any one row
        self.has_enough_prompts = count >= ENOUGH_PROMPTS
        self.record = Cure(present=name, most_requests=self._most_requests())
        self.result = self.whole.empty_result()
        self.result.cure = self.record
        self.trial_texts: dict[Sampling, dict[Case, Continuation]] = {}

    def run(self) -> Verdict:
        self._announce()
        samples = self._samples(self.fewest_prompts, BASELINE_TEXTS)
        baseline = dataclasses.replace(self.whole, samples=samples)
        if len(baseline.prompts) < MIN_PROMPTS:
            self._measure_present(baseline)
            return "too few prompts"
        searched, others = baseline.halves()
        texts = self._measure_present(searched)
        if not _loops_enough(texts):  # The loops may all be in the other half.
            more = self._measure_present(others)
            both = dataclasses.replace(baseline, prompts=[*searched.prompts, *others.prompts])
            first = len(searched.prompts)
            together = texts + [dataclasses.replace(t, prompt=first + t.prompt) for t in more]
            self._restart_table(both, both.row(self.name, together))
            if not _loops_enough(together):
                return "hardly loops" if self.has_enough_prompts else "too few prompts"
            searched, others = others, searched
            texts = more
        return self._confirm(others, self._search(searched, texts), texts)

    def _samples(self, prompts: int, texts: int) -> int:
        """Returns the number of samples per prompt that gives at least `texts` texts in total.

        It is 1 if decoding is deterministic.
        """
        if self.present.deterministic:
            return 1
        return max(self.whole.samples, math.ceil(texts / prompts))

    def _most_requests(self) -> int:
        count = len(self.whole.prompts)
        measuring = count * self._samples(self.fewest_prompts, BASELINE_TEXTS)
        if count < MIN_PROMPTS:
            return measuring
        confirming = 3 * math.ceil(count / 2) * self._samples(self.fewest_prompts, CONFIRM_TEXTS)
        # The checks run with the present setting, once for each setting in STEPS, and at the end.
        checking = MOST_CHECKS * (len(STEPS) + 2) if Checks.apply_to(self.whole) else 0
        return measuring + SEARCH_TEXTS + checking + confirming

    def _announce(self) -> None:
        most = self.record.most_requests
        length = f"of up to {self.whole.writer.length:,} tokens"
        plan = f"This writes at most {counted(most, 'text')} {length}."
        if isinstance(self.whole.writer, RemoteWriter):
            probes = probing.MOST_REQUESTS * len(STEPS)
            plan = (
                f"This makes at most {counted(most, 'request')} {length}, and up to "
                f"{probes} short ones to test which settings the server obeys."
            )
        self.bar.progress.notice(f"{plan} Ctrl-C keeps what has been measured.")
        self.bar.expect(most)

    def _restart_table(self, part: Experiment, row: Row) -> None:
        self.result.rows = [row]
        part.record_setup(self.result)

    def _measure_present(self, part: Experiment) -> list[Continuation]:
        """Generates and returns texts with the unchanged settings, and records their measures."""
        cases = dataclasses.replace(part, seed=self._search_seed(1)).cases()
        texts = []
        try:
            texts = part.write(cases, self.present, self.name)
        finally:
            if finished := texts or part.partial_texts:
                self._restart_table(part, part.row(self.name, finished))
        return texts

    def _search(self, part: Experiment, texts: list[Continuation]) -> Sampling | None:
        """Returns the smallest change that stops the loops and spoils no right answer, if any."""
        cases = self._trial_cases(_stuck(texts))
        self.record.search_prompts = len({prompt for prompt, _ in cases})
        before = part.row(self.name, texts)
        checks = Checks(part, self.present, texts, self.record)
        harmful = set()  # A larger step of such a setting would only do more harm.
        runners_up: list[tuple[int, Sampling, Row]] = []
        for step, setting, sampling in candidates(self.present):
            if setting in self.record.ignored or setting in harmful:
                continue
            if not part.can_measure(sampling):
                self.record.ignored.append(setting)
                continue
            row = self._trial(part, cases, step, sampling, 0, SEARCH_TEXTS - TRIAL_TEXTS)
            if not row or self._makes_up_words(row, before):
                continue
            if len(row.texts) < len(cases) or row.stuck:
                runners_up.append((step, sampling, row))
            elif checks.stay_right(sampling):
                return sampling
            else:
                harmful.add(setting)
        if not runners_up:
            return None
        # No change stopped every loop, perhaps because some prompt asks for repetition. The best
        # one gets the rest of its trial, in which a few loops are allowed.
        step, best, _ = min(runners_up, key=lambda entry: entry[2].stuck or 0)
        allowed = int(LEFT_AFTER_CURE * len(cases))
        row = self._trial(part, cases, step, best, allowed, SEARCH_TEXTS)
        return best if row and row.stuck_texts <= allowed and checks.stay_right(best) else None

    def _makes_up_words(self, row: Row, before: Row) -> bool:
        """Returns whether the texts in `row` have too many words that do not exist.

        Their rate of real words must be far below that of `before`, and that of any human text.
        """
        is_below_human = self.human is None or is_garbled(row, self.human)
        return is_garbled(row, before) and is_below_human and not self.result.is_list

    def _trial_cases(self, stuck: list[Continuation]) -> list[Case]:
        """Returns the (prompt, seed) pairs that looped, and then those prompts with new seeds."""
        cases = [(text.prompt, text.seed or 0) for text in stuck]
        if not self.present.deterministic:
            prompts = itertools.cycle(dict.fromkeys(text.prompt for text in stuck))
            cases += zip(prompts, sample_seeds(self._search_seed(2), TRIAL_TEXTS), strict=False)
        return cases[:TRIAL_TEXTS]

    def _search_seed(self, offset: int) -> int:
        """Returns a seed for the search. The user's own seed is saved for the final measurement."""
        return (self.whole.seed + offset) % MAX_SEED

    def _trial(
        self,
        part: Experiment,
        cases: list[Case],
        step: int,
        sampling: Sampling,
        allowed: int,
        budget: int,
    ) -> Row | None:
        """Generates texts for the (prompt, seed) `cases` with `sampling`, and measures them.

        It stops once more than `allowed` texts have looped, or all trials together have generated
        `budget` texts. A second call with the same settings continues where the first one stopped.
        Returns None if there are no texts.
        """
        name = spec_of(sampling)
        written = self.trial_texts.setdefault(sampling, {})
        while len(_stuck(list(written.values()))) <= allowed:
            spent = sum(map(len, self.trial_texts.values()))
            # Batches start small, because most changes fail on their first text.
            size = min(BATCH, len(written) or 1, budget - spent)
            batch = [case for case in cases if case not in written][:size]
            if not batch:
                break
            written |= zip(batch, part.write(batch, sampling, name), strict=True)
            # The cases that looped are the hardest, so the next change is tried on them first.
            cases.sort(key=lambda case: case not in written or not where_stuck(written[case]))
        if not written:
            return None
        row = part.row(name, list(written.values()))
        earlier = [each for each in self.record.tried if each.name != name]
        self.record.tried = [*earlier, Tried.of(row, distance=step)]
        return row

    def _confirm(
        self, others: Experiment, found: Sampling | None, searched: list[Continuation]
    ) -> Verdict:
        """Tests the `found` settings on prompts that the search did not use, and gives a verdict.

        For comparison, it also measures the present settings, with and without `rewind`.
        """
        # The rarer the loops were in the search's texts, the more samples are needed.
        rate = len(_stuck(searched)) / len(searched)
        wanted = min(CONFIRM_TEXTS, math.ceil(WANTED_STUCK / rate))
        part = dataclasses.replace(others, samples=self._samples(len(others.prompts), wanted))
        self.bar.expect((3 if found else 2) * part.row_size)
        if found:
            self.result.recommendation = Recommendation(
                name=spec_of(found),
                flags=shell_line(flags_of(found)),
                confirmed=False,
                engines=to_paste(found, part.writer),
                search_prompts=self.record.search_prompts,
                tried=self.record.tried,
            )
        before = part.strategy_row(self.name, self.present)
        self._restart_table(part, before)
        is_rare = len(_stuck(searched)) < RARE * (len(searched) + len(before.texts))
        if not before.stuck and is_rare and self.has_enough_prompts:
            self.result.recommendation = None
            return "hardly loops"
        self.record.good_answers = len(before.texts) - before.stuck_texts
        verdict: Verdict = "no cure"
        if found and (recommendation := self.result.recommendation):
            part.check({recommendation.name: found})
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
        row = part.strategy_row(f"{self.name},rewind", self.present.changed(rewind=True))
        cures = _verdict(before, row) == "cured"
        self.record.rewinding = row
        # If both cure the loops, rewinding wins by altering fewer good answers with no more loops.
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
    """Judges whether a change of settings stopped the loops without lowering the accuracy.

    `before` and `after` must have been generated from the same prompts and seeds.
    """
    pairs = list(zip(before.loops, after.loops, strict=True))
    cured = sum(old is not None and new is None for old, new in pairs)
    caused = sum(old is None and new is not None for old, new in pairs)
    if sum(filter(None, after.right)) < sum(filter(None, before.right)):
        return "harmful"
    if sign_test(before.stuck_texts, 0) > SIGNIFICANCE:  # even curing all could be chance
        return "too few prompts"
    if after.stuck_texts > LEFT_AFTER_CURE * before.stuck_texts:
        return "not confirmed"
    return "cured" if sign_test(cured, caused) <= SIGNIFICANCE else "too few prompts"
