"""Reads the user's `prompts` and `texts`, from lists or from any file that `train` can read."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tokenwheel.comparison.prompts import Prompt
from tokenwheel.comparison.settings import MAX_PROMPTS
from tokenwheel.corpus import archives
from tokenwheel.corpus.builtin import sums
from tokenwheel.corpus.files import STDIN, Source, kind_of, name_of
from tokenwheel.corpus.logs.log import BY_LINE, Log
from tokenwheel.corpus.logs.messages import Answer
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records import columns
from tokenwheel.corpus.records.fields import Query, Record, key_of, messages_of
from tokenwheel.corpus.records.readers import field, has_records, read_by_format, required_field
from tokenwheel.corpus.sources import read_documents
from tokenwheel.decoding.text.chat import conversation, is_conversation
from tokenwheel.errors import InputError, about, require_unicode, spelled
from tokenwheel.measures.answers import normalised
from tokenwheel.measures.continuations import Continuation, from_log
from tokenwheel.measures.loops import find_loop
from tokenwheel.measures.stuck import where_stuck
from tokenwheel.progress import SILENT, Progress

MAX_GROUPS = 50
ANSWER_SEPARATOR = "|"  # in a table's cell, which cannot hold a list
TABLES = ".csv", ".tsv", ".xlsx", ".xlsm"
JSON_STARTS = '{"prompt"', '{"text"', '{"messages"'
Item = TypeVar("Item")


def read_prompts(
    given: Source | Iterable[Any], reading: Reading, count: int | None, progress: Progress = SILENT
) -> list[Prompt]:
    """Returns the first `count` prompts from a file or a list, or all if `count` is None."""
    name = "prompts"
    if given == sums.NAME and not os.path.exists(sums.NAME):
        given = sums.questions()
    if not isinstance(given, str | os.PathLike):
        found = (_from_item(item, number) for number, item in enumerate(given, 1))
    elif has_records(given):
        name = name_of(given)
        records = _records(given, reading, progress)
        in_table = kind_of(given) in TABLES
        found = (_from_record(_with_prompt(record, reading), in_table) for record in records)
    else:
        name = name_of(given)
        parts = read_documents(given, _one_a_line(given, reading), progress)
        found = (Prompt(text) for text in _joined(given, parts))
    prompts = _with_groups_merged(_limited(itertools.islice(found, count), name, "prompt"))
    if len({prompt.group for prompt in prompts}) > MAX_GROUPS:
        raise InputError(f"{name}: more than the limit of {MAX_GROUPS} groups. Merge some.")
    return prompts


def _with_groups_merged(prompts: list[Prompt]) -> list[Prompt]:
    """Returns the prompts with one spelling for each group name, such as "Facts" and "facts".

    The spelling that appears first is kept.
    """
    names: dict[str, str | None] = {}
    return [
        dataclasses.replace(each, group=names.setdefault(normalised(each.group or ""), each.group))
        for each in prompts
    ]


def _with_prompt(record: Record, reading: Reading) -> Record:
    """Returns the record with its `prompt` taken from `--text-column` or `--template`, if given."""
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
    answers = (
        _scalar_text(place, each) for each in (given if isinstance(given, list) else [given])
    )
    group = _scalar_text(place, fields.get(key_of(fields, "group") or ""))
    return Prompt(text, human or None, messages, tuple(filter(None, answers)), group or None)


def _scalar_text(place: str, value: object) -> str:
    if isinstance(value, int | float) and value == value:  # NaN is an empty cell
        return str(value)
    name = "answer or group"
    return (field((place, {name: value}), name) or "").strip()


def read_texts(source: Source, reading: Reading, progress: Progress) -> list[Continuation]:
    """Reads a model's answers from a log or text file.

    Empty answers are kept, so that the list still lines up with the prompts.
    """
    log = Log([source], reading, progress, by_line=_is_single_file(source), keep_empty=True)
    answers = (answer for entry in log for answer in entry.answers.values())
    texts = _limited(map(from_log, answers), name_of(source), "text")
    if BY_LINE in log.account.judged and not reading.lines and _loops_only_as_one(texts):
        raise InputError(
            f"{name_of(source)}: read as one text it is stuck in a loop, but none of its lines is. "
            f"If each line is a text, give {spelled('lines', True)}. Otherwise give "
            f"{spelled('separator', '<|endoftext|>')}, or whatever stands between your texts."
        )
    return texts


def _loops_only_as_one(lines: list[Continuation]) -> bool:
    is_stuck = find_loop("\n".join(line.whole for line in lines)) is not None
    return is_stuck and not any(map(where_stuck, lines))


def listed_texts(texts: Iterable[str], name: str) -> list[Continuation]:
    answers = (Answer(require_unicode(text, name)) for text in texts)
    return _limited(map(from_log, answers), name, "text")


def _limited(found: Iterable[Item], name: str, noun: str) -> list[Item]:
    items = list(itertools.islice(found, MAX_PROMPTS + 1))
    if not items:
        raise InputError(f"{name}: there is no {noun} in it. Write one on each line.")
    if len(items) > MAX_PROMPTS:
        raise InputError(f"{name}: more than the limit of {MAX_PROMPTS:,} {noun}s. Use fewer.")
    return items


def _records(source: Source, reading: Reading, progress: Progress) -> Iterator[Record]:
    notices = Notices()
    asked = columns.asked_fields(reading) or ["prompt", "messages"]
    records = read_by_format(source, Query(reading.encoding, asked, reading.records, notices))
    yield from (record for record in records if record[1])
    notices.tell(progress)


def _one_a_line(source: Source, reading: Reading) -> Reading:
    """Returns reading options that make each line a prompt, if the source is one text file.

    In a folder or archive, each file is a prompt.
    """
    is_split = reading.asks_for_records or reading.separator
    return reading.changed(lines=True) if _is_single_file(source) and not is_split else reading


def _is_single_file(source: Source) -> bool:
    return (source == STDIN or os.path.isfile(source)) and not archives.is_archive(source)


def _joined(source: Source, parts: Iterable[tuple[str, bool]]) -> Iterator[str]:
    """Joins chunks into whole texts, and raises if a text looks like JSONL.

    Each item of `parts` is a chunk, and a flag that is true for the last chunk of a text.
    """
    pending = []
    for part, ends in parts:
        pending.append(part)
        if ends:
            text = "".join(pending).rstrip()
            if text.startswith(JSON_STARTS) and kind_of(source) != ".txt":
                name = name_of(source)
                raise InputError(f"{name}: this looks like JSONL. Put it in a .jsonl file.")
            yield text
            pending = []
