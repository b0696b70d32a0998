"""Helpers for all the plots, which set up the axes and turn a figure into an inline SVG image."""

import base64
import io
import math
import textwrap
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tokenwheel.views.escaping import one_line

WIDTH, HEIGHT = 4.4, 3.2  # inches: at a phone's width the labels are still readable
# Okabe and Ito's colours, each with a marker of its own, for colour-blind readers and for paper.
COLOURS = "#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777"
MARKERS = "os^vDPX<>"
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "", "text.parse_math": False}
LEGEND_LINE = 0.21  # inches
LABEL_CHARACTERS = 44  # on one line of a legend


def new_axes(x: str, y: str, percent: bool = True) -> Axes:
    axes = Figure((WIDTH, HEIGHT), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    if percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def legend_label(name: str) -> str:
    # matplotlib hides a label that begins with "_", so a space goes first.
    return " " + textwrap.fill(one_line(name), LABEL_CHARACTERS)


def as_image(axes: Axes, legend: bool = True, height: float = HEIGHT) -> str:
    """Returns the figure as a data URL of an SVG image, with any legend below the axes."""
    figure = axes.get_figure(root=True)
    assert isinstance(figure, Figure)
    labels = axes.get_legend_handles_labels()[1] if legend else []
    columns = 2 if all(len(label) <= LABEL_CHARACTERS / 2 for label in labels) else 1
    lines = math.ceil(sum(1 + label.count("\n") for label in labels) / columns)
    figure.set_size_inches(WIDTH, height + LEGEND_LINE * lines)
    output = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the reader's browser supplies the font
        if labels:
            figure.legend(loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
        figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None, "Type": None})
    return "data:image/svg+xml;base64," + base64.b64encode(output.getvalue()).decode()
