"""Finds sweeps, which are series of results that differ in only one sampling setting.

It then compares the quality of their texts at points where the texts are equally diverse.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tokenwheel.comparison.likeness import NOTICEABLE
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import Row
from tokenwheel.comparison.strategies import SETTING

PLAIN_SWEEP = "temperature"
Verdict = Literal["better", "worse", "no difference", "no overlap"]


@dataclass(frozen=True)
class Sweep:
    """A series of result rows that differ only in the value of one sampling setting.

    `values` holds that setting's value for each row, in rising order. A row that belongs to no
    series is a Sweep by itself, with no `values`.
    """

    name: str
    rows: list[Row]
    values: list[float]


def sweeps_of(rows: Sequence[Row]) -> list[Sweep]:
    """Groups the rows into sweeps, which are series in which only one setting varies.

    A row that fits several sweeps goes to the largest. The settings are parsed from the rows'
    names, so this also works for strategies that were given one by one, and for saved results.
    """
    candidates: defaultdict[str, list[tuple[float, Row]]] = defaultdict(list)
    for row in rows:
        settings = [part.strip() for part in SETTING.findall(row.name)] if row.seeds else []
        for swept in settings:
            key, _, value = swept.partition("=")
            others = sorted(set(settings) - {swept})
            try:
                number = float(value)
            except ValueError:
                continue
            candidates[f"{key} with {','.join(others)}" if others else key].append((number, row))
    sweeps = []
    left = {row.name for row in rows}
    by_size = sorted(candidates.items(), key=lambda pair: -len(pair[1]))
    for name, points in by_size:
        points = sorted((point for point in points if point[1].name in left), key=lambda p: p[0])
        if len(points) > 1:
            sweeps.append(Sweep(name, [row for _, row in points], [value for value, _ in points]))
            left -= {row.name for _, row in points}
    sweeps += [Sweep(row.name, [row], []) for row in rows if row.name in left]
    places = {row.name: place for place, row in enumerate(rows)}
    return sorted(sweeps, key=lambda sweep: places[sweep.rows[0].name])


def quality_and_variety(comparison: Comparison) -> tuple[str, str] | None:
    """Chooses one measure of quality and one of diversity, and returns their names.

    Each must be known for at least two strategies. Returns None if there is no such pair.
    """

    def first_known(keys: Sequence[str]) -> str | None:
        strategies = [row for row in comparison.rows if row.seeds]
        known = (key for key in keys if sum(key in row.intervals for row in strategies) > 1)
        return next(known, None)

    quality = first_known(["accuracy"] if comparison.is_list else ["accuracy", "real_words"])
    short_answers = ["distinct_samples"] if quality == "accuracy" and comparison.samples > 1 else []
    variety = first_known([*short_answers, "distinct_2", "entropy"])
    return (quality, variety) if quality and variety else None


def against_temperature(comparison: Comparison) -> dict[str, Verdict]:
    """Judges for each swept setting whether it gives better text than varying the temperature.

    Quality is compared at equal diversity. The result is empty if the temperature was not swept.
    """
    keys = quality_and_variety(comparison)
    sweeps = [sweep for sweep in sweeps_of(comparison.rows) if sweep.values]
    plain = next((sweep for sweep in sweeps if sweep.name == PLAIN_SWEEP), None)
    if not keys or not plain:
        return {}
    return {sweep.name: _verdict(sweep, plain, *keys) for sweep in sweeps if sweep is not plain}


def _verdict(sweep: Sweep, plain: Sweep, quality: str, variety: str) -> Verdict:
    """Judges whether `sweep` gives better text than the temperature sweep `plain`.

    The quality of `plain` is interpolated to the variety of each row in `sweep`. A difference
    counts only if its mean exceeds both the mean 95% margin of error and 2 percentage points.
    """
    reference = sorted(_points(plain, quality, variety))
    if len(reference) < 2:
        return "no overlap"
    xs, ys, y_margins, _ = np.array(reference).T
    gaps = []
    margins = []
    for x, y, y_margin, x_margin in _points(sweep, quality, variety):
        if xs[0] <= x <= xs[-1]:
            gaps.append(y - np.interp(x, xs, ys))
            # An error in variety becomes an error in quality, through the reference's slope.
            moved = np.ptp(np.interp([x - x_margin, x + x_margin], xs, ys)) / 2
            margins.append(math.hypot(y_margin, np.interp(x, xs, y_margins), moved))
    if not gaps:
        return "no overlap"
    if abs(np.mean(gaps)) <= max(float(np.mean(margins)), NOTICEABLE["real_words"]):
        return "no difference"
    return "better" if np.mean(gaps) > 0 else "worse"


def _points(sweep: Sweep, quality: str, variety: str) -> list[tuple[float, float, float, float]]:
    """Returns (variety, quality, margin of error in quality, margin in variety) for each row."""

    def margin(row: Row, key: str) -> float:
        low, high = row.intervals[key]
        return (high - low) / 2

    return [
        (getattr(row, variety), getattr(row, quality), margin(row, quality), margin(row, variety))
        for row in sweep.rows
        if quality in row.intervals and variety in row.intervals
    ]
