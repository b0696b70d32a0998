"""Repetition within one text."""

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import Literal

Unit = Literal["word", "token"]
Span = tuple[int, int]  # characters: start, end
GRAM = 4
LOOP_PHRASE = 2  # an exact loop has at least this many tokens,
LOOP_TIMES = 3  # at least this many times running


def repeats(units: Sequence[Hashable]) -> list[bool]:
    """For each 4-gram, whether it has come before. Their share is rep_4."""
    first: dict[tuple[Hashable, ...], int] = {}
    grams = zip(*(units[offset:] for offset in range(GRAM)), strict=False)
    return [first.setdefault(gram, at) != at for at, gram in enumerate(grams)]


def rep_4(units: Sequence[Hashable]) -> float | None:
    flags = repeats(units)
    return sum(flags) / len(flags) if flags else None


def repeated_units(units: Sequence[Hashable]) -> list[bool]:
    """For each unit, whether it is part of a 4-gram that has come before."""
    flags = repeats(units)
    return [any(flags[max(0, at - GRAM + 1) : at + 1]) for at in range(len(units))]


def repeated_words(text: str) -> list[Span]:
    """The stretches of a text whose words are part of a 4-gram that has come before."""
    places = [word.span() for word in re.finditer(r"\S+", text)]
    pairs = zip(repeated_units(text.split()), places, strict=True)
    runs = (list(run) for marked, run in itertools.groupby(pairs, lambda pair: pair[0]) if marked)
    return [(run[0][1][0], run[-1][1][1]) for run in runs]


def final_loop(ids: Sequence[Hashable]) -> int | None:
    """Where the shortest phrase starts that the text ends in, three or more times running."""
    for period in range(LOOP_PHRASE, len(ids) // LOOP_TIMES + 1):
        start = len(ids) - period
        while start and ids[start - 1] == ids[start - 1 + period]:
            start -= 1
        if len(ids) - start >= LOOP_TIMES * period:
            return start
    return None
