"""A comparison's plots. A sweep has one colour and one entry in the legend."""

import itertools
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN
from tokenwheel.comparison.sweeps import Sweep, quality_and_variety, sweeps_of
from tokenwheel.measures.table import BY_KEY
from tokenwheel.views.comparison.columns import row_title
from tokenwheel.views.figures import COLOURS, MARKERS, as_image, legend_label, new_axes

LABELLED_POINTS = 6  # of a sweep; with more, only its ends have their value


def _styled(comparison: Comparison) -> Iterator[tuple[Sweep, dict[str, Any]]]:
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    chosen = comparison.recommendation and comparison.row(comparison.recommendation.name)
    sweeps = sweeps_of([row for row in comparison.rows if row is not chosen])
    for sweep in [*sweeps, *(sweeps_of([chosen]) if chosen else ())]:
        colour, marker = ("black", "*") if sweep.name == HUMAN else next(styles)
        name = row_title(sweep.rows[0], comparison)
        if sweep.values:
            key, _, rest = sweep.name.partition(" ")
            name = f"{key} {sweep.values[0]:g} to {sweep.values[-1]:g} {rest}".strip()
        size = 12 if marker == "*" else 5
        yield sweep, {"color": colour, "marker": marker, "label": legend_label(name), "ms": size}


def _scatter(axes: Axes, comparison: Comparison, across: str, up: str) -> None:
    """Each row as a point with its intervals, and a line through each sweep."""
    for sweep, style in _styled(comparison):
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
            at_an_end = place in (0, len(sweep.rows) - 1)
            if sweep.values and (at_an_end or len(sweep.rows) <= LABELLED_POINTS):
                label = f"{sweep.values[place]:g}"
                axes.annotate(
                    label,
                    (x, y),
                    (3, 4),
                    textcoords="offset points",
                    fontsize=7,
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
    for sweep, style in _styled(comparison):
        rows = [row for row in sweep.rows if row.rep_by_position]
        for place, row in enumerate(rows):
            fading = {"alpha": 1 - 0.7 * place / len(rows), "ms": 0.7 * style["ms"]}
            once: dict[str, Any] = {"label": None} if place else {}
            axes.plot(
                *zip(*row.rep_by_position, strict=True), clip_on=False, **style | fading | once
            )
    axes.set_xlim(left=0)
    axes.set_ylim(0, min(1, max(0.01, axes.get_ylim()[1])))
    return as_image(axes)
