"""Draws the plots in a comparison's report."""

import itertools
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter
from matplotlib.transforms import Affine2D

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.comparison.sweeps import Sweep, quality_and_variety, sweeps_of
from tokenwheel.measures.table import MEASURES, Measure
from tokenwheel.views.comparison.columns import main_measure, names, plain
from tokenwheel.views.escaping import one_line
from tokenwheel.views.html.figures import COLOURS, MARKERS, as_image, legend_label, new_axes

LABELLED_POINTS = 8  # the most points of one sweep that are labelled with their value
MOST_LINES = 14  # with more rows than this, a line plot shows only some rows of each sweep
DASHES = "-", "--", ":", "-."
BARS_INCHES = 2.7
AXIS_CHARACTERS = 36
TICK_CHARACTERS = 24
LABEL_OFFSETS = (0, 13), (19, 5), (-19, 5), (0, 26), (-22, 18), (0, 39), (0, 52)  # in points
LABEL_ROOM = 17, 10  # the space that a label needs around its centre, in points
MOST_BARS = 12  # strategies; a longer sweep is clearer as a curve
BARS_HEIGHT = 0.8  # the total for all the models' bars of one strategy
Label = tuple[float, float, str, str]  # x, y, text and colour
Style = dict[str, Any]


@dataclass(frozen=True)
class Plot:
    title: str
    image: str
    caption: str


def plots_of(comparison: Comparison) -> list[Plot]:
    """Returns a comparison's plots, starting with the bar chart. Plots with no data are omitted."""
    measure = plain(main_measure(comparison), comparison)
    caption = "Thin lines are 95% intervals."
    drawn = [(measure.title.capitalize(), bars(comparison, measure), caption)]
    # A cure has only rows for before and after, so the scatter plots would show little.
    others = OTHER_PLOTS[-1:] if comparison.cure else OTHER_PLOTS
    for part in comparison.for_each_model():
        of_model = f" ({part.model})" if len(comparison.models) > 1 else ""
        drawn += [(title + of_model, draw(part), caption) for title, draw, caption in others]
    return [Plot(title, image, caption) for title, image, caption in drawn if image]


def bars(comparison: Comparison, measure: Measure) -> str | None:
    rows = [row for row in comparison.rows if getattr(row, measure.key) is not None]
    strategies = {row.name: names(row, comparison)[0] for row in rows}
    if not 0 < len(strategies) <= MOST_BARS:
        return None
    axes = new_axes(textwrap.fill(measure.meaning, AXIS_CHARACTERS), "", percent=False)
    parts = comparison.for_each_model()
    height = BARS_HEIGHT / len(parts)
    for number, (part, colour) in enumerate(zip(parts, itertools.cycle(COLOURS))):
        own = [row for row in part.rows if getattr(row, measure.key) is not None]
        shift = height * (number - (len(parts) - 1) / 2)
        places = [list(strategies).index(row.name) + shift for row in own]
        values = [getattr(row, measure.key) for row in own]
        axes.barh(places, values, height, color=colour, label=legend_label(part.model or ""))
        for place, row in zip(places, own, strict=True):
            if ends := row.intervals.get(measure.key):
                axes.plot(ends, [place, place], color="black", lw=0.8)
    titles = [textwrap.fill(one_line(name), TICK_CHARACTERS) for name in strategies.values()]
    axes.set_yticks(range(len(titles)), titles, parse_math=False)
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    axes.set_xlim(0, min(1, axes.get_xlim()[1]))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return as_image(axes, legend=len(parts) > 1, height=BARS_INCHES)


def _styles() -> Iterator[Style]:
    """Yields a different combination of colour and marker for each series in a plot."""
    for colour, marker in zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS)):
        yield {"color": colour, "marker": marker, "ms": 5}


def _style_of(row: Row, comparison: Comparison, styles: Iterator[Style]) -> Style:
    """Returns the marker style and legend label with which to plot a row of the comparison.

    Human-written text is drawn as a ring, and the recommended strategy as a star.
    """
    title = names(row, comparison)[0]
    named = {"label": legend_label(title.removeprefix("★ "))}
    if row.name == HUMAN:
        return {"color": "black", "marker": "o", "ms": 9, "mfc": "none", "mew": 1.8} | named
    if title.startswith("★ "):
        # It is hollow, and lies under the other points, since its rivals are often close to it.
        return {"color": "black", "marker": "*", "ms": 20, "mfc": "none", "zorder": 1.9} | named
    return next(styles) | named


