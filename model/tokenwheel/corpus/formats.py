"""One file → its text, by its format, with END after each document."""

from collections.abc import Iterator

from tokenwheel.corpus import hints
from tokenwheel.corpus.documents import gutenberg
from tokenwheel.corpus.documents.readers import is_document, read_document
from tokenwheel.corpus.editing import END
from tokenwheel.corpus.files import File, name_of, peek, read_chunks
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns, json_files
from tokenwheel.corpus.records.fields import Query
from tokenwheel.corpus.records.readers import has_records, records_in
from tokenwheel.errors import spelled

START = 50_000  # characters that show what kind of text a file holds


def read_file(
    source: File, reading: Reading, notices: Notices, end_last_line: bool
) -> Iterator[str]:
    name = name_of(source)
    asked = columns.asked_fields(reading)
    if has_records(source):
        records = records_in(source, reading.encoding, asked, reading.records, notices)
    else:
        if is_document(source):
            chunks = read_document(source, reading.encoding, reading.raw, notices)
        else:
            chunks = read_chunks(source, reading.encoding)
        start, chunks = peek(chunks, START)
        if gutenberg.is_book(start) and not reading.raw:
            kept = f"{spelled('raw', True)} keeps them"
            notices.remark(name, f"left out Project Gutenberg's header and licence; {kept}.")
            yield from _one_document(gutenberg.between_markers(chunks, source), end_last_line)
            return
        if not (reading.asks_for_records and json_files.looks_like_records(start)):
            _suggest_settings(source, start, reading, notices)
            yield from _one_document(chunks, end_last_line)
            return
        query = Query(reading.encoding, asked, reading.records, notices)
        records = json_files.records_in_text(source, chunks, query)
    for _, text in columns.texts_of(records, name, reading, notices):
        yield text + END


def _suggest_settings(source: File, start: str, reading: Reading, notices: Notices) -> None:
    name = name_of(source)
    if json_files.looks_like_records(start):
        notices.remark(
            name,
            "it looks like JSON records, but is read as text, with all their fields. Give "
            f"{spelled('text_column')} with the field that holds the text, or '?' to list them.",
        )
        return
    if reading.asks_for_records:
        notices.remark(name, "it has no records, so all of its text is read.")
    wants_hint = not (is_document(source) or reading.lines or reading.separator or notices.hint)
    if wants_hint and (hint := hints.hint_for(start)):
        notices.hint = f"Hint: {name} is one document, but {hint}"


def _one_document(chunks: Iterator[str], end_last_line: bool) -> Iterator[str]:
    last = "\n"
    for last in filter(None, chunks):
        yield last
    yield "\n" + END if end_last_line and not last.endswith("\n") else END
