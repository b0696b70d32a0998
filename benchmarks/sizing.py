"""Checks on several corpora that more time gives a better model, and that runs end on time."""

import itertools
import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from benchmarks.setting import Figure, Setting

BUDGETS = 10, 40, 160  # seconds
CODE_BYTES = 50_000_000
SEED_NOISE = 0.01  # bits per byte


def _source_code(path: Path) -> Path:
    """Writes a corpus of the beginnings of the installed Python files, and returns its path."""
    files = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    random.Random(0).shuffle(files)
    with open(path, "w", encoding="utf-8") as corpus:
        for file in files:
            corpus.write(file.read_text("utf-8", errors="ignore")[:15_000] + "<|endoftext|>")
    return path


def measure(setting: Setting) -> Iterator[Figure]:
    code = _source_code(setting.out / "code.txt")
    corpora = {
        "Grimm, 50 kB": [setting.data / "grimm-household-tales.txt", "--max-bytes", 50_000],
        "Kafka, 124 kB": [setting.data / "kafka-die-verwandlung.txt"],
        "Python's manual, 264 kB": ["manual"],
        "WikiText, 1.3 MB": [setting.data / "wikitext2-test.txt"],
        "Python code, 50 MB": [code, "--max-bytes", CODE_BYTES],
    }
    lateness = []
    worsening = []
    for corpus, arguments in corpora.items():
        scores = []
        for budget in BUDGETS:
            run = setting.train("sizing", budget, *arguments)
            scores.append(run["bits_per_byte"])
            lateness.append(run["seconds"] / budget)
            details = {"corpus": corpus} | {
                key: run[key] for key in ("seconds", "shape", "passes", "copied")
            }
            figure = Figure(f"{budget} s, bits per byte", scores[-1], details=details)
            print(figure.line(), flush=True)
            yield figure
        worsening += [later - earlier for earlier, later in itertools.pairwise(scores)]
    yield Figure("worst change from more time, bits per byte", max(worsening), at_most=SEED_NOISE)
    yield Figure("longest time taken ÷ time asked", max(lateness), at_most=1.1)
