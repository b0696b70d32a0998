"""Whatever the user names as DATA → one stream of text, with END after each document."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress

from tokenwheel.corpus import archives, builtin, editing
from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.builtin import manual
from tokenwheel.corpus.editing import END
from tokenwheel.corpus.files import File, Source, name_of
from tokenwheel.corpus.formats import read_file
from tokenwheel.corpus.names import expand
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records.columns import NoColumnError
from tokenwheel.errors import InputError
from tokenwheel.progress import SILENT, Progress

FEW_FILES = 10  # with more, the files themselves are the documents, and no hint is given


def read_corpus(data: Sequence[Source], reading: Reading, progress: Progress) -> Iterator[str]:
    """Yields the text to train on. What the user should know about it is told at the end."""
    return _read(data, reading, progress, training=True)


def read_documents(
    source: Source, reading: Reading, progress: Progress = SILENT
) -> Iterator[tuple[str, bool]]:
    """Yields text to score, with no line end added: its parts, and whether each ends a document."""
    chunks = _read([source], reading, progress, training=False)
    empty = True
    try:
        for part in document_parts(chunks):
            empty = False
            yield part
    finally:
        stop_reading(chunks)
    if empty:
        raise InputError(f"{name_of(source)}: there is no text in it. Name a file that has some.")


def stop_reading(chunks: Iterable[object]) -> None:
    """Ends a reading early, so that its files are closed and its notices told now."""
    if isinstance(chunks, Generator):
        chunks.close()


def _read(
    data: Sequence[Source], reading: Reading, progress: Progress, training: bool
) -> Iterator[str]:
    notices = Notices()
    # Every name is checked before any is read, and a file named twice is read once.
    sources = dict(pair for name in data for pair in expand(name, notices))
    removers = [editing.remover(pattern) for pattern in reading.remove]

    def chunks() -> Iterator[str]:
        if not data:
            yield manual.prose() + END
        for source, named in sources.items():
            yield from _read_source(source, named, reading, notices, training)
        if notices.lacks_column and not notices.found_a_column:  # the name may be misspelt
            raise notices.lacks_column

    with suppress(GeneratorExit):  # the reader has enough, as at max_bytes
        yield from edited(chunks(), reading, removers)
        for remover in removers:
            if training and not remover.matched:
                for name in data:
                    notices.remark(name_of(name), f"{remover.setting} matched nothing.")
    if not training or len(sources) > FEW_FILES or any(map(builtin.name_of, data)):
        notices.hint = None
    notices.tell(progress)


def edited(
    chunks: Iterable[str], reading: Reading, removers: Sequence[editing.Replacer]
) -> Iterator[str]:
    for remover in removers:
        chunks = remover(chunks)
    if reading.separator:
        chunks = editing.split_at(reading.separator, chunks)
    return editing.with_ends(chunks, reading.lines)


def _read_source(
    source: File, named: bool, reading: Reading, notices: Notices, training: bool
) -> Iterator[str]:
    """Yields a file's text. One that has none is refused if it was `named`, and else skipped."""
    if archives.is_archive(source):
        chunks = _read_archive(source, named, reading, notices, training)
    else:
        chunks = read_file(source, reading, notices, end_last_line=training)
    try:
        first = next(chunks, END)
    except UnreadableError as error:
        if named:
            raise
        if isinstance(error, NoColumnError):
            notices.lacks_column = notices.lacks_column or error
        notices.skip(source, error.reason)
        return
    yield first
    yield from chunks


def _read_archive(
    source: File, named: bool, reading: Reading, notices: Notices, training: bool
) -> Iterator[str]:
    with archives.open_archive(source) as archive:
        for member in archives.members_of(archive, str(source), notices):
            try:
                yield from _read_source(member, False, reading, notices, training)
            except InputError as error:
                if named:
                    raise
                # An archive that happens to lie in the folder must not stop the rest.
                notices.skip(member, str(error).removeprefix(str(member)).lstrip(":, "))
                yield END


def whole_documents(parts: Iterable[tuple[str, bool]], limit: int) -> tuple[list[str], bool]:
    """Returns the first `limit` characters as documents, and whether that was all."""
    documents = [""]
    for text, ends in parts:
        documents[-1] += text[:limit]
        limit -= len(text)
        if limit < 0:
            stop_reading(parts)
            break
        if ends:
            documents.append("")
    return [text for text in documents if text], limit >= 0


def document_parts(chunks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yields parts of text, and whether each ends a document. Blank documents are dropped."""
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


def documents_of(
    source: Source, reading: Reading, limit: int, progress: Progress = SILENT
) -> list[str]:
    """Returns a source's documents, up to `limit` characters in all."""
    documents, whole = whole_documents(read_documents(source, reading, progress), limit)
    if not whole:
        progress.notice(f"{name_of(source)}: using its first {limit:,} characters.")
    return documents
