"""Reads all the DATA arguments into one stream of text, with END after each document."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress

from tokenwheel.corpus import archives, builtin, editing, hints
from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.documents import gutenberg
from tokenwheel.corpus.documents.readers import is_document, read_document
from tokenwheel.corpus.editing import END, document_parts
from tokenwheel.corpus.files import PEEK_CHARACTERS, File, Source, name_of, peek
from tokenwheel.corpus.names import expand
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns, json_files
from tokenwheel.corpus.records.fields import Query, Record
from tokenwheel.corpus.records.readers import has_records, read_by_format
from tokenwheel.errors import InputError, spelled
from tokenwheel.progress import SILENT, Progress

FEW_FILES = 10  # with more, the files themselves are the documents, and no hint is given


class Reader:
    def __init__(
        self, data: Sequence[Source], reading: Reading, progress: Progress, training: bool = False
    ) -> None:
        self.data = data
        self.reading = reading
        self.progress = progress
        self.training = training  # if so, add a missing final newline, and give hints
        self.notices = Notices()
        fields = columns.asked_fields(reading)
        self.query = Query(reading.encoding, fields, reading.records, self.notices)
        # Every name is checked before any is read, and a file named twice is read once.
        self.sources = dict(pair for name in data for pair in expand(name, self.notices))

    def chunks(self) -> Generator[str, None, None]:
        """Yields the text of all the sources.

        Warnings about the files are shown when the generator finishes or is closed.
        """
        chunks = self._all_sources()
        removers = [editing.remover(pattern) for pattern in self.reading.remove]
        for remover in removers:
            chunks = remover(chunks)
        if self.reading.separator:
            chunks = editing.split_at(self.reading.separator, chunks)
        with suppress(GeneratorExit):
            yield from editing.with_ends(chunks, self.reading.lines)
            for remover in removers:
                if self.training and not remover.matched:
                    for name in self.data:
                        self.notices.remark(name_of(name), f"{remover.setting} matched nothing.")
        self.notices.tell(self.progress)

    def _all_sources(self) -> Iterator[str]:
        for source, named in self.sources.items():
            yield from self._source(source, named)
        # If no file has the column, its name is probably misspelt.
        if self.notices.lacks_column and not self.notices.found_a_column:
            raise self.notices.lacks_column

    def _source(self, source: File, named: bool) -> Iterator[str]:
        chunks = self._archive(source, named) if archives.is_archive(source) else self._file(source)
        try:
            first = next(chunks, END)
        except UnreadableError as error:
            if named:
                raise
            if isinstance(error, columns.NoColumnError):
                self.notices.lacks_column = self.notices.lacks_column or error
            self.notices.skip(source, error.reason)
            return
        yield first
        yield from chunks

    def _archive(self, source: File, named: bool) -> Iterator[str]:
        for member in archives.members_of(source, self.notices):
            try:
                yield from self._source(member, named=False)
            except InputError as error:
                if named:
                    raise
                # An archive that happens to lie in the folder must not stop the rest.
                self.notices.skip(member, str(error).removeprefix(str(member)).lstrip(":, "))
                yield END

    def _file(self, source: File) -> Iterator[str]:
        name = name_of(source)
        reading = self.reading
        if builtin_name := builtin.name_of(source):
            yield from self._one_document([builtin.CORPORA[builtin_name]()])
            return
        if has_records(source):
            yield from self._record_texts(name, read_by_format(source, self.query))
            return
        text = read_document(source, reading.encoding, reading.raw, self.notices)
        start, text = peek(text, PEEK_CHARACTERS)
        if reading.asks_for_records and json_files.looks_like_records(start):
            records = json_files.records_in_text(source, text, self.query)
            yield from self._record_texts(name, records)
        elif gutenberg.is_book(start) and not reading.raw:
            yield from self._one_document(gutenberg.between_markers(text, source, self.notices))
        else:
            self._suggest_settings(source, start)
            yield from self._one_document(text)

    def _record_texts(self, name: str, records: Iterator[Record]) -> Iterator[str]:
        for _, text in columns.texts_of(records, name, self.reading, self.notices):
            yield text + END

    def _one_document(self, chunks: Iterable[str]) -> Iterator[str]:
        last = "\n"
        for last in filter(None, chunks):
            yield last
        yield "\n" + END if self.training and not last.endswith("\n") else END

    def _suggest_settings(self, source: File, start: str) -> None:
        name = name_of(source)
        if json_files.looks_like_records(start):
            self.notices.remark(
                name,
                "it looks like JSON records, but is read as text, with all their fields. Give "
                f"{spelled('text_column')} with the field that holds the text, "
                "or '?' to list them.",
            )
            return
        if self.reading.asks_for_records:
            self.notices.remark(name, "it has no records, so all of its text is read.")
        is_split = self.reading.lines or self.reading.separator or len(self.sources) > FEW_FILES
        if self.training and not (is_split or is_document(source) or self.notices.hint):
            self.notices.hint = hints.hint_for(name, start)


def read_corpus(
    data: Sequence[Source], reading: Reading, progress: Progress
) -> Generator[str, None, None]:
    """Yields the text to train on.

    If you stop early, close the generator, so that it shows its warnings about the files.
    """
    return Reader(data, reading, progress, training=True).chunks()


def read_documents(
    source: Source, reading: Reading, progress: Progress = SILENT
) -> Generator[tuple[str, bool], None, None]:
    """Yields a source's documents as (text, is_last_part). A long document has several parts."""
    empty = True
    with closing(Reader([source], reading, progress).chunks()) as chunks:
        for part in document_parts(chunks):
            empty = False
            yield part
    if empty:
        raise InputError(f"{name_of(source)}: there is no text in it. Name a file that has some.")


def documents_of(
    source: Source, reading: Reading, limit: int, progress: Progress = SILENT
) -> list[str]:
    """Returns a source's documents, up to `limit` characters in all."""
    documents = [""]
    room = limit
    with closing(read_documents(source, reading, progress)) as parts:
        for text, ends in parts:
            documents[-1] += text[:room]
            room -= len(text)
            if room < 0:
                progress.notice(f"{name_of(source)}: using its first {limit:,} characters.")
                break
            if ends:
                documents.append("")
    return [text for text in documents if text]
