"""Searches for the settings whose text is most like people's, or most often right."""

import dataclasses
from collections.abc import Mapping

from tokenwheel.comparison import likeness
from tokenwheel.comparison.backends.engines import to_paste
from tokenwheel.comparison.backends.writer import ServerDefaults
from tokenwheel.comparison.experiment import Experiment, Outside, compare
from tokenwheel.comparison.result import Comparison, Recommendation, Tried
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import flags_of, shell_line, spec_of
from tokenwheel.errors import InputError, spelled

MIN_PROMPTS = 4
PLAIN = "temperature=1"
RUNNERS_UP = 2  # of the search, which the winner meets again on the other half
# Along each line perplexity rises, so halving the line finds where it meets the human one.
LINES: list[list[dict[str, float]]] = [
    [{"temperature": round(0.3 + step / 40, 3)} for step in range(39)],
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


def recommend(
    experiment: Experiment, strategies: Mapping[str, Sampling], outside: Outside
) -> Comparison:
    """Searches on half of the prompts, and compares on the other half.

    After Ctrl-C or a failure, the error's `saved` has the rows of the search.
    """
    prompts = [prompt for prompt in experiment.prompts if prompt.human_text]
    by_accuracy = len(prompts) < MIN_PROMPTS
    if by_accuracy:
        prompts = [prompt for prompt in experiment.prompts if prompt.answers]
    if len(prompts) < MIN_PROMPTS:
        raise InputError(
            f"{spelled('recommend', True)} needs {MIN_PROMPTS} or more prompts with a human "
            f"continuation or an answer. Give {spelled('prompts')} records with `prompt`, and "
            "`continuation` or `answer`."
        )
    experiment.check(strategies)
    whole = dataclasses.replace(experiment, prompts=prompts, task="Choosing a setting")
    searched, others = whole.halves()
    search = _Search(searched, by_accuracy)
    with experiment.keeping(search.result):
        ranked = search.run(strategies)
        if not ranked:
            lack = "got any answer right" if by_accuracy else "stayed out of loops"
            experiment.notices.append(f"No setting {lack} in the search, so none is recommended.")
            return compare([experiment], strategies, outside)
        best = ranked[0]
        name = next((name for name, each in strategies.items() if each == best), spec_of(best))
        search.result.unfinished = [f"the confirmation of {name}, which the search chose"]
        rows = {name: best, **strategies}
        if by_accuracy:
            rows.setdefault(PLAIN, Sampling())  # to show what it costs in variety
        runners_up = [each for each in ranked[1 : 1 + RUNNERS_UP] if each not in rows.values()]
        others.rows_done = search.experiment.rows_done
        others.rows_planned = others.rows_done + len(runners_up) + len(rows) + (not by_accuracy)
        rivals = [others.strategy_row(spec_of(each), each) for each in runners_up]
        result = compare([others], rows, outside)
    rivals += [row for row in result.rows if row.seeds and row.name != name]
    chosen = result.row(name)
    human = None if by_accuracy else result.row(HUMAN)
    assert chosen is not None
    better = _clearly_nearer(chosen, rivals, human) if human else _more_accurate(chosen, rivals)
    result.recommendation = Recommendation(
        name=name,
        flags=shell_line(flags_of(best)),
        confirmed=better is None,
        beaten_by=better.name if better else None,
        by_accuracy=by_accuracy,
        differs=likeness.differing(chosen, human) if human else [],
        engines=to_paste(best, experiment.writer),
        search_prompts=len(searched.prompts),
        tried=search.tried(),
    )
    return result


def _clearly_nearer(chosen: Row, rivals: list[Row], human: Row) -> Row | None:
    """Returns the best of the rivals that are clearly nearer to the human row than the choice."""
    nearer = (row for row in rivals if likeness.is_clearly_nearer(row, chosen, human))
    return min(nearer, key=lambda row: likeness.distance(row, human), default=None)


def _more_accurate(chosen: Row, rivals: list[Row]) -> Row | None:
    """Returns a rival whose interval of accuracy lies wholly above the choice's."""
    high = chosen.intervals["accuracy"][1]
    return next((row for row in rivals if row.intervals["accuracy"][0] > high), None)


class _Search:
    def __init__(self, experiment: Experiment, by_accuracy: bool) -> None:
        samples = experiment.samples if by_accuracy else 1
        self.experiment = dataclasses.replace(experiment, samples=samples)
        self.by_accuracy = by_accuracy
        self.human: Row | None = None
        self.rows: dict[Sampling, Row] = {}
        self.result = self.experiment.empty_result()
        self.result.unfinished = ["the search for a setting to recommend"]

    def run(self, strategies: Mapping[str, Sampling]) -> list[Sampling]:
        """Ranks those of our candidates and of the table's strategies that are fit for use."""
        confirming = RUNNERS_UP + len(strategies) + 2  # with the winner, and one to set it against
        if self.by_accuracy:
            self.experiment.rows_planned = len(FOR_ANSWERS) + len(strategies) + confirming
            for sampling in self._usable(FOR_ANSWERS):
                self._row(sampling)
        else:
            halvings = sum(len(line).bit_length() for line in LINES)
            self.experiment.rows_planned = 1 + halvings + len(strategies) + confirming
            self.human = self.experiment.human_row()
            self.result.rows.append(self.human)
            for line in LINES:
                self._bisect(self._usable(line), self.human)
        for sampling in strategies.values():
            if not isinstance(sampling, ServerDefaults) and self.experiment.can_measure(sampling):
                self._row(sampling)
        fit = [sampling for sampling, row in self.rows.items() if self._is_fit(row)]
        return sorted(fit, key=lambda sampling: self._rank(self.rows[sampling]))

    def tried(self) -> list[Tried]:
        rows = sorted(self.rows.values(), key=self._distance)
        return [Tried.of(row, self._distance(row)) for row in rows]

    def _distance(self, row: Row) -> float:
        return likeness.distance(row, self.human) if self.human else 1 - (row.accuracy or 0)

    def _rank(self, row: Row) -> tuple[bool, float]:
        """A setting that makes up many words wins only if all of them do, as in a weak model."""
        return likeness.is_garbled(row, self.human), self._distance(row)

    def _is_fit(self, row: Row) -> bool:
        return (row.stuck or 0) < likeness.MOSTLY_STUCK if self.human else bool(row.accuracy)

    def _usable(self, candidates: list[dict[str, float]]) -> list[Sampling]:
        samplings = (Sampling.of(False, values) for values in candidates)
        return list(filter(self.experiment.can_measure, samplings))

    def _bisect(self, line: list[Sampling], human: Row) -> None:
        while line:
            middle = len(line) // 2
            too_tame = likeness.is_too_tame(self._row(line[middle]), human)
            line = line[middle + 1 :] if too_tame else line[:middle]

    def _row(self, sampling: Sampling) -> Row:
        if sampling not in self.rows:
            self.rows[sampling] = self.experiment.strategy_row(spec_of(sampling), sampling)
            self.result.rows.append(self.rows[sampling])
        return self.rows[sampling]
