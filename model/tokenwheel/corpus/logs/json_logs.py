"""Reads the records of a JSON or JSONL log. A damaged line is reported and skipped."""

import re
from collections.abc import Iterator
from typing import Any

from tokenwheel.corpus.files import File, joined, kind_of, lines_of, name_of, peek
from tokenwheel.corpus.logs.names import kind_of_name
from tokenwheel.corpus.logs.shapes import known_shape, parse_or_none
from tokenwheel.corpus.records import chatgpt, json_files
from tokenwheel.corpus.records.conversations import is_conversation
from tokenwheel.corpus.records.fields import MAX_DEPTH, Query, Record, items_of, joined_path
from tokenwheel.corpus.records.nested import UnclearListError, find_records

BETWEEN_RECORDS = '}\n{"'  # marks JSONL under any extension, even with a damaged first line
BETWEEN_LISTS = "]\n["  # transformers' pipeline gives a list for each prompt
INDENTED = re.compile(r"\{[ \t]*\n")  # pretty-printed JSON, in which a line is not a record


def looks_like_json(start: str) -> bool:
    return json_files.looks_like_records(start) or BETWEEN_RECORDS in start


def _has_a_record_per_line(source: File, start: str) -> bool:
    named_jsonl = kind_of(source) in json_files.LINES_KINDS and not INDENTED.match(start)
    if named_jsonl and BETWEEN_LISTS in start:
        return True
    return json_files.is_json_lines(start, named_jsonl or BETWEEN_RECORDS in start)


def json_records(source: File, chunks: Iterator[str], query: Query) -> Iterator[Record]:
    name = name_of(source)
    start, chunks = peek(chunks, json_files.LONGEST_FIRST_LINE)
    if _has_a_record_per_line(source, start.lstrip()):
        lines = enumerate(lines_of(chunks, source), 1)
        values = ((f"{name}, line {n}", parse_or_none(line)) for n, line in lines if line.strip())
    else:
        whole = json_files.parse_whole(joined(chunks, source), name, numbers_as_typed=False)
        items = enumerate(_records_of(whole, name, query), 1)
        values = ((f"{name}, record {n}", item) for n, item in items)
    for place, value in values:
        if isinstance(value, str):
            value = {"text": value}
        elif is_conversation(value):
            value = {"messages": value}
        elif isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(record := chatgpt.with_messages(value), dict):
            yield place, record
        elif query.damaged:
            query.damaged(place, "damaged or half-written JSON.")


def _records_of(whole: Any, name: str, query: Query) -> list[Any]:
    if query.path is not None:
        return find_records(whole, name, query)
    if is_conversation(whole) or known_shape(whole):
        return [whole]
    if (items := items_of(whole)) is not None:
        return items
    if query.fields:
        return find_records(whole, name, query)
    if not isinstance(whole, dict) or _has_answer(chatgpt.with_messages(whole)):
        return [whole]
    lists = dict(_lists_in(whole))
    if len(lists) > 1:
        raise UnclearListError(name, ", ".join(lists))
    return next(iter(lists.values()), [whole])


def _has_answer(fields: Any) -> bool:
    return any(
        is_conversation(value)
        or known_shape(value)
        or (isinstance(value, str) and kind_of_name(key) == "reply")
        for key, value in fields.items()
    )


def _lists_in(value: object, path: str = "", depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    if items := items_of(value):
        if isinstance(items[0], dict):
            yield path, items
    elif isinstance(value, dict) and depth < MAX_DEPTH:
        for key, inner in value.items():
            yield from _lists_in(inner, joined_path(path, key), depth + 1)
