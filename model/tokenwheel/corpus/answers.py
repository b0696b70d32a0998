"""A log → a model's answers, each with its record's id. What people wrote is left out."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenwheel.corpus import archives, editing
from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.documents.readers import is_document, read_document
from tokenwheel.corpus.editing import END
from tokenwheel.corpus.files import File, Source, kind_of, name_of, peek, read_chunks
from tokenwheel.corpus.formats import START
from tokenwheel.corpus.names import expand
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns, json_files
from tokenwheel.corpus.records.conversations import is_conversation, turn_of
from tokenwheel.corpus.records.fields import MAX_DEPTH, Query, Record, key_of, values_at
from tokenwheel.corpus.records.readers import has_records, records_in
from tokenwheel.corpus.sources import document_parts, edited
from tokenwheel.progress import Progress, counted

RESPONSE = re.compile(r'"choices"\s*:\s*\[\s*\{')
ID_NAMES = ("custom_id", "id")  # In a batch's results, the first is the user's own.
ANSWER_NAMES = ("text", "response", "completion", "answer", "output")
THOUGHT_NAMES = ("reasoning_content", "reasoning", "thinking")
PLAIN_KINDS = (".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".log", ".md")


@dataclass(frozen=True)
class Label:
    """Which answer this is."""

    file: str
    id: str | int  # The record's own, or else its number in the file.
    turn: int = 1  # Among the answers of that record.


Part = tuple[Label, str, bool]  # Some of an answer, and whether the answer ends there.


class Answers:
    """The answers in some files. A long one comes in parts, so that none is held whole."""

    def __init__(self, data: Sequence[Source], reading: Reading, progress: Progress) -> None:
        self.reading = reading
        self.progress = progress
        self.notices = Notices()
        self.sources = dict(pair for name in data for pair in expand(name, self.notices))
        self.removers = [editing.remover(pattern) for pattern in reading.remove]
        self.size = _size_of(self.sources)
        self.done = 0
        self.count = 0

    def __iter__(self) -> Iterator[Part]:
        for source, named in self._files():
            count = self.count
            try:
                for label, text, ends in self._parts(source):
                    self.count += ends
                    yield label, text, ends
            except UnreadableError as error:
                if named or self.count > count:
                    raise
                self.notices.skip(source, error.reason)
        self.notices.tell(self.progress)

    def _files(self) -> Iterator[tuple[File, bool]]:
        """Yields each file, and whether the user named it outright."""
        for source, named in self.sources.items():
            if not archives.is_archive(source):
                yield source, named
                continue
            with archives.open_archive(source) as archive:
                for member in archives.members_of(archive, str(source), self.notices):
                    yield member, False

    def _parts(self, source: File) -> Iterator[Part]:
        reading = self.reading
        name = name_of(source)
        asked = columns.asked_fields(reading)
        kind = kind_of(source)
        if has_records(source) and kind != ".json":
            records = records_in(source, reading.encoding, asked, reading.records, self.notices)
            return self._of_records(name, records)
        if is_document(source):
            chunks = read_document(source, reading.encoding, reading.raw, self.notices)
            return self._of_text(name, chunks)
        start, chunks = peek(read_chunks(source, reading.encoding), START)
        is_log = reading.asks_for_records or kind not in (".txt", ".md")
        if kind == ".json" or (is_log and json_files.looks_like_records(start)):
            # Most of the text is in a response's choices, but the response is what has the id.
            responses = "." if RESPONSE.search(start) and not asked else None
            query = Query(reading.encoding, asked, reading.records or responses, self.notices)
            return self._of_records(name, json_files.records_in_text(source, chunks, query))
        return self._of_text(name, chunks)

    def _of_text(self, name: str, chunks: Iterator[str]) -> Iterator[Part]:
        number = 1
        for text, ends in document_parts(edited(_ended(chunks), self.reading, self.removers)):
            self._advance(text)
            yield Label(name, number), text, ends
            number += ends

    def _of_records(self, name: str, records: Iterator[Record]) -> Iterator[Part]:
        one_each = self._one_for_each_answer(name, records)
        for (_, fields), text in columns.texts_of(one_each, name, self.reading, self.notices):
            assert isinstance(fields, _Labelled)
            for part, ends in document_parts(edited([text + END], self.reading, self.removers)):
                yield fields.label, part, ends

    def _one_for_each_answer(self, name: str, records: Iterator[Record]) -> Iterator[Record]:
        """Makes a record of each answer. A record of no known shape is passed on whole."""
        column = self.reading.text_column
        for number, (place, fields) in enumerate(records, 1):
            self._advance(repr(fields))
            answers = None if self.reading.template else answers_in(fields, column)
            if answers == []:
                self.notices.without_text[name] += 1
            if answers is not None:
                each = [{column or "text": text} for text in answers]
            elif self.reading.template or column:
                each = [dict(fields)]
            else:  # An id is never taken for the text, even where there is nothing else.
                each = [{key: fields[key] for key in fields if key.lower() not in ID_NAMES}]
            for turn, kept in enumerate(each, 1):
                yield place, _Labelled(kept, Label(name, _id_of(fields) or number, turn))

    def _advance(self, text: str) -> None:
        self.done += len(text.encode())
        self.progress.advance("Scanning", self.done, self.size, counted(self.count, "text"))


class _Labelled(dict[str, Any]):
    """A record's fields, with a label that cannot be taken for a column."""

    def __init__(self, fields: Mapping[str, object], label: Label) -> None:
        super().__init__(fields)
        self.label = label


