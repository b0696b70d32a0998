"""The user's prompts and finished texts, from files or lists."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tokenwheel.comparison.prompts import MAX_PROMPTS, Prompt
from tokenwheel.corpus.builtin import sums
from tokenwheel.corpus.files import Source, kind_of, name_of, read_lines, require_unicode
from tokenwheel.corpus.records.fields import key_of
from tokenwheel.corpus.records.readers import (
    Record,
    field,
    has_records,
    read_records,
    required_field,
)
from tokenwheel.decoding.text.chat import conversation, is_conversation
from tokenwheel.errors import InputError, about
from tokenwheel.measures.answers import normalised

MAX_GROUPS = 50
ANSWER_SEPARATOR = "|"  # in a table's cell, which cannot hold a list


def read_prompts(given: Source | Iterable[Any], encoding: str, count: int | None) -> list[Prompt]:
    """From one prompt a line, from records, or from a list of texts, records or conversations."""
    name = "prompts"
    if given == sums.NAME and not os.path.exists(sums.NAME):
        given = sums.questions()
    if isinstance(given, str | os.PathLike):
        name = name_of(given)
        found = _from_file(given, encoding)
    else:
        found = (_from_item(item, number) for number, item in enumerate(given, 1))
    prompts = list(itertools.islice(found, count or MAX_PROMPTS + 1))
    _require_some(len(prompts), name, "prompt")
    prompts = _with_groups_merged(prompts)
    if len({prompt.group for prompt in prompts}) > MAX_GROUPS:
        raise InputError(f"{name}: more than the limit of {MAX_GROUPS} groups. Merge some.")
    return prompts


def _with_groups_merged(prompts: list[Prompt]) -> list[Prompt]:
    """Facts and facts are one group, under the name that comes first."""
    names: dict[str, str | None] = {}
    return [
        dataclasses.replace(each, group=names.setdefault(normalised(each.group or ""), each.group))
        for each in prompts
    ]


def _from_file(source: Source, encoding: str) -> Iterator[Prompt]:
    if not has_records(source):
        return (Prompt(line) for line in _lines(source, encoding))
    records = read_records(source, encoding, ["prompt", "messages"])
    in_table = kind_of(source) in (".csv", ".tsv")
    return (_from_record(record, in_table) for record in records if record[1])


def _from_item(item: object, number: int) -> Prompt:
    place = f"prompt {number}"
    if is_conversation(item):
        item = {"messages": item}
    if isinstance(item, Mapping):
        return _from_record((place, item))
    return Prompt(require_unicode(item, place))  # type: ignore[arg-type]


def _from_record(record: Record, in_table: bool = False) -> Prompt:
    place, fields = record
    human = field(record, "continuation")
    listed = fields.get(key_of(fields, "messages") or key_of(fields, "prompt") or "")
    messages = None
    if isinstance(listed, list):
        with about(place):
            messages = conversation(listed)
        if len(messages) > 1 and messages[-1]["role"] == "assistant":
            human = messages.pop()["content"]
        text = messages[-1]["content"]
    else:
        text = required_field(record, "prompt")
    return Prompt(
        text,
        human_text=human or None,
        messages=messages,
        answers=_answers(record, in_table),
        group=(_plain(record, fields.get(key_of(fields, "group") or "")) or "").strip() or None,
    )


def _answers(record: Record, in_table: bool) -> tuple[str, ...]:
    fields = record[1]
    given = fields.get(key_of(fields, "answer") or key_of(fields, "answers") or "")
    if in_table and isinstance(given, str):
        given = given.split(ANSWER_SEPARATOR)
    answers = (_plain(record, each) for each in (given if isinstance(given, list) else [given]))
    return tuple(answer.strip() for answer in answers if answer and answer.strip())


def _plain(record: Record, value: object) -> str | None:
    """A number or a truth value will do for an answer or a group."""
    is_number = isinstance(value, int | float) and value == value  # NaN is an empty cell
    return field(
        (record[0], {"answer or group": str(value) if is_number else value}), "answer or group"
    )


def read_texts(source: Source, encoding: str) -> list[str]:
    """What some other system wrote: records with `continuation` or `text`, or one text a line."""
    if has_records(source):
        records = (r for r in read_records(source, encoding, ["text", "continuation"]) if r[1])
        found: Iterable[str] = (
            required_field(r, "text" if field(r, "continuation") is None else "continuation")
            for r in records
        )
    else:
        found = _lines(source, encoding)
    return checked_texts(found, name_of(source))


def checked_texts(found: Iterable[str], name: str) -> list[str]:
    texts = [require_unicode(text, name) for text in itertools.islice(found, MAX_PROMPTS + 1)]
    _require_some(len(texts), name, "text")
    return texts


def _lines(source: Source, encoding: str) -> Iterator[str]:
    json_starts = '{"prompt"', '{"text"', '{"messages"'
    for number, line in enumerate(read_lines(source, encoding), 1):
        if number == 1 and line.startswith(json_starts) and kind_of(source) != ".txt":
            raise InputError(f"{name_of(source)}: this looks like JSONL. Put it in a .jsonl file.")
        if line.strip():
            yield line.rstrip()


def _require_some(count: int, name: str, noun: str) -> None:
    if not count:
        raise InputError(f"{name}: there is no {noun} in it. Write one a line.")
    if count > MAX_PROMPTS:
        raise InputError(f"{name}: more than the limit of {MAX_PROMPTS:,} {noun}s. Use fewer.")
