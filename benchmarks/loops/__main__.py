"""python -m benchmarks.loops: prints how often each loop detector is right, as Markdown."""

import argparse
import statistics
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.loops import detectors, found, generated, invented
from benchmarks.loops.case import Case
from tokenwheel.measures.intervals import wilson

FALSE_ALARMS = 0.005  # The threshold on rep_4 is set to give this rate on the tuning half.
Alarms = list[tuple[Case, int | None]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the corpora")
    parser.add_argument(
        "--texts", type=Path, default=Path("../shared/loops"), help="where to keep models' texts"
    )
    parser.add_argument("--tuning", action="store_true", help="report on the tuning half instead")
    options = parser.parse_args()
    if not (options.data / "tinyshakespeare.txt").exists():
        parser.error(f"{options.data} lacks the corpora that data/README.md lists; give --data")

    generated.make_missing(options.data, options.texts)
    cases = [
        *generated.cases(options.texts),
        *found.cases(options.data),
        *invented.cases(options.data),
    ]
    tuning = [case for case in cases if case.group % 2 == 0]
    judged = tuning if options.tuning else [case for case in cases if case.group % 2]
    honest = sorted(detectors.rep_4(case.text) for case in tuning if case.start is None)
    threshold = honest[int(len(honest) * (1 - FALSE_ALARMS))]
    rivals = {
        "tokenwheel": detectors.ours,
        "loop_rate": detectors.loop_rate,
        f"rep_4 > {threshold:.2f}": detectors.rep_4_over(threshold),
        "vLLM": detectors.vllm,
        **detectors.installed_peers(),
    }

    alarms = {}
    _heading("detector", "real loops", "delay", "invented loops", "delay", "false alarms", "MB/s")
    for name, detector in rivals.items():
        detector(Case("warm-up", 0, "Load what it needs before it is timed."))
        alarms[name], speed = _run(detector, judged)
        _row(name, *_summary(alarms[name]), f"{speed:.2g}")
    _by_kind(alarms)


def _run(detector: detectors.Detector, cases: list[Case]) -> tuple[Alarms, float]:
    """Runs a detector on every case. Returns its alarms, and its speed in MB per CPU second."""
    began = time.process_time()
    alarms = [(case, detector(case)) for case in cases]
    seconds = time.process_time() - began
    read = sum(len(case.text[:at].encode()) for case, at in alarms)
    return alarms, read / 1e6 / seconds


def _summary(alarms: Alarms) -> list[str]:
    loops = [(case, at) for case, at in alarms if case.start is not None]
    real = [(case, at) for case, at in loops if not case.kind.startswith("invented")]
    made = [(case, at) for case, at in loops if case.kind.startswith("invented")]
    honest = [(case, at) for case, at in alarms if case.start is None]
    return [_rate(real), _delay(real), _rate(made), _delay(made), _rate(honest)]


def _rate(alarms: Alarms) -> str:
    rate = sum(at is not None for _, at in alarms) / len(alarms)
    low, high = wilson(rate, len(alarms))
    return f"{rate:.2%} ({low:.2%} to {high:.2%}) of {len(alarms):,}"


def _delay(alarms: Alarms) -> str:
    delays = [at - case.start for case, at in alarms if at is not None]
    return f"{statistics.median(delays):,.0f}" if delays else ""


def _by_kind(alarms: dict[str, Alarms]) -> None:
    kinds = defaultdict(lambda: defaultdict(list))
    for name, each in alarms.items():
        for case, at in each:
            kinds["honest" if case.start is None else "loop", case.kind][name].append((case, at))
    _heading("label", "kind", "texts", *(f"alarms: {name}" for name in alarms), "our delay")
    for (label, kind), by_name in sorted(kinds.items()):
        ours = by_name["tokenwheel"]
        counts = [sum(at is not None for _, at in each) for each in by_name.values()]
        _row(label, kind, len(ours), *counts, _delay(ours) if label == "loop" else "")


def _heading(*names: str) -> None:
    print()
    _row(*names)
    _row(*["---"] * len(names))


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
