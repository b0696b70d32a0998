"""Measures repetition within one text. A "unit" is a word or a token."""

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import Literal

Unit = Literal["word", "token"]
Span = tuple[int, int]  # the start and end, in characters
GRAM = 4
LOOP_PHRASE = 2  # An exact loop repeats a phrase of at least this many tokens,
LOOP_TIMES = 3  # at least this many times in a row.


def repeats(units: Sequence[Hashable]) -> list[bool]:
    """Returns, for each 4-gram, whether it has occurred earlier."""
    first: dict[tuple[Hashable, ...], int] = {}
    grams = zip(*(units[offset:] for offset in range(GRAM)), strict=False)
    return [first.setdefault(gram, at) != at for at, gram in enumerate(grams)]


def rep_4(units: Sequence[Hashable]) -> float | None:
    """Returns the fraction of 4-grams that occurred earlier, or None if there is no 4-gram."""
    flags = repeats(units)
    return sum(flags) / len(flags) if flags else None


def repeated_units(units: Sequence[Hashable]) -> list[bool]:
    """Returns, for each word or token, whether it is in a 4-gram that has occurred earlier."""
    flags = repeats(units)
    return [any(flags[max(0, at - GRAM + 1) : at + 1]) for at in range(len(units))]


def repeated_words(text: str) -> list[Span]:
    """Returns the character spans of the words that are in a 4-gram that has occurred earlier."""
    places = [word.span() for word in re.finditer(r"\S+", text)]
    pairs = zip(repeated_units(text.split()), places, strict=True)
    runs = (list(run) for marked, run in itertools.groupby(pairs, lambda pair: pair[0]) if marked)
    return [(run[0][1][0], run[-1][1][1]) for run in runs]


def final_loop(ids: Sequence[Hashable]) -> int | None:
    """Returns the index at which an exactly repeating ending begins, or None if there is none.

    If phrases of several lengths repeat up to the end of `ids`, the shortest phrase is used.
    """
    for period in range(LOOP_PHRASE, len(ids) // LOOP_TIMES + 1):
        start = len(ids) - period
        while start and ids[start - 1] == ids[start - 1 + period]:
            start -= 1
        if len(ids) - start >= LOOP_TIMES * period:
            return start
    return None
