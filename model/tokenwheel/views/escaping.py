"""Other people's text goes through one of these on its way out, so that it stays text."""

import re

# Control characters but tab and line end, and those that reorder or break what follows.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return safe(text).replace("\n", "\\n").replace("\t", "\\t")


def quoted(piece: str) -> str:
    """Quotes show a piece's spaces."""
    return f"'{one_line(piece)}'" if '"' in piece else f'"{one_line(piece)}"'


def shortened(text: str, limit: int = 60) -> str:
    """Cuts a text to about `limit` characters, at the end of a word if one is near."""
    if len(text) <= limit:
        return text
    words = re.match(r".*\S(?=\s)", text[: limit + 1], re.DOTALL)
    return (words[0] if words and words.end() > limit // 2 else text[:limit]) + "…"


def on_one_line(text: str) -> str:
    """For prose, where an arrow reads better than an escape."""
    return safe(text).replace("\n", "↵")
