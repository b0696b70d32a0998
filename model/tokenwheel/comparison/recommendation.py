"""`compare --recommend`: finds the settings whose text is most like human text, or most accurate.

The search uses half of the prompts. On the other half, its winner is then measured beside the
user's strategies and the search's runners-up. The winner counts as confirmed unless one of those
does clearly better.
"""

import dataclasses
from collections.abc import Mapping

from tokenwheel.comparison import likeness
from tokenwheel.comparison.backends.engines import to_paste
from tokenwheel.comparison.backends.writer import ServerDefaults
from tokenwheel.comparison.experiment import Experiment, Outside, ProgressBar, compare
from tokenwheel.comparison.result import Comparison, Recommendation, Tried
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.rules.specs import flags_of, shell_line, spec_of
from tokenwheel.errors import InputError, spelled

MIN_PROMPTS = 4
PLAIN = "temperature=1"
RUNNERS_UP = 2
# The candidates when there is human text. Each series is in order of rising perplexity, so a
# binary search finds where it crosses the perplexity of the human text.
SERIES: list[list[dict[str, float]]] = [
    [{"temperature": round(0.3 + step / 40, 3)} for step in range(39)],
    [{"temperature": round(0.05 * step, 2), "top_p": 0.95} for step in range(14, 29)],
    [{"top_p": value} for value in (0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98)],
    [{"top_k": value} for value in (10, 20, 40, 80, 160, 320, 640)],
    [{"min_p": value} for value in (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)],
]
# The candidates when there are only answers. The earliest wins a tie, since greedy decoding is the
# cheapest and the easiest to reproduce.
FOR_ANSWERS: list[dict[str, float]] = [
    *({"temperature": value} for value in (0, 0.3, 0.5, 0.7, 1)),
    {"top_p": 0.9},
    {"min_p": 0.1},
]


def recommend(
    experiment: Experiment, strategies: Mapping[str, Sampling], outside: Outside
) -> Comparison:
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
    bar = ProgressBar(experiment.bar.progress, "Choosing a setting")
    searched, others = dataclasses.replace(experiment, prompts=prompts, bar=bar).halves()
    search = _Search(searched, by_accuracy)
    final_rows = RUNNERS_UP + len(strategies) + 2  # with the winner, and the human or plain row
    bar.expect(search.most_texts(strategies) + final_rows * others.row_size)
    with experiment.filling(search.result):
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
        bar.expect((len(runners_up) + len(rows) + (not by_accuracy)) * others.row_size)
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
    nearer = (row for row in rivals if likeness.is_clearly_nearer(row, chosen, human))
    return min(nearer, key=lambda row: likeness.distance(row, human), default=None)


def _more_accurate(chosen: Row, rivals: list[Row]) -> Row | None:
    high = chosen.intervals["accuracy"][1]
    return next((row for row in rivals if row.intervals["accuracy"][0] > high), None)


class _Search:
    """Measures candidate settings, and ranks them by accuracy or by distance from human text."""

    def __init__(self, experiment: Experiment, by_accuracy: bool) -> None:
        samples = experiment.samples if by_accuracy else 1
        self.experiment = dataclasses.replace(experiment, samples=samples)
        self.by_accuracy = by_accuracy
        self.human: Row | None = None
        self.rows: dict[Sampling, Row] = {}
        self.result = self.experiment.empty_result()
        self.result.unfinished = ["the search for a setting to recommend"]

    def most_texts(self, strategies: Mapping[str, Sampling]) -> int:
        bisections = sum(len(series).bit_length() for series in SERIES)
        own_rows = len(FOR_ANSWERS) if self.by_accuracy else 1 + bisections
        return (own_rows + len(strategies)) * self.experiment.row_size

    def run(self, strategies: Mapping[str, Sampling]) -> list[Sampling]:
        """Measures the built-in candidates and `strategies`. Returns the good ones, best first."""
        if self.by_accuracy:
            for sampling in self._measurable(FOR_ANSWERS):
                self._row(sampling)
        else:
            self.human = self.experiment.human_row()
            self.result.rows.append(self.human)
            for series in SERIES:
                self._bisect(self._measurable(series), self.human)
        for sampling in strategies.values():
            if not isinstance(sampling, ServerDefaults) and self.experiment.can_measure(sampling):
                self._row(sampling)
        good = [sampling for sampling, row in self.rows.items() if self._is_acceptable(row)]
        return sorted(good, key=lambda sampling: self._rank(self.rows[sampling]))

    def tried(self) -> list[Tried]:
        rows = sorted(self.rows.values(), key=self._distance)
        return [Tried.of(row, self._distance(row)) for row in rows]

    def _distance(self, row: Row) -> float:
        return likeness.distance(row, self.human) if self.human else 1 - (row.accuracy or 0)

    def _rank(self, row: Row) -> tuple[bool, float]:
        """Returns a sort key that puts the best rows first, and rows with made-up words last.

        The latter are not dropped, because a weak model makes up words with every setting.
        """
        return likeness.is_garbled(row, self.human), self._distance(row)

    def _is_acceptable(self, row: Row) -> bool:
        return (row.stuck or 0) < likeness.MOSTLY_STUCK if self.human else bool(row.accuracy)

    def _measurable(self, candidates: list[dict[str, float]]) -> list[Sampling]:
        samplings = (Sampling.of(False, values) for values in candidates)
        return list(filter(self.experiment.can_measure, samplings))

    def _bisect(self, series: list[Sampling], human: Row) -> None:
        while series:
            middle = len(series) // 2
            go_up = likeness.needs_more_randomness(self._row(series[middle]), human)
            series = series[middle + 1 :] if go_up else series[:middle]

    def _row(self, sampling: Sampling) -> Row:
        if sampling not in self.rows:
            self.rows[sampling] = self.experiment.strategy_row(spec_of(sampling), sampling)
            self.result.rows.append(self.rows[sampling])
        return self.rows[sampling]
