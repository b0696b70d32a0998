"""A built-in task with one right answer: sums to learn from, and others to be tested on."""

import random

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


def text() -> str:
    """Returns the sums to learn from, each a document."""
    lessons = _sums(QUESTIONS + LESSONS)[QUESTIONS:]
    return "".join(f"{_asked(numbers)}{sum(numbers)}{END_OF_TEXT}" for numbers in lessons)
