"""Opens the user's files, and decodes their bytes as text."""

import codecs
import gzip
import io
import itertools
import sys
import tomllib
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import webencodings

from tokenwheel.corpus import binary
from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.errors import InputError, file_errors, first_line, spelled
from tokenwheel.progress import size_in_words

STDIN = "-"
CHUNK_BYTES = 1 << 20
MAX_WHOLE_FILE = 200_000_000  # characters held in memory at once: a JSON file, or one record
MAX_BINARY_FILE = 500_000_000  # bytes of a PDF or the like, which is held in memory too
MAX_TOML = 1 << 20
PEEK_CHARACTERS = 50_000  # the start of a file, from which its kind of content is recognised
ENCODINGS = (
    "windows-1252 (Western European), windows-1250 (Central European), windows-1251 (Cyrillic), "
    "windows-1256 (Arabic), gb18030 or big5 (Chinese), shift_jis (Japanese) or euc-kr (Korean)"
)
# Encodings that Python and Windows know by a name that is not one of the web's labels.
PYTHON_NAMES = {
    "utf-8-sig": "utf-8",
    "utf-16-le": "utf-16le",
    "utf-16-be": "utf-16be",
    "cp874": "windows-874",
    "cp932": "shift_jis",
    "cp949": "euc-kr",
    "cp950": "big5",
    "mac-roman": "macintosh",
}
SIGNATURE_BYTES = 8
# With more NULs or bad bytes than this, a file is not damaged text but some other kind of data.
MAX_DAMAGED_FRACTION = 0.02


@dataclass(frozen=True)
class Member:
    """A file inside an open zip archive."""

    name: str  # the archive's path, a slash, and the path inside the archive
    archive: zipfile.ZipFile
    entry: zipfile.ZipInfo

    def __str__(self) -> str:
        return self.name


Source = str | Path
File = Source | Member


def name_of(source: File) -> str:
    return "standard input" if source == STDIN else str(source)


def kind_of(source: File) -> str:
    """Returns the file's extension in lower case, ignoring .gz: `.csv` for NOTES.CSV.gz."""
    return Path(str(source).lower().removesuffix(".gz")).suffix


def is_gzip(source: File) -> bool:
    return str(source).lower().endswith(".gz")


@contextmanager
def open_bytes(source: File) -> Iterator[IO[bytes]]:
    """Opens a file, gzip file, zip member or stdin as bytes. Read errors become InputErrors."""
    with file_errors(source, "read", "Check the path and its permissions."):
        try:
            with _open(source) as file:
                yield file
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            packing = "zip" if isinstance(source, Member) else "gzip"
            raise InputError(
                f"{source}: damaged {packing} ({first_line(error)}). Compress it again."
            ) from error


def _open(source: File) -> AbstractContextManager[Any]:
    if isinstance(source, Member):
        return source.archive.open(source.entry)
    if source == STDIN:
        return nullcontext(sys.stdin.buffer)
    return gzip.open(source) if is_gzip(source) else open(source, "rb")


def read_bytes(source: File, limit: int = MAX_BINARY_FILE) -> bytes:
    with open_bytes(source) as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise UnreadableError(source, f"larger than the limit of {size_in_words(limit)}. Split it.")
    return content


def read_chunks(source: File, encoding: str = "utf-8", lenient: bool = False) -> Iterator[str]:
    """Yields a file's text. With `lenient`, a few NULs or bad bytes are allowed, as in a log."""
    with open_bytes(source) as file:
        first = file.read(CHUNK_BYTES)
        blocks = itertools.chain([first], iter(lambda: file.read(CHUNK_BYTES), b""))
        yield from decoded(blocks, source, encoding, lenient and _is_text(first, encoding))


def _is_text(block: bytes, encoding: str) -> bool:
    text: str = webencodings.decode(block, encoding, errors="replace")[0]
    nuls = 0 if text.startswith('{"') else text.count("\0")  # a crash may pad a log with many
    return text.count("\ufffd") + nuls <= MAX_DAMAGED_FRACTION * len(text)