def _sweeps(comparison: Comparison) -> list[Sweep]:
    """Groups the rows into series to plot. The rows of a series differ in only one setting.

    The recommended row forms a series by itself, which comes last.
    """
    chosen = comparison.recommendation and comparison.row(comparison.recommendation.name)
    sweeps = sweeps_of([row for row in comparison.rows if row is not chosen])
    return sweeps + sweeps_of([chosen] if chosen else [])


def _spaced_indices(count: int, most: int) -> list[int]:
    return sorted({round(place) for place in np.linspace(0, count - 1, min(count, most))})


def _scatter(axes: Axes, comparison: Comparison, across: str, up: str) -> list[Label]:
    """Draws a scatter plot, with the measure `across` on the x axis and `up` on the y axis.

    Returns labels for the caller to draw, which give the value of the varied setting at a point.
    """
    labels = []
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
            if sweep.values and place in _spaced_indices(len(sweep.rows), LABELLED_POINTS):
                labels.append((x, y, f"{sweep.values[place]:g}", style["color"]))
        if points:
            line = "-" if sweep.values else ""
            axes.plot(*zip(*points, strict=True), ls=line, lw=1.2, clip_on=False, **style)
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, 0), min(high, 1))
    return labels


def _write_labels(axes: Axes, labels: list[Label]) -> None:
    """Draws each label in a free spot near the point that it names, and joins the two by a line."""
    to_points = axes.transData + Affine2D().scale(72 / axes.figure.dpi)
    taken = [to_points.transform((x, y)) for x, y, _, _ in labels]
    top = to_points.transform((labels[0][0], axes.get_ylim()[1]))[1] if labels else 0
    for x, y, text, colour in labels:
        point = to_points.transform((x, y))
        offsets = [each for each in LABEL_OFFSETS if point[1] + each[1] < top] or [(0, -12)]
        free = (
            offset
            for offset in offsets
            if all((abs(point + offset - other) > LABEL_ROOM).any() for other in taken)
        )
        offset = next(free, offsets[-1])
        taken.append(point + offset)
        line = {"arrowstyle": "-", "color": colour, "lw": 0.5, "shrinkA": 0}
        axes.annotate(
            text,
            (x, y),
            offset,
            textcoords="offset points",
            arrowprops=line,
            color=colour,
            fontsize=9,
            ha="center",
            va="center",
        )


def repetition_against_perplexity(comparison: Comparison) -> str | None:
    if not any(row.perplexity and row.rep_4 is not None for row in comparison.rows):
        return None
    axes = new_axes("perplexity (log scale)", "repeated phrases (rep_4)")
    labels = _scatter(axes, comparison, "perplexity", "rep_4")
    axes.set_ylim(bottom=0)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    _write_labels(axes, labels)
    return as_image(axes)


def quality_against_variety(comparison: Comparison) -> str | None:
    if not (keys := quality_and_variety(comparison)):
        return None
    quality, variety = (MEASURES[key] for key in keys)
    axes = new_axes(f"variety ({variety.title})", f"quality ({quality.title})")
    labels = _scatter(axes, comparison, variety.key, quality.key)
    low, high = axes.get_xlim()
    axes.set_xlim(max(low, 0), high)
    if variety.style.endswith("%"):
        axes.set_xlim(right=min(high, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    _write_labels(axes, labels)
    return as_image(axes)


def repetition_against_position(comparison: Comparison) -> str | None:
    if not any(row.rep_by_position for row in comparison.rows):
        return None
    axes = new_axes(f"position in the continuation ({comparison.unit}s)", "repeated phrases")
    styles = _styles()
    dashes = itertools.cycle(DASHES)
    for sweep in _sweeps(comparison):
        most = max(2, MOST_LINES * len(sweep.rows) // len(comparison.rows))
        for row in (sweep.rows[place] for place in _spaced_indices(len(sweep.rows), most)):
            if row.rep_by_position:
                style = _style_of(row, comparison, styles)
                style["ms"] *= 0.7
                points = zip(*row.rep_by_position, strict=True)
                axes.plot(*points, ls=next(dashes), clip_on=False, **style)
    axes.set_xlim(left=0)
    axes.set_ylim(0, min(1, max(0.01, axes.get_ylim()[1])))
    return as_image(axes)


OTHER_PLOTS = [
    (
        "Quality and variety",
        quality_against_variety,
        "A point straight above another has more quality for the same variety. If a setting was "
        "swept, a line joins its values. Thin lines are 95% intervals.",
    ),
    (
        "Repetition and surprise",
        repetition_against_perplexity,
        "Further left, the model finds the text more predictable. Thin lines are 95% intervals.",
    ),
    (
        "Repetition as the text goes on",
        repetition_against_position,
        "A line that climbs is text that returns more and more to what it has said.",
    ),
]
