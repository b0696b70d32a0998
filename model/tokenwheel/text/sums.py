"""A built-in task with one right answer: sums to learn from, and others to be tested on."""

import random
from pathlib import Path

from tokenwheel.atomic import write_whole
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.text.editing import END_OF_TEXT

NAME = "sums"
LESSONS, QUESTIONS = 100_000, 200
LOWEST, HIGHEST = 100, 999  # of each number


def _pairs() -> list[tuple[int, int]]:
    """The questions, then the lessons. No two are the same sum, in either order."""
    rng = random.Random(1)
    pairs: dict[frozenset[int], tuple[int, int]] = {}
    while len(pairs) < QUESTIONS + LESSONS:
        # Only `random` is promised to give the same numbers in every Python.
        a, b = (LOWEST + int(rng.random() * (HIGHEST + 1 - LOWEST)) for _ in range(2))
        pairs.setdefault(frozenset((a, b)), (a, b))
    return list(pairs.values())


def questions() -> list[dict[str, str]]:
    """Prompt records."""
    return [{"prompt": f"{a}+{b}=", "answer": str(a + b)} for a, b in _pairs()[:QUESTIONS]]


def corpus() -> Path:
    """A file with one sum a document. It is written anew each time, so that it can be trusted."""
    path = cache_folder("corpora") / f"{NAME}.txt"
    lessons = (f"{a}+{b}={a + b}{END_OF_TEXT}" for a, b in _pairs()[QUESTIONS:])
    write_whole(path, "".join(lessons), WAY_OUT)
    return path
