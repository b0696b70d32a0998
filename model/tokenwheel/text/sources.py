"""Whatever the user names as DATA → one stream of text, with END after each document."""

import glob
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenwheel.errors import InputError, file_errors
from tokenwheel.progress import SILENT, Progress, counted
from tokenwheel.text import builtin
from tokenwheel.text.files import STDIN, BinaryFileError, Source, name_of, read_chunks
from tokenwheel.text.records import HUB_PREFIX, has_records, read_column

END = "\0"  # no text holds it: a file with NUL is refused as binary
END_OF_TEXT = "<|endoftext|>"
TYPED_END = re.compile(re.escape(END_OF_TEXT) + "\n?")


@dataclass(frozen=True)
class Reading:
    """How to read a source: the flags of the same names."""

    encoding: str = "utf-8"
    text_column: str | None = None
    lines: bool = False


def corpus_name(data: Sequence[Source]) -> str:
    """A name for the model's folder."""
    if not data:
        return "python-manual"
    if data[0] == STDIN:
        return "stdin"
    path = Path(str(data[0]).removeprefix(HUB_PREFIX))
    while not path.exists() and glob.has_magic(str(path)):
        path = path.parent
    name = Path(os.path.abspath(path)).name
    stem = name if path.is_dir() else Path(re.sub(r"(?i)\.gz$", "", name)).stem
    return re.sub(r"[^\w.-]+", "-", stem).strip(".-") or "model"


def read_corpus(data: Sequence[Source], reading: Reading, progress: Progress) -> Iterator[str]:
    if not data:
        yield from _with_ends([builtin.python_manual(), END], reading.lines)
    skipped: Counter[str] = Counter()
    # Every name is checked before any is read, and a file named twice is read once.
    sources = dict(pair for name in data for pair in _expand(name, skipped))
    for source, named in sources.items():
        chunks = _read_source(source, reading, end_last_line=True)
        try:
            first = next(chunks, END)
        except BinaryFileError:
            if named:
                raise
            skipped["binary file"] += 1
            continue
        yield from itertools.chain([first], chunks)
    if skipped:
        progress.notice(f"Skipped {' and '.join(counted(n, what) for what, n in skipped.items())}.")


def read_documents(source: Source, reading: Reading) -> Iterator[tuple[str, bool]]:
    """One file exactly as it is, for scoring: parts of text, and whether each ends a document."""
    if source != STDIN and Path(source).is_dir():
        raise InputError(f"{source}: this is a folder. Name one file.")
    empty = True
    for part in document_parts(_read_source(source, reading, end_last_line=False)):
        empty = False
        yield part
    if empty:
        raise InputError(f"{name_of(source)}: there is no text in it. Name a file that has some.")


def whole_documents(parts: Iterable[tuple[str, bool]], limit: int) -> tuple[list[str], bool]:
    """The first `limit` characters as documents, and whether that was all."""
    documents = [""]
    for text, ends in parts:
        documents[-1] += text[:limit]
        if (limit := limit - len(text)) < 0:
            break
        if ends:
            documents.append("")
    return [text for text in documents if text], limit >= 0


def document_parts(chunks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Drops documents that are empty or all white space."""
    blank_start, started = "", False
    for chunk in chunks:
        parts = chunk.split(END)
        for index, text in enumerate(parts, 1):
            ends = index < len(parts)
            if started or (text and not text.isspace()):
                yield blank_start + text, ends
                blank_start, started = "", not ends
            else:
                blank_start = "" if ends else blank_start + text


def _expand(name: Source, skipped: Counter[str]) -> Iterator[tuple[Source, bool]]:
    """The sources that a name stands for, each with whether the user named it outright."""
    if name == STDIN:
        yield name, True
    elif "\n" in str(name) and not os.path.exists(name):
        raise InputError(f"{str(name)[:40]!r}…: this is text, not a path. Save it in a file.")
    elif os.path.exists(name):
        yield from _walk(Path(name), skipped) if os.path.isdir(name) else [(Path(name), True)]
    elif name == "shakespeare":
        yield builtin.shakespeare(), True
    elif str(name).startswith(HUB_PREFIX):
        yield str(name), True
    elif matches := _glob(Path(name).expanduser()):
        for path in matches:
            yield from _walk(path, skipped) if path.is_dir() else [(path, False)]
    else:
        raise InputError(f"{name}: no such file or folder. Check the path.")


def _glob(pattern: Path) -> list[Path]:
    # The part that exists is a name, never a pattern: "notes [2024]/*.txt".
    root = next((parent for parent in pattern.parents if os.path.isdir(parent)), Path())
    matches = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)
    return sorted(root / match for match in matches)


def _walk(folder: Path, skipped: Counter[str]) -> Iterator[tuple[Source, bool]]:
    with file_errors(folder, "listed", "Check its permissions."):
        entries = sorted(folder.iterdir())
    for path in entries:
        if path.name.startswith("."):
            skipped["hidden file"] += 1
        elif path.is_file():
            yield path, False
        elif path.is_symlink() or not path.is_dir():
            skipped["linked folder or special file"] += 1
        elif (path / "tokenwheel.json").exists():  # training on "." must not read runs/
            skipped["model folder"] += 1
        else:
            yield from _walk(path, skipped)


def _read_source(source: Source, reading: Reading, end_last_line: bool) -> Iterator[str]:
    if has_records(source):
        texts = read_column(source, reading.encoding, reading.text_column)
        return _with_ends((text + END for text in texts), reading.lines)
    return _with_ends(_text_file(source, reading.encoding, end_last_line), reading.lines)


def _text_file(source: Source, encoding: str, end_last_line: bool) -> Iterator[str]:
    chunk = "\n"
    for chunk in read_chunks(source, encoding):
        yield chunk
    yield "\n" + END if end_last_line and not chunk.endswith("\n") else END


def _with_ends(chunks: Iterable[str], lines: bool) -> Iterator[str]:
    """A typed end-of-text, even one cut by a chunk's edge, becomes END; so may each line end."""
    held = ""
    for chunk in chunks:
        text = held + chunk
        cut = text.rfind("<", -len(END_OF_TEXT))
        if cut < 0 or not END_OF_TEXT.startswith(text[cut:]):
            cut = len(text)
        text, held = TYPED_END.sub(END, text[:cut]), text[cut:]
        yield text.replace("\n", END) if lines else text


def documents_of(
    source: Source, reading: Reading, limit: int, progress: Progress = SILENT
) -> list[str]:
    documents, whole = whole_documents(read_documents(source, reading), limit)
    if not whole:
        progress.notice(f"{name_of(source)}: using its first {limit:,} characters.")
    return documents
