"""One file → its text, by its format, with END after each document."""

from collections.abc import Iterator

from tokenwheel.corpus import hints
from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.documents import gutenberg, readers
from tokenwheel.corpus.editing import END
from tokenwheel.corpus.files import File, binary_file, kind_of, name_of, peek, read_chunks
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns, json_files
from tokenwheel.corpus.records.readers import as_records, has_records, records_in
from tokenwheel.progress import size_in_words

START = 50_000  # characters that show what kind of text a file holds


def read_file(
    source: File, reading: Reading, notices: Notices, end_last_line: bool
) -> Iterator[str]:
    name = name_of(source)
    asked = columns.asked_fields(reading)
    if has_records(source):
        records = records_in(source, reading.encoding, asked, reading.records, notices)
        yield from _each_ended(columns.texts_of(records, name, reading, notices))
        return
    start, chunks = peek(_read_text(source, reading, notices), START)
    if json_files.looks_like_records(start):
        if reading.asks_for_records:
            values = json_files.read_json(source, chunks, asked, reading.records, notices)
            records = as_records(values, asked)
            yield from _each_ended(columns.texts_of(records, name, reading, notices))
            return
        notices.remark(
            name,
            "it looks like JSON records, but is read as text, with all their fields. "
            "Give --text-column with the field that holds the text, or '?' to list them.",
        )
    elif gutenberg.is_book(start) and not reading.raw:
        notices.remark(name, "left out Project Gutenberg's header and licence; --raw keeps them.")
        chunks = gutenberg.between_markers(chunks, source)
    else:
        _remark_on_flags(source, start, reading, notices)
    yield from _as_one_document(chunks, end_last_line)


def _read_text(source: File, reading: Reading, notices: Notices) -> Iterator[str]:
    kind = kind_of(source)
    if kind in readers.BINARY:
        if not reading.documents_extra:
            reason = f"reading {kind[1:].upper()} needs the documents extra. {readers.INSTALL}"
            raise UnreadableError(source, reason)
        return readers.read_document(source)
    if kind in readers.MARKUP and not reading.raw:
        if reading.documents_extra:
            return _without_markup(source, reading.encoding, notices)
        notices.remark(
            source,
            "read with its markup, since the documents extra is missing. "
            f"Give --raw if that is what you want. {readers.INSTALL}",
        )
    return read_chunks(source, reading.encoding)


def _without_markup(source: File, encoding: str, notices: Notices) -> Iterator[str]:
    # WordPad ends its files with a NUL.
    chunks = read_chunks(source, encoding, allow_nul=kind_of(source) == ".rtf")
    markup, chunks = peek(chunks, readers.MAX_MARKUP)
    if len(markup) == readers.MAX_MARKUP:
        limit = size_in_words(readers.MAX_MARKUP)
        notices.remark(source, f"read with its markup, since it is longer than {limit}. Split it.")
        yield from (chunk.replace(END, "") for chunk in chunks)
        return
    markup = markup.rstrip("\0")
    try:
        yield readers.markup_text(source, markup)
    except UnreadableError as error:
        if "\0" in markup:
            raise binary_file(source) from error
        notices.remark(source, f"read as plain text, since {error.reason}")
        yield markup


def _remark_on_flags(source: File, start: str, reading: Reading, notices: Notices) -> None:
    name = name_of(source)
    if reading.asks_for_records:
        notices.remark(name, "it has no records, so all of its text is read.")
    is_plain = kind_of(source) not in (*readers.MARKUP, *readers.BINARY)
    is_split = reading.lines or reading.separator
    if is_plain and not is_split and not notices.hint and (hint := hints.hint_for(start)):
        notices.hint = f"Hint: {name} is one document, but {hint}"


def _each_ended(texts: Iterator[str]) -> Iterator[str]:
    return (text + END for text in texts)


def _as_one_document(chunks: Iterator[str], end_last_line: bool) -> Iterator[str]:
    last = "\n"
    for last in filter(None, chunks):
        yield last
    yield "\n" + END if end_last_line and not last.endswith("\n") else END
