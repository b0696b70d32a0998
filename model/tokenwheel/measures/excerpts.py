"""Shortens a looping text for a report, keeping only the loop's start and the text's end."""

import re
from typing import NamedTuple

from tokenwheel.measures.loops import Loop

AROUND = 150  # the characters shown before the loop, and at the end of the text
REPEATS = 400  # the most characters shown of the loop itself
WORD = re.compile(r"[^\W\d]++(?!\Z)")  # The token limit may have cut the text's last word.


class Excerpt(NamedTuple):
    before: str
    repeats: str  # from the start of the loop
    ending: str  # of the text, after `repeats`
    skipped: int  # characters between `repeats` and `ending`
    new_words: int  # different words that are first written after the loop was found


def excerpt_of(text: str, loop: Loop) -> Excerpt:
    first = _last_words(text, 0, loop.start)
    end = min(loop.found_at, loop.start + REPEATS)
    ending = _last_words(text, end, len(text))
    known = set(WORD.findall(text[: loop.found_at] + " "))
    new_words = len(set(WORD.findall(text)) - known)
    before = "…" * (first > 0) + text[first : loop.start]
    return Excerpt(before, text[loop.start : end], text[ending:], ending - end, new_words)


def _last_words(text: str, start: int, end: int) -> int:
    """Returns where an excerpt of the last words of `text[start:end]` should begin."""
    cut = end - AROUND
    return start if cut <= start else max(cut, text.find(" ", cut, cut + AROUND // 5) + 1)
