"""A log → a model's answers, each with its record's id. What people wrote is left out."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenwheel.corpus.documents.readers import is_document
from tokenwheel.corpus.editing import END, document_parts
from tokenwheel.corpus.files import File, Source, is_gzip, kind_of
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns, json_files
from tokenwheel.corpus.records.conversations import is_conversation, turn_of
from tokenwheel.corpus.records.fields import MAX_DEPTH, Query, Record, key_of, values_at
from tokenwheel.corpus.sources import Reader
from tokenwheel.errors import InputError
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


class Answers(Reader):
    """The answers in some files. A long one comes in parts, so that none is held whole."""

    def __init__(self, data: Sequence[Source], reading: Reading, progress: Progress) -> None:
        super().__init__(data, reading, progress)
        self.size = _size_of(self.sources)
        self.done = 0
        self.count = 0
        # Edits hold nothing back past a document's end, so these describe the text at hand.
        self.label = Label("", 0)
        self.in_records = False

    def __iter__(self) -> Iterator[tuple[Label, str, bool]]:
        """Yields some of an answer, with its label and whether the answer ends there."""
        for text, ends in document_parts(self.chunks()):
            self.count += ends
            yield self.label, text, ends
            if ends and not self.in_records:
                self.label = Label(self.label.file, int(self.label.id) + 1)

    def json_query(self, source: File, start: str) -> Query | None:
        """A log may have any name. A response is one record, since it is what has the id."""
        is_prose = kind_of(source) in (".txt", ".md") or is_document(source)
        is_log = not is_prose and json_files.looks_like_records(start)
        if not is_log and not super().json_query(source, start):
            return None
        responses = "." if RESPONSE.search(start) and not self.asked else None
        path = self.reading.records or responses
        return Query(self.reading.encoding, self.asked, path, self.notices)

    def of_text(self, name: str, chunks: Iterable[str]) -> Iterator[str]:
        self.label = Label(name, 1)
        self.in_records = False
        for chunk in super().of_text(name, chunks):
            self._advance(chunk)
            yield chunk

    def of_records(self, name: str, records: Iterator[Record]) -> Iterator[str]:
        self.in_records = True
        one_each = self._one_for_each_answer(name, records)
        for (_, fields), text in columns.texts_of(one_each, name, self.reading, self.notices):
            assert isinstance(fields, _Labelled)
            self.label = fields.label
            yield text + END

    def _one_for_each_answer(self, name: str, records: Iterator[Record]) -> Iterator[Record]:
        """Makes a record of each answer. A record of no known shape is passed on whole."""
        column = self.reading.text_column
        for number, (place, fields) in enumerate(records, 1):
            self._advance(repr(fields))
            if _is_chunk(fields):
                raise InputError(f"{place}: this is one chunk of a stream. Save whole answers.")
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


def _is_chunk(fields: Mapping[str, object]) -> bool:
    """A few characters of an answer, as OpenAI or Ollama streams them, could never be stuck."""
    is_ollamas = fields.get("done") is False and ("response" in fields or "message" in fields)
    return is_ollamas or fields.get("object") == "chat.completion.chunk"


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


def _size_of(sources: Iterable[Source]) -> int | None:
    """Returns the bytes to be read, where the files' sizes tell."""
    size = 0
    for source in sources:
        if kind_of(source) not in PLAIN_KINDS or is_gzip(source):
            return None
        size += os.path.getsize(source) if os.path.isfile(source) else 0
    return size or None
