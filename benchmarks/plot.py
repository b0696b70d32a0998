"""Quality against time, from the saved results."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

GPU_RECIPE = 2.120  # bits per byte; docs/reference/performance.md has the source


def quality_against_time(results: dict[str, Any], path: Path) -> None:
    if not {"quality", "sizing"} <= results.keys():
        return
    figure = Figure((10, 3.8), dpi=110, layout="constrained")
    left, right = figure.subplots(1, 2)
    baseline, *ours = results["quality"]["figures"]
    times = [each["details"]["seconds"] for each in ours]
    left.plot(times, [each["value"] for each in ours], "o-", label="tokenwheel")
    left.axhline(GPU_RECIPE, linestyle=":", color="grey", label="nanoGPT's GPU recipe")
    left.plot(baseline["details"]["seconds"], baseline["value"], "s", label="nanoGPT's CPU recipe")
    left.set_title("Tiny Shakespeare")

    curves = defaultdict(list)
    for each in results["sizing"]["figures"]:
        if corpus := each["details"].get("corpus"):
            curves[corpus].append((each["details"]["seconds"], each["value"]))
    for (corpus, points), marker in zip(curves.items(), "osD^v", strict=False):
        right.plot(*zip(*points, strict=True), marker=marker, label=corpus)
    right.set_title("Other corpora")
    for axes in (left, right):
        axes.set(xscale="log", xlabel="seconds, the whole command", ylabel="held-out bits per byte")
        low, high = axes.get_xlim()
        axes.set_xticks([tick for tick in (5, 10, 20, 40, 80, 160, 320) if low <= tick <= high])
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=8)
    figure.savefig(path)
