"""Guesses from the start of a text file that it holds many documents, and names the flag."""

import itertools
import re
import statistics

from tokenwheel.corpus.editing import END_OF_TEXT

BLANK_LINES = re.compile(r"\n[ \t]*\n\s*")
MANY_LINES = 50
MANY_BLOCKS = 10
SHORT_LINE = 60  # characters; prose is wrapped at more
LONGEST_WRAP = 100
MOST = 0.8


def hint_for(start: str) -> str | None:
    if END_OF_TEXT in start:
        return None
    blocks = [block.split("\n") for block in BLANK_LINES.split(start.strip())]
    lines = [line for block in blocks for line in block]
    if _is_wrapped_prose(blocks):
        return None
    if len(blocks) >= MANY_BLOCKS and len(lines) < MANY_LINES * len(blocks):
        if _share([len(block) > 1 for block in blocks]) < 1 / 2 or _is_play(blocks):
            return None  # paragraphs, or speeches: one text goes on through them
        return r"it has blocks between blank lines. If each stands alone, give --separator '\n\n'."
    if len(lines) >= MANY_LINES and statistics.median(map(len, lines)) <= SHORT_LINE:
        return "it has many short lines. If each stands alone, give --lines."
    return None


def _is_wrapped_prose(blocks: list[list[str]]) -> bool:
    """Says whether lines end only where the next word would not fit, and so in mid-sentence."""
    pairs = [pair for block in blocks for pair in itertools.pairwise(block)]
    if not pairs:
        return False
    lengths = sorted(len(line) for line, _ in pairs)
    width = lengths[int(MOST * len(lengths))]
    full = [
        len(line) + 1 + len(following.split(" ")[0]) >= width and not line.endswith((".", "!", "?"))
        for line, following in pairs
    ]
    return SHORT_LINE <= width <= LONGEST_WRAP and _share(full) > MOST**2


def _is_play(blocks: list[list[str]]) -> bool:
    return _share([block[0].endswith(":") for block in blocks]) > MOST


def _share(facts: list[bool]) -> float:
    return sum(facts) / len(facts)