def decoded(
    blocks: Iterable[bytes], source: File, encoding: str, lenient: bool = False
) -> Iterator[str]:
    """Decodes blocks of bytes into text with LF line ends.

    A byte-order mark overrides `encoding`.
    """
    require_encoding(encoding)
    decoder = webencodings.IncrementalDecoder(encoding, errors="replace" if lenient else "strict")
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    start = b""
    for block in itertools.chain(blocks, [b""]):
        start = start or block[:SIGNATURE_BYTES]
        try:
            text = line_ends.decode(decoder.decode(block, final=not block), final=not block)
        except UnicodeDecodeError as error:
            holds_nul = b"\0" in error.object and not error.encoding.startswith("utf-16")
            _refuse_binary(source, start, holds_nul)
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{name_of(source)}, line {line}: byte 0x{error.object[error.start]:02X} is not "
                f"valid {error.encoding.upper()}. Save the file as UTF-8, or give "
                f"{spelled('encoding')} with its encoding, such as {ENCODINGS}."
            ) from error
        if "\0" in text and not lenient:
            _refuse_binary(source, start, text.count("\0") > MAX_DAMAGED_FRACTION * len(text))
            line += text.count("\n", 0, text.index("\0"))
            raise UnreadableError(
                name_of(source), f"line {line} holds a NUL byte, as a binary file does. Remove it."
            )
        line += text.count("\n")
        if text:
            yield text


def require_encoding(encoding: str) -> None:
    if webencodings.lookup(encoding) is not None:
        return
    try:
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        name = ""
    label = webencodings.lookup(PYTHON_NAMES.get(name, name.replace("_", "-")))
    way_out = f"Give {spelled('encoding', label.name)}" if label else f"Try {ENCODINGS}"
    raise InputError(f"{spelled('encoding', encoding)}: not a known name. {way_out}.")


def _refuse_binary(source: File, start: bytes, looks_binary: bool) -> None:
    if known := binary.known_format(kind_of(source), start):
        raise UnreadableError(name_of(source), known)
    if looks_binary:
        raise UnreadableError(
            name_of(source),
            "this is a binary file, not text. Export it as plain text; "
            f"if it is UTF-16 without a byte-order mark, give {spelled('encoding', 'utf-16le')}.",
        )


def read_text(source: File, encoding: str = "utf-8", limit: int = MAX_WHOLE_FILE) -> str:
    return joined(read_chunks(source, encoding), source, limit)


def joined(chunks: Iterable[str], source: File, limit: int = MAX_WHOLE_FILE) -> str:
    kept = []
    size = 0
    for chunk in chunks:
        kept.append(chunk)
        size += len(chunk)
        if size > limit:
            raise too_long(name_of(source), limit)
    return "".join(kept)


def peek(chunks: Iterator[str], size: int) -> tuple[str, Iterator[str]]:
    """Returns the first `size` characters, and an iterator that still yields the whole text."""
    read = []
    missing = size
    while missing > 0 and (chunk := next(chunks, None)) is not None:
        read.append(chunk)
        missing -= len(chunk)
    start = "".join(read)
    return start[:size], itertools.chain([start] if start else [], chunks)


def lines_of(chunks: Iterable[str], source: File, end: str = "\n") -> Iterator[str]:
    """Regroups chunks of text into lines. Only `end` ends a line, and it is kept in the line."""
    unfinished: list[str] = []
    for chunk in chunks:
        *whole, rest = chunk.split(end)
        if whole:
            whole[0] = "".join([*unfinished, whole[0]])
            unfinished = []
        yield from (line + end for line in whole)
        unfinished.append(rest)
        if sum(map(len, unfinished)) > MAX_WHOLE_FILE:
            raise too_long(f"a line or text of {name_of(source)}", MAX_WHOLE_FILE)
    if last := "".join(unfinished):
        yield last


def too_long(what: str, limit: int) -> InputError:
    return InputError(f"{what}: longer than the limit of {size_in_words(limit)}. Split or cut it.")


def read_toml(source: Source, encoding: str = "utf-8") -> dict[str, Any]:
    text = read_text(source, encoding, limit=MAX_TOML)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{name_of(source)}: not valid TOML: {first_line(error)}. "
            "Write lines such as name = value."
        ) from error


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
