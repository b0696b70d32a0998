"""The user's prompts and finished texts, from lists or from files that `train` can read."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tokenwheel.comparison.prompts import Prompt
from tokenwheel.comparison.settings import MAX_PROMPTS
from tokenwheel.corpus import archives
from tokenwheel.corpus.answers import THOUGHT_NAMES, Answers
from tokenwheel.corpus.builtin import sums
from tokenwheel.corpus.files import STDIN, Source, kind_of, name_of
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns
from tokenwheel.corpus.records.fields import Record, key_of, messages_of
from tokenwheel.corpus.records.readers import field, has_records, records_in, required_field
from tokenwheel.corpus.sources import read_documents
from tokenwheel.decoding.text.chat import conversation, is_conversation
from tokenwheel.errors import InputError, about, require_unicode
from tokenwheel.measures.answers import normalised
from tokenwheel.measures.continuations import Continuation, Finish, split_thinking
from tokenwheel.progress import SILENT, Progress

MAX_GROUPS = 50
ANSWER_SEPARATOR = "|"  # in a table's cell, which cannot hold a list
TABLES = ".csv", ".tsv", ".xlsx", ".xlsm"
JSON_STARTS = '{"prompt"', '{"text"', '{"messages"'
Item = TypeVar("Item")


def read_prompts(
    given: Source | Iterable[Any], reading: Reading, count: int | None, progress: Progress = SILENT
) -> list[Prompt]:
    """From one prompt a line, from records, or from a list of texts, records or conversations."""
    name = "prompts"
    if given == sums.NAME and not os.path.exists(sums.NAME):
        given = sums.questions()
    if not isinstance(given, str | os.PathLike):
        found = (_from_item(item, number) for number, item in enumerate(given, 1))
    elif has_records(given):
        name = name_of(given)
        records = _records(given, reading, ["prompt", "messages"], progress)
        in_table = kind_of(given) in TABLES
        found = (_from_record(_with_prompt(record, reading), in_table) for record in records)
    else:
        name = name_of(given)
        parts = read_documents(given, _one_a_line(given, reading), progress)
        found = (Prompt(text) for text in _whole(given, parts))
    prompts = _with_groups_merged(_limited(itertools.islice(found, count), name, "prompt"))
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


def _with_prompt(record: Record, reading: Reading) -> Record:
    """Makes the column or template that the user chose the record's prompt."""
    if not columns.asked_fields(reading):
        return record
    place, fields = record
    _, text = next(columns.texts_of(iter([record]), place, reading, Notices()), (record, ""))
    others = {key: fields[key] for key in fields if key.lower() not in ("prompt", "messages")}
    return place, others | {"prompt": text}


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
    keys = (key_of(fields, name) for name in ("messages", "conversations", "prompt"))
    listed = fields.get(next(filter(None, keys), ""))
    messages = None
    if isinstance(listed, list):
        with about(place):
            messages = conversation(messages_of(listed, fields.get("system")))
        if len(messages) > 1 and messages[-1]["role"] == "assistant":
            human = messages.pop()["content"]
        text = messages[-1]["content"]
    else:
        text = required_field(record, "prompt")
    given = fields.get(key_of(fields, "answer") or key_of(fields, "answers") or "")
    if in_table and isinstance(given, str):
        given = given.split(ANSWER_SEPARATOR)
    answers = (_plain(place, each) for each in (given if isinstance(given, list) else [given]))
    group = _plain(place, fields.get(key_of(fields, "group") or ""))
    return Prompt(text, human or None, messages, tuple(filter(None, answers)), group or None)


def _plain(place: str, value: object) -> str:
    """A number or a truth value will do for an answer or a group."""
    if isinstance(value, int | float) and value == value:  # NaN is an empty cell
        return str(value)
    name = "answer or group"
    return (field((place, {name: value}), name) or "").strip()


