"""A built-in task with one right answer: sums to learn from, and others to be tested on."""

import random
from collections.abc import Iterator
from pathlib import Path

from tokenwheel.atomic import write_whole
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.text.editing import END_OF_TEXT

NAME = "sums"
LESSONS, QUESTIONS = 60_000, 200
DIGITS = 2, 3  # of each number


def _sums(seed: int) -> Iterator[tuple[int, int]]:
    rng = random.Random(seed)
    while True:
        for digits in DIGITS:
            yield (
                rng.randrange(10 ** (digits - 1), 10**digits),
                rng.randrange(10 ** (digits - 1), 10**digits),
            )


def _tested() -> list[tuple[int, int]]:
    pairs: dict[tuple[int, int], None] = {}
    for pair in _sums(seed=1):
        pairs[pair] = None
        if len(pairs) == QUESTIONS:
            break
    return list(pairs)


def questions() -> list[dict[str, str]]:
    """Prompt records. The corpus has none of them, in either order."""
    return [
        {"prompt": f"{a}+{b}=", "answer": str(a + b), "group": f"{len(str(a))} digits"}
        for a, b in _tested()
    ]


def corpus() -> Path:
    """A file with one sum a document. It is written anew each time, so that it can be trusted."""
    tested = {frozenset(pair) for pair in _tested()}
    allowed = (pair for pair in _sums(seed=2) if frozenset(pair) not in tested)
    lessons = [next(allowed) for _ in range(LESSONS)]
    path = cache_folder("corpora") / f"{NAME}.txt"
    write_whole(path, "".join(f"{a}+{b}={a + b}{END_OF_TEXT}" for a, b in lessons), WAY_OUT)
    return path
