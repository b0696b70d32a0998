"""A comparison's plots."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.comparison.sweeps import Sweep, quality_and_variety, sweeps_of
from tokenwheel.measures.table import BY_KEY
from tokenwheel.views.comparison.columns import row_title
from tokenwheel.views.figures import COLOURS, MARKERS, as_image, legend_label, new_axes

LABELLED_POINTS = 8  # of a sweep; with more, only some have their value
SWEPT_LINES = 9  # with more values in its sweeps, a plot of lines shows only some
DASHES = "-", "--", ":", "-."
Style = dict[str, Any]


def _styles() -> Iterator[Style]:
    """Colours and markers have different counts, so no pair comes twice for a long time."""
    for colour, marker in zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS)):
        yield {"color": colour, "marker": marker, "ms": 5}


def _style_of(row: Row, comparison: Comparison, styles: Iterator[Style]) -> Style:
    """The star is the recommended row's alone, as in the tables."""
    title = row_title(row, comparison)
    label = {"label": legend_label(title.removeprefix("★ "))}
    if row.name == HUMAN:
        return {"color": "black", "marker": "o", "ms": 9, "mfc": "none", "mew": 1.8} | label
    if title.startswith("★ "):
        return {"color": "black", "marker": "*", "ms": 12} | label
    return next(styles) | label


def _sweeps(comparison: Comparison) -> list[Sweep]:
    """The recommended row stands alone, and is drawn last."""
    chosen = comparison.recommendation and comparison.row(comparison.recommendation.name)
    sweeps = sweeps_of([row for row in comparison.rows if row is not chosen])
    return sweeps + sweeps_of([chosen] if chosen else [])


def _places(count: int, most: int) -> list[int]:
    """Up to `most` of `count` places, evenly, with both ends."""
    return sorted({round(place) for place in np.linspace(0, count - 1, most)})


def _scatter(axes: Axes, comparison: Comparison, across: str, up: str) -> None:
    """Each row as a point with its intervals, and a line through each sweep."""
    styles = _styles()
    for sweep in _sweeps(comparison):
        style = _style_of(sweep.rows[0], comparison, styles)
        if sweep.values:
            key, _, rest = sweep.name.partition(" ")
            span = f"{sweep.values[0]:g} to {sweep.values[-1]:g}"
            style["label"] = legend_label(f"{key} {span} {rest}".strip())
        points = []
        for place, row in enumerate(sweep.rows):
            x = getattr(row, across)
            y = getattr(row, up)
            if x is None or y is None:
                continue
            points.append((x, y))
            thin = {"color": style["color"], "lw": 1, "alpha": 0.45}
            if ends := row.intervals.get(across):
                axes.plot(ends, [y, y], **thin)
            if ends := row.intervals.get(up):
                axes.plot([x, x], ends, **thin)
            if sweep.values and place in _places(len(sweep.rows), LABELLED_POINTS):
                label = f"{sweep.values[place]:g}"
                axes.annotate(
                    label,
                    (x, y),
                    (4, 5) if place % 2 else (4, -11),  # neighbours on opposite sides
                    textcoords="offset points",
                    fontsize=9,
                    color=style["color"],
                )
        if points:
            line = "-" if sweep.values else ""
            axes.plot(*zip(*points, strict=True), ls=line, lw=1.2, clip_on=False, **style)
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, 0), min(high, 1))


def repetition_against_perplexity(comparison: Comparison) -> str | None:
    if not any(row.perplexity and row.rep_4 is not None for row in comparison.rows):
        return None
    axes = new_axes("perplexity (log scale)", "repeated 4-grams (rep_4)")
    _scatter(axes, comparison, "perplexity", "rep_4")
    axes.set_ylim(bottom=0)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return as_image(axes)


def quality_against_variety(comparison: Comparison) -> str | None:
    if not (keys := quality_and_variety(comparison)):
        return None
    quality, variety = (BY_KEY[key] for key in keys)
    axes = new_axes(f"variety ({variety.title})", f"quality ({quality.title})")
    _scatter(axes, comparison, variety.key, quality.key)
    low, high = axes.get_xlim()
    axes.set_xlim(max(low, 0), min(high, 1) if variety.is_share else high)
    if variety.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return as_image(axes)


def repetition_against_position(comparison: Comparison) -> str | None:
    if not any(row.rep_by_position for row in comparison.rows):
        return None
    axes = new_axes(f"position in the continuation ({comparison.unit}s)", "repeated 4-grams")
    styles = _styles()
    dashes = itertools.cycle(DASHES)
    sweeps = _sweeps(comparison)
    swept = sum(bool(sweep.values) for sweep in sweeps)
    most = max(2, SWEPT_LINES // max(1, swept))
    for sweep in sweeps:
        for row in (sweep.rows[place] for place in _places(len(sweep.rows), most)):
            if row.rep_by_position:
                style = _style_of(row, comparison, styles)
                style["ms"] *= 0.7
                points = zip(*row.rep_by_position, strict=True)
                axes.plot(*points, ls=next(dashes), clip_on=False, **style)
    axes.set_xlim(left=0)
    axes.set_ylim(0, min(1, max(0.01, axes.get_ylim()[1])))
    return as_image(axes)
