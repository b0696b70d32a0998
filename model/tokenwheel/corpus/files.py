"""Bytes → text, for every file that a user gives us."""

import gzip
import io
import itertools
import sys
import tomllib
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import webencodings

from tokenwheel.corpus import binary
from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.errors import InputError, file_errors, first_line
from tokenwheel.progress import size_in_words

STDIN = "-"
CHUNK_BYTES = 1 << 20
MAX_WHOLE_FILE = 200_000_000  # characters held in memory at once: a JSON file, or one record
MAX_TOML = 1 << 20
MAX_TOML_DEPTH = 20
MAX_TOML_DOTS = 3000
SIGNATURE_BYTES = 8
STRAY_NUL_SHARE = 0.02  # text with no more than this is damaged, and not of another kind


@dataclass(frozen=True)
class Member:
    """A file inside an open zip archive."""

    name: str  # the archive's, and then its own
    archive: zipfile.ZipFile
    entry: zipfile.ZipInfo

    def __str__(self) -> str:
        return self.name


Source = str | Path
File = Source | Member


def name_of(source: File) -> str:
    return "standard input" if source == STDIN else str(source)


def kind_of(source: File) -> str:
    """Returns the extension that says what is inside: `.csv` for NOTES.CSV.gz."""
    return Path(str(source).lower().removesuffix(".gz")).suffix


def is_gzip(source: File) -> bool:
    return str(source).lower().endswith(".gz")


@contextmanager
def open_bytes(source: File) -> Iterator[IO[bytes]]:
    """Opens a file, unpacking it as it is read. Any failure within becomes one line."""
    with file_errors(source, "read", "Check the path and its permissions."):
        try:
            with _open(source) as file:
                yield file
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            packing = "zip" if isinstance(source, Member) else "gzip"
            raise InputError(
                f"{source}: damaged {packing} ({first_line(error)}). Compress it again."
            ) from error


@contextmanager
def _open(source: File) -> Iterator[IO[bytes]]:
    if isinstance(source, Member):
        with source.archive.open(source.entry) as file:
            yield file
    elif source == STDIN:
        yield sys.stdin.buffer
    else:
        with gzip.open(source) if is_gzip(source) else open(source, "rb") as opened:
            yield cast(IO[bytes], opened)


def read_chunks(source: File, encoding: str = "utf-8", allow_nul: bool = False) -> Iterator[str]:
    """Decodes by the byte-order mark, else by `encoding`, strictly. Every line end becomes LF."""
    require_encoding(encoding)
    decoder = webencodings.IncrementalDecoder(encoding, errors="strict")
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    start = b""
    finished = False
    with open_bytes(source) as file:
        while not finished:
            raw = file.read(CHUNK_BYTES)
            finished = not raw
            start = start or raw[:SIGNATURE_BYTES]
            try:
                text = line_ends.decode(decoder.decode(raw, final=finished), final=finished)
            except UnicodeDecodeError as error:
                raise _undecodable(source, start, line, error) from error
            if "\0" in text and not allow_nul:
                raise _holds_nul(source, start, line, text)
            line += text.count("\n")
            if text:
                yield text


def require_encoding(encoding: str) -> None:
    if webencodings.lookup(encoding) is None:
        raise InputError(
            f"--encoding {encoding}: not a known name. Try utf-8, windows-1252 or shift_jis."
        )


def binary_file(source: File, start: bytes = b"") -> UnreadableError:
    reason = binary.known_format(kind_of(source), start) or binary.UNKNOWN
    return UnreadableError(name_of(source), reason)


def _holds_nul(source: File, start: bytes, line: int, text: str) -> UnreadableError:
    if text.count("\0") > STRAY_NUL_SHARE * len(text) or binary.known_format(
        kind_of(source), start
    ):
        return binary_file(source, start)
    line += text.count("\n", 0, text.index("\0"))
    return UnreadableError(
        name_of(source), f"line {line} holds a NUL byte, as a binary file does. Remove it."
    )


