"""Repetition within one text."""

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

Unit = Literal["word", "token"]
Token = TypeVar("Token", int, bytes)  # an id, or its piece
Span = tuple[int, int]  # characters: start, end
GRAM = 4
LOOP_PHRASE = 2  # an exact loop has at least this many tokens,
LOOP_TIMES = 3  # at least this many times running


def grams(units: Sequence[Hashable], size: int) -> list[tuple[Hashable, ...]]:
    return list(zip(*(units[offset:] for offset in range(size)), strict=False))


def repeats(units: Sequence[Hashable]) -> list[bool]:
    """For each 4-gram, whether it has come before. Their share is rep_4."""
    first: dict[tuple[Hashable, ...], int] = {}
    return [first.setdefault(gram, at) != at for at, gram in enumerate(grams(units, GRAM))]


def rep_4(units: Sequence[Hashable]) -> float | None:
    flags = repeats(units)
    return sum(flags) / len(flags) if flags else None


def repeated_units(units: Sequence[Hashable]) -> list[bool]:
    """For each unit, whether it is part of a 4-gram that has come before."""
    flags = repeats(units)
    return [any(flags[max(0, at - GRAM + 1) : at + 1]) for at in range(len(units))]


def repeated_spans(units: Sequence[Hashable], places: Sequence[Span]) -> list[Span]:
    pairs = zip(repeated_units(units), places, strict=True)
    runs = (list(run) for marked, run in itertools.groupby(pairs, lambda pair: pair[0]) if marked)
    return [(run[0][1][0], run[-1][1][1]) for run in runs]


def repeated_words(text: str) -> list[Span]:
    return repeated_spans(text.split(), [word.span() for word in re.finditer(r"\S+", text)])


class Loop(NamedTuple, Generic[Token]):
    start: int
    phrase: tuple[Token, ...]


def final_loop(ids: Sequence[Token]) -> Loop[Token] | None:
    """The shortest phrase that the text ends in, three or more times running."""
    for period in range(LOOP_PHRASE, len(ids) // LOOP_TIMES + 1):
        start = len(ids) - period
        while start and ids[start - 1] == ids[start - 1 + period]:
            start -= 1
        if len(ids) - start >= LOOP_TIMES * period:
            return Loop(start, tuple(ids[start : start + period]))
    return None
