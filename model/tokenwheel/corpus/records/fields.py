"""Looks up a record's fields by dotted path, and converts their values to text."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.records.conversations import Message, is_conversation, turn_of
from tokenwheel.errors import InputError

Record = tuple[str, Mapping[str, object]]  # where it is, as in "a.csv, line 3", and its fields
MAX_DEPTH = 20  # levels of nesting; deeper values are ignored
TEXT_NAMES = ("text", "content")  # the usual names of a text column
REPLY_NAMES = ("replies", "comments", "children")  # lists whose items are records too
LETTER = re.compile(r"[^\W\d_]")
DIGIT = re.compile(r"\d")
NUMBER_OR_DATE = re.compile(r"^\d|\d{4}")
INDEX = re.compile(r"[0-9]{1,9}")


@dataclass(frozen=True)
class Query:
    encoding: str
    fields: Sequence[str]  # the fields that the caller needs, which help to find the header or list
    path: str | None  # from --records: the path of a JSON list, or the name of a sheet
    notices: Notices
    # Called with the place of a damaged record and the reason. If it is None, damage is an error.
    damaged: Callable[[str, str], None] | None = None


def key_of(fields: Mapping[str, object], name: str) -> str | None:
    if name in fields:
        return name
    return next((key for key in fields if key.lower() == name.lower()), None)


def items_of(value: object) -> list[Any] | None:
    """Returns the items of a list, or the values of an object whose keys are ids or dates.

    Nested groups, such as a list for each day, are flattened. Any other value gives None.
    """
    if isinstance(value, list):
        return list(_ungrouped(value, keyed=False))
    if isinstance(value, dict) and _has_ids_for_keys(value):
        return list(_ungrouped(value.values(), keyed=True))
    return None


def _ungrouped(items: Iterable[Any], keyed: bool, depth: int = 0) -> Iterator[Any]:
    for item in items:
        if depth > MAX_DEPTH or not _is_group(item, keyed):
            yield item
        elif isinstance(item, dict):
            yield from _ungrouped(item.values(), True, depth + 1)
        else:
            yield from _ungrouped(item, False, depth + 1)


def _has_ids_for_keys(fields: dict[str, Any]) -> bool:
    if len(fields) < 2 or not any(map(DIGIT.search, fields)):
        return False
    if all(key[:1].isdigit() for key in fields):
        return True
    first, *others = fields.values()
    if isinstance(first, list):
        dated = all(map(NUMBER_OR_DATE.search, fields))
        return dated and all(isinstance(other, list) for other in others)
    return isinstance(first, dict) and all(
        isinstance(other, dict) and other.keys() == first.keys() for other in others
    )


def _is_group(item: object, keyed: bool) -> bool:
    """Returns whether `item` is a container of records, and not a record itself.

    The argument `keyed` says that `item` was stored under a key that is an id or a date.
    """
    if isinstance(item, dict):  # such as the months of a year
        return keyed and all(key[:1].isdigit() for key in item)
    if not isinstance(item, list) or is_conversation(item):
        return False
    return keyed or all(isinstance(inner, dict) for inner in item)


def values_at(value: object, path: str, depth: int = 0) -> list[object]:
    """Returns all the values at a dotted path, such as `answers.0.text` or `answers.text`."""
    if depth > MAX_DEPTH:
        return []
    if isinstance(value, dict):
        if (key := key_of(value, path)) is not None:
            return [value[key]]
        for dot in re.finditer(r"\.", path):  # a key may hold dots of its own
            if (key := key_of(value, path[: dot.start()])) is not None:
                return values_at(value[key], path[dot.end() :], depth + 1)
    items = (value if isinstance(value, list) else items_of(value)) or []
    step, _, rest = path.partition(".")
    if INDEX.fullmatch(step):
        item = items[int(step) : int(step) + 1]
        return values_at(item, rest, depth + 1) if rest else item
    return [found for item in items for found in values_at(item, path, depth + 1)]


def leaves(value: object, path: str = "", depth: int = 0) -> Iterator[tuple[str, object, bool]]:
    """Yields (dotted path, value, whether it is inside a list) for each leaf of a JSON value.

    A conversation counts as a single leaf, and so does a text stored as a list of parts.
    """
    if depth > MAX_DEPTH:
        return
    if path and is_text(path, value):
        yield path, value, False
    elif path and (items := items_of(value)) is not None:
        for item in items:
            for inner_path, inner, _ in leaves(item, path, depth + 1):
                yield inner_path, inner, True
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, joined_path(path, key), depth + 1)
    else:
        yield path, value, False


def joined_path(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def is_text(path: str, value: object) -> bool:
    """Returns whether a value is one text: a string, a conversation, or a list of text parts."""
    if not isinstance(value, list):
        return isinstance(value, str)
    if is_conversation(value) or all(isinstance(part, str) for part in value):
        return True
    named_text = path.rpartition(".")[2].lower() in TEXT_NAMES
    return named_text and any(isinstance(part, str) or _has_text(part) for part in value)


def _has_text(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str)


def messages_of(turns: list[Any], system: object = None) -> list[Message]:
    """Converts chat turns to messages with a role and plain text, and drops the empty ones."""
    messages = []
    for role, content in filter(None, map(turn_of, turns)):
        if (text := plain_text(content)) is None:
            raise InputError(f"a message from {role} holds no plain text. Mend or remove it.")
        if text.strip():
            messages.append({"role": role, "content": text})
    if isinstance(system, str) and system.strip():  # some data sets store it beside the turns
        first = {"role": "system", "content": system}
        if first not in messages[:1]:
            messages.insert(0, first)
    return messages


def plain_text(value: object) -> str | None:
    """Returns the text of a string or of a message's list of parts.

    A null gives "", and any other value gives None.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return _joined_parts(value)
    if isinstance(value, dict) and isinstance(value.get("parts"), list):
        return _joined_parts(value["parts"])
    if isinstance(value, dict) and _has_text(value):
        return str(value["text"])
    return "" if is_null(value) else None


def _joined_parts(parts: list[Any]) -> str:
    if all(isinstance(part, str) and part == part.strip() for part in parts):
        return "\n".join(parts)  # parts of a single line would have spaces at their edges
    texts = (part["text"] if _has_text(part) else part for part in parts)
    return "".join(text for text in texts if isinstance(text, str))  # skips pictures


def is_null(value: object) -> bool:
    return value is None or value != value  # pandas writes NaN for null


def letters_in(value: object) -> int:
    """Counts the letters in a value. Digits are ignored, so that numbers do not count as text."""
    if is_conversation(value):
        return sum(letters_in(plain_text(turn[1])) for turn in filter(None, map(turn_of, value)))
    return LETTER.subn("", plain_text(value) or "")[1]