def answers_in(fields: Mapping[str, object], column: str | None = None) -> list[object] | None:
    """Returns what a model wrote in a record, or None if the record's shape does not tell."""
    if column:
        talks = [value for value in values_at(fields, column) if is_conversation(value)]
        return _assistant_turns(talks) if talks else None
    objects = list(_objects(fields))
    # A log of requests holds the earlier turns too, which are in earlier records.
    choices = [choice for each in objects for choice in _objects_in(each.get("choices"))]
    if choices:
        return _assistant_turns(choices) or [choice.get("text") for choice in choices]
    if turn_of(fields):
        return _assistant_turns(fields)
    named = (fields.get(key_of(fields, name) or "") for name in ANSWER_NAMES)
    texts: list[object] = [text for text in named if isinstance(text, str)]
    last = texts[:1]
    if any(map(turn_of, objects)):
        turns = _assistant_turns(fields)
        return turns if last == turns[-1:] else turns + last
    return last or None


def _assistant_turns(value: object) -> list[object]:
    """A model that got stuck while thinking has no content, so there its thoughts are taken."""
    turns = []
    for message in _objects(value):
        role, content = turn_of(message) or (None, None)
        if role == "assistant":
            thoughts = (message[name] for name in THOUGHT_NAMES if message.get(name))
            turns.append(content or next(thoughts, ""))
    return turns


def _objects(value: object, depth: int = 0) -> Iterator[dict[str, Any]]:
    """Yields every object in a value, at any depth, in order."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list) and depth < MAX_DEPTH:
        for inner in value:
            if isinstance(inner, dict | list):
                yield from _objects(inner, depth + 1)


def _objects_in(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _id_of(fields: Mapping[str, object]) -> str:
    ids = (fields.get(key_of(fields, name) or "") for name in ID_NAMES)
    return next((str(id_) for id_ in ids if isinstance(id_, str | int)), "")


def _ended(chunks: Iterable[str]) -> Iterator[str]:
    yield from chunks
    yield END


def _size_of(sources: Iterable[Source]) -> int | None:
    """Returns the bytes to be read, where the files' sizes tell."""
    size = 0
    for source in sources:
        if kind_of(source) not in PLAIN_KINDS or str(source).lower().endswith(".gz"):
            return None
        size += os.path.getsize(source) if os.path.isfile(source) else 0
    return size or None
