"""Searches for the settings whose text is most like people's, or most often right."""

import dataclasses
import math
from collections.abc import Mapping

from tokenwheel.comparison.backends.engines import CannotSendError, to_paste
from tokenwheel.comparison.experiment import Experiment, Outside, caveats_of, compare
from tokenwheel.comparison.result import Comparison, Recommendation, Tried
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import flags_of, shell_line, spec_of
from tokenwheel.errors import InputError
from tokenwheel.measures.intervals import overlap

MIN_PROMPTS = 4
# Gaps that count the same: 2 points of rep_4, and a perplexity that is a tenth off.
REP_GAP, LOG_PERPLEXITY_GAP = 0.02, 0.1
LIKENESS = "rep_4", "perplexity"
PLAIN = "temperature=1"
# Along each line perplexity rises, so halving the line finds where it meets the human one.
LINES: list[list[dict[str, float]]] = [
    [{"temperature": round(0.5 + step / 40, 3)} for step in range(31)],
    [{"temperature": round(0.05 * step, 2), "top_p": 0.95} for step in range(14, 29)],
    [{"top_p": value} for value in (0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98)],
    [{"top_k": value} for value in (10, 20, 40, 80, 160, 320, 640)],
    [{"min_p": value} for value in (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)],
]
# For accuracy. Of equals the first wins: it is the cheapest, and the easiest to repeat.
FOR_ANSWERS: list[dict[str, float]] = [
    *({"temperature": value} for value in (0, 0.3, 0.5, 0.7, 1)),
    {"top_p": 0.9},
    {"min_p": 0.1},
]


def distance(row: Row, human: Row) -> float:
    """From the human row, over those of rep_4 and perplexity that it has."""
    gaps = []
    if human.rep_4 is not None:
        gaps.append((1 if row.rep_4 is None else row.rep_4 - human.rep_4) / REP_GAP)
    if human.perplexity is not None:
        gaps.append(math.log((row.perplexity or 1) / human.perplexity) / LOG_PERPLEXITY_GAP)
    return math.hypot(*gaps)


def differing(row: Row, human: Row) -> list[str]:
    """Those of rep_4 and perplexity whose interval misses the human row's."""
    known = [key for key in LIKENESS if key in human.intervals]
    return [key for key in known if not overlap(human.intervals[key], row.intervals.get(key))]


def recommend(
    experiment: Experiment, strategies: Mapping[str, Sampling], outside: Outside
) -> Comparison:
    prompts = [prompt for prompt in experiment.prompts if prompt.human_text]
    by_accuracy = len(prompts) < MIN_PROMPTS
    if by_accuracy:
        prompts = [prompt for prompt in experiment.prompts if prompt.answers]
    if len(prompts) < MIN_PROMPTS:
        raise InputError(
            f"--recommend needs {MIN_PROMPTS} or more prompts with a human continuation or an "
            "answer. Give --prompts records with `prompt`, and `continuation` or `answer`."
        )
    caveats_of(experiment.writer, strategies)
    prompts.sort(key=lambda prompt: prompt.group or "")  # so that each half has every group
    search = _Search(
        dataclasses.replace(experiment, prompts=prompts[::2], task="Searching"), by_accuracy
    )
    best = search.run(strategies)
    if by_accuracy and not search.tried[best].accuracy:
        experiment.notices.append("No setting got any answer right, so none is recommended.")
        return compare(experiment, strategies, outside)
    name = next((name for name, each in strategies.items() if each == best), spec_of(best))
    rows = {name: best, **strategies}
    if by_accuracy:
        rows.setdefault(PLAIN, Sampling())  # to show what it costs in variety
    result = compare(dataclasses.replace(experiment, prompts=prompts[1::2]), rows, outside)
    differs = _doubts(result, name, by_accuracy)
    result.recommendation = Recommendation(
        name=name,
        flags=shell_line(flags_of(best)),
        confirmed=not differs,
        by_accuracy=by_accuracy,
        differs=differs,
        engines=to_paste(best),
        search_prompts=len(prompts[::2]),
        tried=sorted(search.tried.values(), key=lambda each: each.distance),
    )
    return result


def _doubts(result: Comparison, name: str, by_accuracy: bool) -> list[str]:
    chosen = result.row(name)
    human = result.row(HUMAN)
    assert chosen is not None
    if human and not by_accuracy:
        return differing(chosen, human)
    high = chosen.intervals["accuracy"][1]
    strategies = [row for row in result.rows if row.seeds]
    return ["accuracy"] if any(row.intervals["accuracy"][0] > high for row in strategies) else []


class _Search:
    def __init__(self, experiment: Experiment, by_accuracy: bool) -> None:
        self.experiment = experiment if by_accuracy else dataclasses.replace(experiment, samples=1)
        self.by_accuracy = by_accuracy
        self.human: Row | None = None
        self.tried: dict[Sampling, Tried] = {}

    def run(self, strategies: Mapping[str, Sampling]) -> Sampling:
        """The best of our candidates and the table's own strategies."""
        if self.by_accuracy:
            self.experiment.rows_planned = len(FOR_ANSWERS) + len(strategies)
            for sampling in self._usable(FOR_ANSWERS):
                self._try(sampling)
        else:
            halvings = sum(len(line).bit_length() for line in LINES)
            self.experiment.rows_planned = 1 + halvings + len(strategies)
            self.human = self.experiment.human_row()
            for line in LINES:
                self._halve(self._usable(line), self.human)
        for sampling in strategies.values():
            self._try(sampling)
        return min(self.tried, key=lambda sampling: self.tried[sampling].distance)

    def _usable(self, candidates: list[dict[str, float]]) -> list[Sampling]:
        usable = []
        for sampling in (Sampling.of(False, values) for values in candidates):
            try:
                self.experiment.writer.check(sampling)
            except CannotSendError:
                continue
            usable.append(sampling)
        return usable

    def _halve(self, line: list[Sampling], human: Row) -> None:
        while line:
            middle = len(line) // 2
            tried = self._try(line[middle])
            if tried.perplexity and human.perplexity:
                too_tame = tried.perplexity < human.perplexity
            else:
                too_tame = (tried.rep_4 or 0) > (human.rep_4 or 0)
            line = line[middle + 1 :] if too_tame else line[:middle]

    def _try(self, sampling: Sampling) -> Tried:
        if sampling not in self.tried:
            row = self.experiment.strategy_row(spec_of(sampling), sampling)
            self.tried[sampling] = Tried(
                name=row.name,
                rep_4=row.rep_4,
                perplexity=row.perplexity,
                accuracy=row.accuracy,
                distance=distance(row, self.human) if self.human else 1 - (row.accuracy or 0),
            )
        return self.tried[sampling]
