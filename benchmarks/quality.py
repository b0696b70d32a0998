"""Measures the loss that training reaches on Tiny Shakespeare in less time than a baseline."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from benchmarks import baseline
from benchmarks.setting import Figure, Setting
from tokenwheel import backend

# The target in bits per byte for each fraction of the baseline's time, which is called B.
# 2.72 and 2.120 are nanoGPT's published results: see docs/reference/performance.md.
TARGETS = {0.05: 2.72, 0.15: 2.120, 0.25: 2.120, 1: 1.97}
FOR_BEST_KERNELS = 0.15, 1  # with avx2, these are measured but are no targets
MARGIN_SECONDS = 0.5  # so that the process has ended, too, within the time


def measure(setting: Setting) -> Iterator[Figure]:
    training, validation = setting.shakespeare()
    units = []
    runs = defaultdict(list)
    for number in range(setting.rounds):
        units.append(baseline.train(training.read_text(), validation.read_text(), seed=number))
        unit = units[-1][0]
        for fraction in TARGETS:
            if fraction < 1 or number < setting.long_rounds:
                run = setting.train(
                    f"quality-{fraction}",
                    fraction * unit - MARGIN_SECONDS,
                    training,
                    "--validation",
                    validation,
                )
                runs[fraction].append(run | {"in_B": run["seconds"] / unit})
    times, scores = zip(*units, strict=True)
    yield Figure(
        "baseline, bits per byte",
        median(scores),
        details={"seconds": median(times), "all": [round(t) for t in times]},
    )
    for fraction, target in TARGETS.items():
        if fraction in FOR_BEST_KERNELS and backend.kernels().variant == "avx2":
            target = None
        scores = [round(run["bits_per_byte"], 4) for run in runs[fraction]]
        details = {
            key: median(run[key] for run in runs[fraction]) for key in ("seconds", "in_B", "copied")
        }
        details |= {"shape": runs[fraction][0]["shape"], "all": scores, "worst": max(scores)}
        yield Figure(
            f"ours in {fraction:g} B, bits per byte",
            median(scores),
            at_most=target,
            details=details,
        )