def _undecodable(source: File, start: bytes, line: int, error: UnicodeDecodeError) -> InputError:
    holds_nul = b"\0" in error.object and not error.encoding.startswith("utf-16")
    if holds_nul or binary.known_format(kind_of(source), start):
        return binary_file(source, start)
    line += error.object[: error.start].count(b"\n")
    return InputError(
        f"{name_of(source)}, line {line}: byte 0x{error.object[error.start]:02X} is not valid "
        f"{error.encoding.upper()}. Save the file as UTF-8, or name its encoding, "
        "such as --encoding windows-1252."
    )


def read_text(source: File, encoding: str = "utf-8", limit: int = MAX_WHOLE_FILE) -> str:
    return joined(read_chunks(source, encoding), source, limit)


def joined(chunks: Iterable[str], source: File, limit: int = MAX_WHOLE_FILE) -> str:
    """Joins a file's chunks, and refuses more than `limit` characters."""
    kept = []
    size = 0
    for chunk in chunks:
        kept.append(chunk)
        size += len(chunk)
        if size > limit:
            raise too_long(name_of(source), limit)
    return "".join(kept)


def peek(chunks: Iterator[str], size: int) -> tuple[str, Iterator[str]]:
    """Returns the first `size` characters, and the chunks with nothing missing."""
    read = []
    missing = size
    while missing > 0 and (chunk := next(chunks, None)) is not None:
        read.append(chunk)
        missing -= len(chunk)
    start = "".join(read)
    return start[:size], itertools.chain([start] if start else [], chunks)


def read_lines(source: File, encoding: str = "utf-8") -> Iterator[str]:
    return lines_of(read_chunks(source, encoding), source)


def lines_of(chunks: Iterable[str], source: File) -> Iterator[str]:
    """Yields lines with their ends. Unlike str.splitlines, U+2028 and form feeds do not end one."""
    unfinished: list[str] = []
    for chunk in chunks:
        *whole, rest = chunk.split("\n")
        if whole:
            whole[0] = "".join([*unfinished, whole[0]])
            unfinished = []
        yield from (line + "\n" for line in whole)
        unfinished.append(rest)
        if sum(map(len, unfinished)) > MAX_WHOLE_FILE:
            raise too_long(f"a line of {name_of(source)}", MAX_WHOLE_FILE)
    if last := "".join(unfinished):
        yield last


def too_long(what: str, limit: int) -> InputError:
    return InputError(f"{what}: longer than the limit of {size_in_words(limit)}. Split or cut it.")


def read_toml(source: Source, encoding: str = "utf-8") -> dict[str, Any]:
    text = read_text(source, encoding, limit=MAX_TOML)
    try:
        # The parser's time and memory grow with the square of the parts of a key such as a.b.c.
        if sum(line.count(".") ** 2 for line in text.split("\n")) > MAX_TOML_DOTS**2:
            raise RecursionError
        table = tomllib.loads(text)
        _check_toml(table)
    except tomllib.TOMLDecodeError as error:
        problem = f"not valid TOML: {error}"
    except RecursionError:
        problem = "it is nested too deeply"
    except ValueError:
        problem = "a number in it is too long"
    else:
        return table
    raise InputError(f"{name_of(source)}: {problem}. Write lines such as name = value.")


def _check_toml(value: object, depth: int = 0) -> None:
    """Raises what the parser raises for yet larger values: these would break a later message."""
    if depth > MAX_TOML_DEPTH:
        raise RecursionError
    if isinstance(value, int) and value.bit_length() > 64:  # TOML's own limit
        raise ValueError
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_toml(inner, depth + 1)


def require_unicode(text: str, what: str) -> str:
    """Refuses a lone surrogate: it has no bytes, and tokenizers would replace it in silence."""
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


def with_lf(text: str) -> str:
    """Makes every line end LF, in text that did not come through `read_chunks`."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
