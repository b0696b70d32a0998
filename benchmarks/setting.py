"""What the parts share: their figures, their corpora and ways to time things."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

COMMAND = [sys.executable, "-m", "tokenwheel"]
THREADS = 2
MODEL_SECONDS = 120  # of training, for the model whose speed is measured
TRAINING_CHARACTERS = 1_003_854  # Tiny Shakespeare's usual split
PEAK_MEMORY = """
import atexit, re, sys
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak()))
from tokenwheel.cli.main import main
main()
"""


@dataclass
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def line(self) -> str:
        verdict = ""
        if self.at_least is not None:
            verdict = f"≥ {self.at_least:g} {'met' if self.value >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            verdict = f"≤ {self.at_most:g} {'met' if self.value <= self.at_most else 'MISSED'}"
        details = (
            f"{k} {v:.5g}" if isinstance(v, float) else f"{k} {v}" for k, v in self.details.items()
        )
        return f"  {self.name:<52}{self.value:>10.3f}  {verdict:<16}{', '.join(details)}"


@dataclass
class Setting:
    data: Path
    out: Path
    llama: Path
    rounds: int
    long_rounds: int

    def shakespeare(self) -> tuple[Path, Path]:
        text = (self.data / "tinyshakespeare.txt").read_bytes()
        training = self.out / "train.txt"
        validation = self.out / "validation.txt"
        training.write_bytes(text[:TRAINING_CHARACTERS])
        validation.write_bytes(text[TRAINING_CHARACTERS:])
        return training, validation

    def train(self, name: str, seconds: float, *arguments: object) -> dict[str, Any]:
        """The whole command from a cold cache, so that tokenizing counts."""
        folder = self.out / name
        with self.cold_cache() as environment:
            flags = "--out", folder, "--overwrite", "--minutes", seconds / 60, "--json"
            wall, printed = timed_command([*COMMAND, "train", *arguments, *flags], environment)
        recipe = json.loads((folder / "tokenwheel.json").read_text())["recipe"]
        return json.loads(printed) | {
            "seconds": wall,
            "shape": f"{recipe['layers']}×{recipe['width']}",
        }

    def model(self) -> Path:
        """Tiny Shakespeare at default settings, trained on first use."""
        name = "shakespeare"
        if not (self.out / name / "model.safetensors").exists():
            training, validation = self.shakespeare()
            print(self.train(name, MODEL_SECONDS, training, "--validation", validation))
        return self.out / name

    @contextmanager
    def cold_cache(self) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory(dir=self.out) as cache:
            yield {"TOKENWHEEL_CACHE": cache}

    def medians(self, **contenders: Callable[[], float]) -> dict[str, float]:
        """In turns, so that a machine that speeds up or slows down treats all alike."""
        rounds = [{name: run() for name, run in contenders.items()} for _ in range(self.rounds)]
        return {name: statistics.median(each[name] for each in rounds) for name in contenders}


def seconds(work: Callable[[], object], times: int = 1) -> float:
    started = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - started) / times


def timed_command(
    command: list[Any], environment: dict[str, str] | None = None
) -> tuple[float, str]:
    variables = os.environ | {"OMP_NUM_THREADS": str(THREADS)} | (environment or {})
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=variables)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - started, done.stdout


def time_and_memory(
    *arguments: object, environment: dict[str, str] | None = None
) -> tuple[float, float]:
    """A command's seconds and peak resident megabytes (Linux)."""
    wall, printed = timed_command([sys.executable, "-c", PEAK_MEMORY, *arguments], environment)
    return wall, int(printed.split()[-1]) * 1024 / 1e6
