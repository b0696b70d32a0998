"""Bytes → text, for every file that a user gives us."""

import gzip
import io
import sys
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, Any

import webencodings

from tokenwheel.errors import InputError, file_errors
from tokenwheel.progress import size_in_words

Source = str | Path
STDIN = "-"
CHUNK_BYTES = 1 << 20
MAX_WHOLE_FILE = 200_000_000  # characters held in memory at once: a JSON file, or one record


class BinaryFileError(InputError):
    def __init__(self, source: Source) -> None:
        super().__init__(
            f"{name_of(source)}: this is a binary file, not text. Export it as plain text; "
            "if it is UTF-16 without a byte-order mark, give --encoding utf-16le."
        )


def name_of(source: Source) -> str:
    return "standard input" if source == STDIN else str(source)


def kind_of(source: Source) -> str:
    """The extension that says what is inside: `.csv` for NOTES.CSV.gz."""
    return Path(str(source).lower().removesuffix(".gz")).suffix


def read_chunks(source: Source, encoding: str = "utf-8") -> Iterator[str]:
    """Decodes by the byte-order mark, else by `encoding`, strictly. Every line end becomes LF."""
    if webencodings.lookup(encoding) is None:
        raise InputError(
            f"--encoding {encoding}: not a known name. Try utf-8, windows-1252 or shift_jis."
        )
    decoder = webencodings.IncrementalDecoder(encoding, errors="strict")
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    line, more = 1, True
    with file_errors(source, "read", "Check the path."), _open(source) as file:
        while more:
            try:
                more = bool(raw := file.read(CHUNK_BYTES))
                text = line_ends.decode(decoder.decode(raw, final=not more), final=not more)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InputError(f"{source}: damaged gzip ({error}). Compress it again.") from error
            except UnicodeDecodeError as error:
                raise _undecodable(source, line, error) from error
            if "\0" in text:
                raise BinaryFileError(source)
            line += text.count("\n")
            if text:
                yield text


def _open(source: Source) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    if source == STDIN:
        return nullcontext(sys.stdin.buffer)
    return gzip.open(source) if str(source).lower().endswith(".gz") else open(source, "rb")


def _undecodable(source: Source, line: int, error: UnicodeDecodeError) -> InputError:
    if b"\0" in error.object and not error.encoding.startswith("utf-16"):
        return BinaryFileError(source)
    line += error.object[: error.start].count(b"\n")
    return InputError(
        f"{name_of(source)}, line {line}: byte 0x{error.object[error.start]:02X} is not valid "
        f"{error.encoding.upper()}. Save the file as UTF-8, or name its encoding, "
        "such as --encoding windows-1252."
    )


def read_text(source: Source, encoding: str = "utf-8", limit: int = MAX_WHOLE_FILE) -> str:
    chunks, size = [], 0
    for chunk in read_chunks(source, encoding):
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise _too_long(name_of(source), limit)
    return "".join(chunks)


def read_lines(source: Source, encoding: str = "utf-8") -> Iterator[str]:
    """Lines with their ends. Unlike str.splitlines, U+2028 and form feeds do not end one."""
    unfinished: list[str] = []
    for chunk in read_chunks(source, encoding):
        *whole, rest = chunk.split("\n")
        if whole:
            whole[0], unfinished = "".join([*unfinished, whole[0]]), []
        yield from (line + "\n" for line in whole)
        unfinished.append(rest)
        if sum(map(len, unfinished)) > MAX_WHOLE_FILE:
            raise _too_long(f"a line of {name_of(source)}", MAX_WHOLE_FILE)
    if last := "".join(unfinished):
        yield last


def _too_long(what: str, limit: int) -> InputError:
    return InputError(f"{what}: longer than the limit of {size_in_words(limit)}. Split or cut it.")


def read_toml(source: Source, encoding: str = "utf-8") -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(source, encoding, limit=CHUNK_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{name_of(source)}: not valid TOML: {error}. Write lines such as name = value."
        ) from error


def require_unicode(text: str, what: str) -> str:
    """A lone surrogate has no bytes; tokenizers would replace it in silence."""
    if not isinstance(text, str):
        raise InputError(f"{what} cannot be a {type(text).__name__}. Give one string.")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{what}: character {error.start + 1} (U+{ord(text[error.start]):04X}) is half a "
            "character or a byte that is not UTF-8. Remove it."
        ) from error
    return text
