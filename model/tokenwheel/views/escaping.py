"""Escapes and shortens untrusted text, so that printing it cannot control the terminal."""

import re

# Control characters other than tab and newline, Unicode's line separators and changes of writing
# direction, and lone surrogates.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: str) -> str:
    r"""Replaces each unsafe character with an escape such as \x1b. Tabs and newlines stay."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return safe(text).replace("\n", "\\n").replace("\t", "\\t")


def quoted(text: str) -> str:
    """Escapes a text and puts it in quotes, so that any spaces at its ends can be seen."""
    return f"'{one_line(text)}'" if '"' in text else f'"{one_line(text)}"'


def shortened(text: str, limit: int = 60) -> str:
    """Cuts a text to about `limit` characters, at the end of a word if one is near."""
    if len(text) <= limit:
        return text
    words = re.match(r".*\S(?=\s)", text[: limit + 1], re.DOTALL)
    return (words[0] if words and words.end() > limit // 2 else text[:limit]) + "…"


def on_one_line(text: str) -> str:
    """Escapes unsafe characters and shows newlines as ↵, which reads better in prose."""
    return safe(text).replace("\n", "↵")
