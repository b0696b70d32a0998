"""The report's plots, each as an SVG image that needs no other file."""

import base64
import io
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from tokenwheel.analysis.calibration import Bin
from tokenwheel.analysis.comparison import Comparison
from tokenwheel.analysis.reinforcement import Reinforcement
from tokenwheel.analysis.rows import HUMAN, Row
from tokenwheel.views.measures import row_title
from tokenwheel.views.terminal import one_line

SIZE = 4.4, 3.2  # inches: at a phone's width the labels are still readable
# Okabe and Ito's colours, each with a marker of its own, for colour-blind readers and for paper.
COLOURS = "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777"
MARKERS = "os^vDPX<>"
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False}
LEGEND_ROW = 0.21  # inches
LABEL_CHARACTERS = 44


def _axes(x: str, y: str, legend_rows: int = 0) -> Axes:
    axes = Figure((SIZE[0], SIZE[1] + LEGEND_ROW * legend_rows), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _image(axes: Axes, columns: int = 2) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    output = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the reader's browser supplies the font
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
        figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None, "Type": None})
    return "data:image/svg+xml;base64," + base64.b64encode(output.getvalue()).decode()


def _styled(rows: Sequence[Row]) -> Iterator[tuple[Row, dict[str, Any]]]:
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    for row in rows:
        colour, marker = ("black", "*") if row.name == HUMAN else next(styles)
        label = " " + one_line(row_title(row))[-LABEL_CHARACTERS:]  # a leading _ would hide it
        yield (
            row,
            {"color": colour, "marker": marker, "label": label, "ms": 12 if marker == "*" else 6},
        )


def _legend(rows: Sequence[Row]) -> tuple[int, int]:
    columns = 2 if all(len(row.name) < LABEL_CHARACTERS / 2 for row in rows) else 1
    return -(-len(rows) // columns), columns


def repetition_against_perplexity(comparison: Comparison) -> str | None:
    if not any(row.perplexity and row.rep_4 is not None for row in comparison.rows):
        return None
    legend_rows, columns = _legend(comparison.rows)
    axes = _axes("perplexity (log scale)", "repeated 4-grams (rep_4)", legend_rows)
    for row, style in _styled(comparison.rows):
        if row.perplexity and row.rep_4 is not None:
            across, up = row.intervals.get("perplexity", ()), row.intervals.get("rep_4", ())
            axes.plot(across, [row.rep_4] * len(across), color=style["color"], lw=1)
            axes.plot([row.perplexity] * len(up), up, color=style["color"], lw=1)
            axes.plot(row.perplexity, row.rep_4, ls="", **style)
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    return _image(axes, columns)


def repetition_against_position(comparison: Comparison) -> str | None:
    if not any(row.rep_by_position for row in comparison.rows):
        return None
    legend_rows, columns = _legend(comparison.rows)
    axes = _axes(
        f"position in the continuation ({comparison.unit}s)",
        "4-grams that are repeats",
        legend_rows,
    )
    for row, style in _styled(comparison.rows):
        if row.rep_by_position:
            axes.plot(*zip(*row.rep_by_position, strict=True), **style | {"ms": 0.7 * style["ms"]})
    return _image(axes, columns)


def reinforcement_curves(result: Reinforcement, curves: dict[str, str], y: str) -> str:
    """`curves` maps a field of Copy to its label."""
    axes = _axes("copy", y, len(curves))
    numbers = [copy.number for copy in result.copies]
    for (key, label), colour, marker in zip(curves.items(), COLOURS, MARKERS, strict=False):
        axes.plot(
            numbers,
            [getattr(c, key) for c in result.copies],
            color=colour,
            marker=marker,
            label=label,
        )
        control = [getattr(copy, key) for copy in result.control]
        axes.plot(numbers, control, ":", color=colour, label=f"{label}, control")
    axes.set_ylim(-0.03, 1.03)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return _image(axes)


def reliability_diagram(bins: Sequence[Bin]) -> str:
    axes = _axes("what the model said", "how often it was right", 1)
    axes.plot([0, 1], [0, 1], "--", color="black", lw=1, label="perfect")
    lows, rights = [each.low for each in bins], [each.right for each in bins]
    width = bins[0].high - bins[0].low
    bars = axes.bar(
        lows, rights, width, align="edge", color="#8fc1e3", ec="white", label="right (cases on top)"
    )
    counts, backing = [f"{each.count:,}" for each in bins], {"fc": "white", "ec": "none", "pad": 1}
    axes.bar_label(bars, counts, fontsize=8, rotation=90, padding=3, bbox=backing)
    axes.set(xlim=(0, 1), ylim=(0, 1.15), yticks=[0, 0.25, 0.5, 0.75, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _image(axes)
