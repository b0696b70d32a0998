"""Removes patterns from a stream of text, and splits the stream into documents.

A stream is an iterable of strings, in which the character END follows each document.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tokenwheel.corpus.files import with_lf
from tokenwheel.errors import InputError, first_line, spelled

END = "\0"  # ends a document; it cannot occur in text, since a file with NUL is refused
END_OF_TEXT = "<|endoftext|>"
TYPED_END = re.compile(re.escape(END_OF_TEXT) + "\n?")

LONGEST_MATCH = 100_000  # characters; a longer match may be cut short or missed
WINDOW = 1_000_000  # characters of a long document that are searched at once
SEARCH_SECONDS = 6.0  # for one document, or one window of it


class Replacer:
    """Replaces a pattern's matches in a stream of text, searching long documents in windows."""

    def __init__(self, pattern: Any, replacement: str, setting: str) -> None:
        self.pattern = pattern
        self.replacement = replacement
        self.setting = setting  # the flag as the user typed it, for messages
        self.matched = False

    def __call__(self, chunks: Iterable[str]) -> Iterator[str]:
        text = ""
        start = 0  # text before this offset is done, but ^ and lookbehinds still need it
        for chunk in chunks:
            parts = chunk.split(END)
            for number, part in enumerate(parts, 1):
                text += part
                while len(text) - start > WINDOW + LONGEST_MATCH:
                    window = text[: start + WINDOW + LONGEST_MATCH]
                    done, stop = self._replace(window, start, start + WINDOW)
                    yield done
                    start = min(stop, LONGEST_MATCH)
                    text = text[stop - start :]
                if number < len(parts):
                    yield self._replace(text, start, len(text))[0] + END
                    text = ""
                    start = 0

    def _replace(self, text: str, start: int, stop: int) -> tuple[str, int]:
        """Replaces the matches that begin between `start` and `stop`.

        Returns that part of the text after the edit, and the offset at which to continue.
        """
        kept = []
        try:
            for match in self.pattern.finditer(text, start, timeout=SEARCH_SECONDS):
                if match.start() >= stop:
                    break
                kept.append(text[start : match.start()])
                start = match.end()
                self.matched = True
        except (TimeoutError, MemoryError) as error:
            raise InputError(
                f"{self.setting}: it takes too long on this text. Simplify it: a repeat within a "
                "repeat, as in (a+)+, or a .* with no ^ before it, is the usual cause."
            ) from error
        kept.append(text[start:stop])
        return self.replacement.join(kept), max(start, stop)  # the last match may run past `stop`


def remover(pattern: str) -> Replacer:
    # Unlike re, regex supports a timeout.
    import regex  # type: ignore[import-untyped]

    setting = spelled("remove", pattern)
    try:
        return Replacer(regex.compile(pattern, regex.MULTILINE), "", setting)
    except Exception as error:  # regex raises several built-in errors besides its own
        raise InputError(
            f"{setting}: not a regular expression ({first_line(error)}). "
            "Put a backslash before a bracket or other sign that stands for itself."
        ) from error


def split_at(separator: str, chunks: Iterable[str]) -> Iterator[str]:
    """Replaces each separator with END, and drops the newlines at both ends of each document."""
    import regex

    # Spaces at the end of a line are invisible, so the separator matches with or without them.
    first, *rest = list(with_lf(separator))
    pattern = regex.escape(first) + "".join(
        r"[ \t]*\n" if character == "\n" else regex.escape(character) for character in rest
    )
    splitter = Replacer(regex.compile(pattern), END, spelled("separator"))
    return _without_outer_line_ends(splitter(chunks))


def _without_outer_line_ends(chunks: Iterable[str]) -> Iterator[str]:
    held = ""  # newlines, which are dropped if the document ends next
    started = False
    for chunk in chunks:
        for number, part in enumerate(chunk.split(END)):
            if number:
                yield END
                started = False
            text = held + part if started else part.lstrip("\n")
            trimmed = text.rstrip("\n")
            held = text[len(trimmed) :]
            started = started or bool(trimmed)
            yield trimmed


def with_ends(chunks: Iterable[str], lines: bool) -> Iterator[str]:
    """Replaces each "<|endoftext|>" with END. If `lines` is true, newlines become END too."""
    held = ""  # may be the start of an <|endoftext|> that continues in the next chunk
    for chunk in chunks:
        text = held + chunk
        cut = text.rfind("<", -len(END_OF_TEXT))
        if cut < 0 or not END_OF_TEXT.startswith(text[cut:]):
            cut = len(text)
        held = text[cut:]
        text = TYPED_END.sub(END, text[:cut])
        yield text.replace("\n", END) if lines else text


def document_parts(chunks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Splits a stream of text at each END character, and drops blank documents.

    Yields (text, whether that text ends a document).
    """
    blank_start = ""
    started = False
    for chunk in chunks:
        parts = chunk.split(END)
        for index, text in enumerate(parts, 1):
            ends = index < len(parts)
            if started or (text and not text.isspace()):
                yield blank_start + text, ends
                blank_start = ""
                started = not ends
            else:
                blank_start = "" if ends else blank_start + text