def read_texts(source: Source, reading: Reading, progress: Progress) -> list[Continuation]:
    """What some other system wrote. Of a conversation, each of the assistant's turns."""
    edits = reading.lines or reading.separator or reading.remove
    if has_records(source) and not edits and not columns.asked_fields(reading):
        found = _records(source, reading, ["text", "continuation"], progress)
        records = itertools.chain.from_iterable(map(_choices, found))
        first = list(itertools.islice(records, 1))
        if first and _text_field(first[0]):
            return _limited(
                map(_finished, itertools.chain(first, records)), name_of(source), "text"
            )
    answers = Answers([source], _one_a_line(source, reading), progress)
    parts = ((text, ends) for _, text, ends in answers)
    return listed_texts(_whole(source, parts), name_of(source))


def listed_texts(texts: Iterable[str], name: str) -> list[Continuation]:
    return _limited((_continuation(require_unicode(text, name)) for text in texts), name, "text")


def _text_field(record: Record) -> str | None:
    return key_of(record[1], "continuation") or key_of(record[1], "text")


def _choices(record: Record) -> list[Record]:
    """A saved OpenAI response becomes a record for each choice. Any other stays as it is."""
    place, fields = record
    choices = fields.get("choices")
    if not isinstance(choices, list):
        return [record]
    flat: list[Record] = []
    for choice in choices:
        if not isinstance(choice, dict) or "finish_reason" not in choice:
            return [record]
        message = choice["message"] if isinstance(choice.get("message"), dict) else {}
        flat.append((place, {"text": message.get("content")} | message | choice))
    return flat


def _finished(record: Record) -> Continuation:
    """Unlike a corpus's, an empty text counts: it is some prompt's answer."""
    text = _continuation(required_field(record, _text_field(record) or "text"))
    thoughts = (record[1].get(name) for name in THOUGHT_NAMES)
    thinking = next((each for each in thoughts if each and isinstance(each, str)), text.thinking)
    require_unicode(thinking, record[0])
    reason = field(record, "finish_reason")
    finish: Finish = "length" if reason in ("length", "max_tokens") else "stop"
    return Continuation(text.text, thinking=thinking, finish=finish if reason else None)


def _continuation(text: str) -> Continuation:
    thinking, answer = split_thinking(text)
    return Continuation(answer, thinking=thinking)


def _limited(found: Iterable[Item], name: str, noun: str) -> list[Item]:
    items = list(itertools.islice(found, MAX_PROMPTS + 1))
    if not items:
        raise InputError(f"{name}: there is no {noun} in it. Write one a line.")
    if len(items) > MAX_PROMPTS:
        raise InputError(f"{name}: more than the limit of {MAX_PROMPTS:,} {noun}s. Use fewer.")
    return items


def _records(
    source: Source, reading: Reading, expected: list[str], progress: Progress
) -> Iterator[Record]:
    notices = Notices()
    asked = columns.asked_fields(reading) or expected
    records = records_in(source, reading.encoding, asked, reading.records, notices)
    yield from (record for record in records if record[1])
    notices.tell(progress)


def _one_a_line(source: Source, reading: Reading) -> Reading:
    """A lone file of text has one text a line. In a folder, each file is one."""
    is_lone = (source == STDIN or os.path.isfile(source)) and not archives.is_archive(source)
    is_split = has_records(source) or reading.asks_for_records or reading.separator
    return reading.changed(lines=True) if is_lone and not is_split else reading


def _whole(source: Source, parts: Iterable[tuple[str, bool]]) -> Iterator[str]:
    """Joins the parts in which each text is read."""
    may_be_misnamed = kind_of(source) != ".txt" and not has_records(source)
    pending = []
    for part, ends in parts:
        pending.append(part)
        if ends:
            text = "".join(pending).rstrip()
            if text.startswith(JSON_STARTS) and may_be_misnamed:
                name = name_of(source)
                raise InputError(f"{name}: this looks like JSONL. Put it in a .jsonl file.")
            yield text
            pending = []
