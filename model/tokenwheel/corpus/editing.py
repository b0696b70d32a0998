"""Changes to a stream of text: what is removed from it, and where its documents end."""

import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tokenwheel.corpus.files import with_lf
from tokenwheel.errors import InputError, first_line

END = "\0"  # no text holds it: a file with NUL is refused as binary
END_OF_TEXT = "<|endoftext|>"
TYPED_END = re.compile(re.escape(END_OF_TEXT) + "\n?")

LONGEST_MATCH = 100_000  # characters; a longer match may be cut short or missed
WINDOW = 1_000_000  # characters of a long document that are searched at once
# A pattern earns time by the text that it gets through, and can save up only so much.
SAVED_SECONDS = 3.0
SECONDS_PER_CHARACTER = 3e-6
SECONDS_PER_SEARCH = 3e-5
MAX_COPIES = 100_000  # of one part of a pattern: the library writes out each when it compiles
COUNTED_REPEAT = re.compile(r"(\)?)\{([0-9]+)(?:,[0-9]*)?\}")


def compile_pattern(pattern: str) -> Any:
    """Compiles a `--remove` pattern. `regex` reads what `re` does, and takes a time limit."""
    import regex  # type: ignore[import-untyped]

    if _most_copies(pattern) > MAX_COPIES:
        raise InputError(f"--remove {pattern}: it repeats a part too often. Write + or *.")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except Exception as error:  # besides its own error, it raises several of Python's
        raise InputError(
            f"--remove {pattern}: not a regular expression ({first_line(error)}). "
            "Put a backslash before a bracket or other sign that stands for itself."
        ) from error


def _most_copies(pattern: str) -> float:
    """Bounds the copies that counted repeats ask for, as if each group lay within the next."""
    of_groups = of_one = 1.0
    for group, count in COUNTED_REPEAT.findall(pattern):
        if group:
            of_groups *= max(1.0, float(count))
        else:
            of_one = max(of_one, float(count))
    return of_groups * of_one


class Replacer:
    """Replaces matches in each document of a stream, in flat memory and bounded time."""

    def __init__(self, pattern: Any, replacement: str, flag: str) -> None:
        self.pattern = pattern
        self.replacement = replacement
        self.flag = flag
        self.seconds = SAVED_SECONDS
        self.matched = False

    def __call__(self, chunks: Iterable[str]) -> Iterator[str]:
        text = ""
        start = 0  # what lies before it is done, and is kept for ^ and lookbehinds to see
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
        """Replaces the matches that begin from `start` to `stop`. Returns where it ended, too."""
        earned = SECONDS_PER_SEARCH + SECONDS_PER_CHARACTER * (stop - start)
        allowed = min(self.seconds, SAVED_SECONDS) + earned
        began = time.thread_time()
        kept = []
        try:
            for match in self.pattern.finditer(text, start, timeout=max(allowed, 0)):
                if match.start() >= stop:
                    break
                kept.append(text[start : match.start()])
                start = match.end()
                self.matched = True
        except (TimeoutError, MemoryError) as error:
            raise self._runs_away() from error
        self.seconds = allowed - (time.thread_time() - began)
        if self.seconds < 0:
            raise self._runs_away()
        kept.append(text[start:stop])
        return self.replacement.join(kept), max(start, stop)

    def _runs_away(self) -> InputError:
        return InputError(
            f"{self.flag}: it takes too long on this text. Simplify it: a repeat within a repeat, "
            "as in (a+)+, or a .* with no ^ before it, is the usual cause."
        )


def remover(pattern: str) -> Replacer:
    return Replacer(compile_pattern(pattern), "", f"--remove {pattern}")


def split_at(separator: str, chunks: Iterable[str]) -> Iterator[str]:
    """Ends a document at each separator, which is dropped with the line ends around it."""
    import regex

    # Nobody can see spaces at the end of a line, so they do not spoil a separator.
    first, *rest = list(with_lf(separator))
    pattern = regex.escape(first) + "".join(
        r"[ \t]*\n" if character == "\n" else regex.escape(character) for character in rest
    )
    return _without_outer_line_ends(Replacer(regex.compile(pattern), END, "--separator")(chunks))


def _without_outer_line_ends(chunks: Iterable[str]) -> Iterator[str]:
    held = ""  # line ends, which are dropped if the document ends next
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
    """Makes END of a typed end-of-text, even one cut in two; with `lines`, of LF too."""
    held = ""
    for chunk in chunks:
        text = held + chunk
        cut = text.rfind("<", -len(END_OF_TEXT))
        if cut < 0 or not END_OF_TEXT.startswith(text[cut:]):
            cut = len(text)
        held = text[cut:]
        text = TYPED_END.sub(END, text[:cut])
        yield text.replace("\n", END) if lines else text
