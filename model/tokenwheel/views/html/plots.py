"""Draws the plots for `reinforce`, `explain`, `calibrate`, `train` and one generation step."""

from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import PercentFormatter

from tokenwheel.probes.calibration import Bin
from tokenwheel.probes.explanation import TEMPERATURE, Lap
from tokenwheel.probes.reinforcement import Reinforcement
from tokenwheel.probes.segments import WheelView
from tokenwheel.views.escaping import quoted
from tokenwheel.views.findings import COPY_COLUMNS
from tokenwheel.views.html.figures import COLOURS, MARKERS, as_image, new_axes

LABELLED_PROBABILITY = 0.02  # the label of a smaller slice would overlap its neighbour's
TAIL_COLOUR = "#c4c4c4"


def reinforcement_curves(result: Reinforcement, keys: Sequence[str], y: str) -> str:
    axes = new_axes("copy", y)
    numbers = [copy.number for copy in result.copies]
    for key, colour, marker in zip(keys, COLOURS, MARKERS, strict=False):
        label, _ = COPY_COLUMNS[key]
        figures = [getattr(copy, key) for copy in result.copies]
        axes.plot(numbers, figures, color=colour, marker=marker, label=label, clip_on=False)
        control = [getattr(copy, key) for copy in result.control]
        axes.plot(numbers, control, ":", color=colour, clip_on=False)
    axes.set_ylim(0, 1)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return as_image(axes)


def lap_chances(laps: Sequence[Lap]) -> str:
    axes = new_axes("lap", f"chance at temperature {TEMPERATURE}")
    numbers = range(1, len(laps) + 1)
    axes.plot(numbers, [lap.chance for lap in laps], color=COLOURS[0], marker="o", clip_on=False)
    axes.set(xticks=numbers, ylim=(0, 1))
    return as_image(axes)


def reliability_diagram(bins: Sequence[Bin]) -> str:
    axes = new_axes("the model's confidence", "how often it was right")
    axes.plot([0, 1], [0, 1], "--", color="black", lw=1, label="perfect")
    lows = [each.low for each in bins]
    rights = [each.right for each in bins]
    width = bins[0].high - bins[0].low
    axes.bar(lows, rights, width, align="edge", color="#8fc1e3", ec="white", label="right")
    counts = [f"{each.count:,}" for each in bins]
    # The counts go above the frame, where they hide neither the bars nor the diagonal.
    top = axes.secondary_xaxis("top")
    top.set_xticks([low + width / 2 for low in lows], counts, fontsize=8, rotation=90)
    top.set_xlabel("cases")
    axes.set(xlim=(0, 1), ylim=(0, 1), yticks=[0, 0.25, 0.5, 0.75, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return as_image(axes)


def loss_curve(curve: Sequence[dict[str, Any]], kept_step: int) -> str:
    axes = new_axes("step", "loss (bits per byte)", percent=False)
    lines = {"training_bits_per_byte": "training", "bits_per_byte": "held out"}
    for (key, label), colour, marker in zip(lines.items(), COLOURS, MARKERS, strict=False):
        known = [point for point in curve if point[key] is not None]
        steps = [point["step"] for point in known]
        axes.plot(steps, [point[key] for point in known], color=colour, marker=marker, label=label)
    axes.axvline(kept_step, color="black", ls=":", lw=1, label=f"kept: step {kept_step:,}")
    axes.set_xlim(left=0)
    return as_image(axes)


def wheel(view: WheelView, chosen: int) -> str:
    axes = new_axes("", "")
    segments = [segment for segment in view.segments if segment.share]
    probabilities = [*(segment.share for segment in segments), view.tail.share]
    names = [*(quoted(segment.piece) for segment in segments), f"{view.tail.count:,} more"]
    labelled = [probability >= LABELLED_PROBABILITY for probability in probabilities]
    for rank, segment in enumerate(segments):
        labelled[rank] |= segment.id == chosen
    axes.pie(
        probabilities,
        explode=[*(0.1 if segment.id == chosen else 0 for segment in segments), 0],
        labels=[
            f"{name} {probability:.1%}" if shown else ""
            for name, probability, shown in zip(names, probabilities, labelled, strict=True)
        ],
        colors=[*(COLOURS[rank % len(COLOURS)] for rank in range(len(segments))), TAIL_COLOUR],
        startangle=90,
        counterclock=False,
        wedgeprops={"ec": "white"},
        textprops={"parse_math": False, "fontsize": 9},
    )
    return as_image(axes, legend=False)
