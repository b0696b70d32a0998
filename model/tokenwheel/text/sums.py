"""A built-in task with one right answer: sums to learn from, and others to be tested on."""

import random
from pathlib import Path

from tokenwheel.atomic import write_whole
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.text.editing import END_OF_TEXT

NAME = "sums"
LESSONS, QUESTIONS = 100_000, 240
LOWEST, HIGHEST = 100, 999  # of each number
TERMS = 2, 3, 4  # a minute is enough to master the first kind, and not the last


def _sums(count: int) -> list[list[int]]:
    """The questions come first. No two have the same numbers, in any order."""
    rng = random.Random(1)
    sums: dict[tuple[int, ...], list[int]] = {}
    while len(sums) < count:
        terms = TERMS[len(sums) % len(TERMS)]
        # Only `random` is promised to give the same numbers in every Python.
        numbers = [LOWEST + int(rng.random() * (HIGHEST + 1 - LOWEST)) for _ in range(terms)]
        sums.setdefault(tuple(sorted(numbers)), numbers)
    return list(sums.values())


def _asked(numbers: list[int]) -> str:
    return "+".join(map(str, numbers)) + "="


def questions() -> list[dict[str, str]]:
    """Prompt records."""
    return [
        {"prompt": _asked(numbers), "answer": str(sum(numbers)), "group": f"{len(numbers)} numbers"}
        for numbers in _sums(QUESTIONS)
    ]


def corpus() -> Path:
    """A file with one sum a document. It is written anew each time, so that it can be trusted."""
    path = cache_folder("corpora") / f"{NAME}.txt"
    lessons = _sums(QUESTIONS + LESSONS)[QUESTIONS:]
    text = "".join(f"{_asked(numbers)}{sum(numbers)}{END_OF_TEXT}" for numbers in lessons)
    write_whole(path, text, WAY_OUT)
    return path
