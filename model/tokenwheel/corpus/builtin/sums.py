"""A built-in task with one right answer: sums to learn from, and others to be tested on."""

import random
from pathlib import Path

from tokenwheel.atomic import write_whole
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.corpus.editing import END_OF_TEXT

NAME = "sums"
LESSONS, QUESTIONS = 100_000, 240
# Sums of digits are learnt little by little, which leaves a model that is often right and sometimes
# unsure. Sums of long numbers are learnt all at once, or not at all.
LOWEST, HIGHEST = 1, 9
TERMS = 6, 12, 18


def _sums(count: int) -> list[list[int]]:
    """The questions come first. No two are the same."""
    rng = random.Random(1)
    sums: dict[tuple[int, ...], list[int]] = {}
    while len(sums) < count:
        terms = TERMS[len(sums) % len(TERMS)]
        # Only `random` is promised to give the same numbers in every Python.
        numbers = [LOWEST + int(rng.random() * (HIGHEST + 1 - LOWEST)) for _ in range(terms)]
        sums.setdefault(tuple(numbers), numbers)
    return list(sums.values())


def _asked(numbers: list[int]) -> str:
    return "+".join(map(str, numbers)) + "="


def questions() -> list[dict[str, str]]:
    """Prompt records."""
    return [
        {"prompt": _asked(numbers), "answer": str(sum(numbers)), "group": f"{len(numbers)} digits"}
        for numbers in _sums(QUESTIONS)
    ]


def corpus() -> Path:
    """A file with one sum a document. It is written anew each time, so that it can be trusted."""
    path = cache_folder("corpora") / f"{NAME}.txt"
    lessons = _sums(QUESTIONS + LESSONS)[QUESTIONS:]
    text = "".join(f"{_asked(numbers)}{sum(numbers)}{END_OF_TEXT}" for numbers in lessons)
    write_whole(path, text, WAY_OUT)
    return path
