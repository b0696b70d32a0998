"""Suggests how to split a text file that looks like many short documents."""

import re
import statistics

from tokenwheel.corpus.editing import END_OF_TEXT
from tokenwheel.errors import ON_COMMAND_LINE, spelled

BLANK_LINES = re.compile(r"\n[ \t]*\n\s*")
MANY_LINES = 50
SHORT_LINE = 60  # characters; wrapped prose has longer lines


def hint_for(name: str, start: str) -> str | None:
    lengths = [len(line) for line in start.split("\n") if line.strip()]
    if END_OF_TEXT in start or len(lengths) < MANY_LINES or statistics.median(lengths) > SHORT_LINE:
        return None
    hint = f"Hint: {name} is one document, but it has"
    if len(BLANK_LINES.findall(start.strip())) * MANY_LINES < len(lengths):
        return f"{hint} many short lines. If each stands alone, give {spelled('lines', True)}."
    separator = spelled("separator", r"\n\n" if ON_COMMAND_LINE.get() else "\n\n")
    return f"{hint} blocks between blank lines. If each stands alone, give {separator}."
