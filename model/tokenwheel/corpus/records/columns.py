"""Turns each record into a document, by taking one field or by filling in a template."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator

from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.files import with_lf
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records.conversations import is_conversation, render
from tokenwheel.corpus.records.fields import (
    REPLY_NAMES,
    TEXT_NAMES,
    Record,
    items_of,
    leaves,
    letters_in,
    messages_of,
    plain_text,
    values_at,
)
from tokenwheel.corpus.records.nested import RIVAL_FRACTION
from tokenwheel.corpus.records.readers import clean_text
from tokenwheel.corpus.records.template import Template
from tokenwheel.errors import InputError, about, spelled

GUESS_FROM = 100  # records looked at to choose the text column
# A field that the user named may be rare, so this much is searched before it is called missing.
SEARCHED_RECORDS = 10_000
SEARCHED_CHARACTERS = 20_000_000
LISTED_FIELDS = 12  # the most fields that a message lists
SEARCHED_FOR_COPIES = 10_000  # characters; some exports repeat parts of a text in a list


class NoColumnError(UnreadableError):
    """Raised when a file lacks the text column, or when it is not clear which column that is.

    In a folder such a file is skipped, because exports also hold files of metadata.
    """


def asked_fields(reading: Reading) -> list[str]:
    if reading.template is not None:
        return Template(reading.template).names
    return [reading.text_column] if reading.text_column else []


def texts_of(
    records: Iterator[Record], name: str, reading: Reading, notices: Notices
) -> Iterator[tuple[Record, str]]:
    """Yields (record, text) for each record that has text, and for each reply nested in it."""
    asked = asked_fields(reading)
    head = list(itertools.islice(records, GUESS_FROM))
    paths = asked
    if any(fields for _, fields in head):
        require_asked(name, head, records, reading)
        paths = asked or [_guess_column(name, head, notices)]
        notices.found_a_column = True
    paths = paths or ["text"]
    # If a template has a field called text or content, a record is empty whenever that field is.
    bodies = [path for path in paths if path.lower() in TEXT_NAMES] or paths
    template = None if reading.template is None else Template(with_lf(reading.template))
    _remark_on_inner_text(name, head, paths, notices)
    for post in itertools.chain(head, records):
        for record in _with_replies(post, bodies[0], paths):
            values = {path: _text_at(record, path, reading) for path in paths}
            if not any(values[path].strip() for path in bodies):
                notices.without_text[name] += 1
            else:
                yield post, template.fill(values) if template else values[paths[0]]


def require_asked(
    name: str, head: list[Record], records: Iterator[Record], reading: Reading
) -> None:
    """Raises NoColumnError if the user named a field that no record has.

    The records in `head` are searched first. If more are needed, they are moved from `records` to
    the end of `head`.
    """
    asked = asked_fields(reading)
    missing = [path for path in asked if not any(values_at(fields, path) for _, fields in head)]
    size = 0
    while missing and len(head) < SEARCHED_RECORDS and size < SEARCHED_CHARACTERS:
        if (record := next(records, None)) is None:
            break
        head.append(record)
        size += len(repr(record))
        missing = [path for path in missing if not values_at(record[1], path)]
    if missing:
        flag = spelled("template" if reading.template else "text_column")
        raise NoColumnError(name, f"there is no column {missing[0]!r}. {_list_choices(flag, head)}")


def _text_at(record: Record, path: str, reading: Reading) -> str:
    place, fields = record
    texts = []
    for value in values_at(fields, path):
        if is_conversation(value):
            with about(place):
                value = render(messages_of(value, fields.get("system")), reading.chat_template)
        text = plain_text(value)
        if text is None and isinstance(value, dict):
            inner = _list_choices("a path", [(place, {path: value})])
            raise InputError(f"{place}: {path!r} holds a list or object, not plain text. {inner}")
        if text is None and reading.template and not isinstance(value, bytes):
            text = str(value).lower() if isinstance(value, bool) else str(value)
        if text != "":
            texts.append(clean_text(text, place, path))
    return "\n".join(texts)


def _with_replies(record: Record, body: str, paths: list[str]) -> Iterator[Record]:
    """Yields a record, and then each reply nested in it, as in a thread of comments.

    A reply that is just a string is wrapped as the record `{body: reply}`.
    """
    yield record
    place, fields = record
    for key, value in fields.items():
        if key.lower() not in REPLY_NAMES:
            continue
        if any(path.lower().partition(".")[0] == key.lower() for path in paths):
            continue  # the record's own text has them already
        for reply in items_of(value) or ():
            reply = {body: reply} if isinstance(reply, str) else reply
            if isinstance(reply, dict):
                yield from _with_replies((place, reply), body, paths)


def _remark_on_inner_text(
    name: str, head: list[Record], paths: list[str], notices: Notices
) -> None:
    """Warns the user if the chosen fields, `paths`, miss much text that is in a nested list."""
    names = {*TEXT_NAMES, "body", paths[0].rpartition(".")[2].lower()}
    size = 0
    inner: Counter[str] = Counter()
    for _, fields in head[:GUESS_FROM]:
        taken = [value for path in paths for value in values_at(fields, path)]
        size += sum(map(letters_in, taken))
        own = repr(taken)[:SEARCHED_FOR_COPIES]
        for path, value, in_list in leaves(fields):
            is_text = in_list and path.rpartition(".")[2].lower() in names
            is_read = (_field_of_reply(path) or path).lower() in map(str.lower, paths)
            if is_text and not is_read and repr(value)[1:-1] not in own:
                inner[path] += letters_in(value)
    for path, letters in inner.most_common(1):
        if letters > RIVAL_FRACTION * size:
            way_out = f"{spelled('template')} can add {{{path}}}"
            notices.remark(name, f"left out the text under {path!r}; {way_out}.")


def _guess_column(name: str, head: list[Record], notices: Notices) -> str:
    if any(key.lower() == "text" for _, fields in head for key in fields):
        return "text"
    letters = _letters_by_path(head)
    conversations = {
        path for _, fields in head for path, value, _ in leaves(fields) if is_conversation(value)
    }
    choices = conversations or _likely_columns(letters)
    if len(choices) != 1:
        raise NoColumnError(
            name,
            f"it is not clear which column is text. {_list_choices(spelled('text_column'), head)} "
            f"Or join several with {spelled('template')}.",
        )
    [column] = choices
    if sum(map(bool, letters.values())) > 1:
        notices.remark(name, f"the text is {column!r}; {spelled('text_column')} names another.")
    return column


def _likely_columns(letters: Counter[str]) -> Collection[str]:
    # A field of the replies is read with the post's field of that name, so it is no rival.
    wordy = [
        path for path, count in letters.items() if count and _field_of_reply(path) not in letters
    ]
    usual = [path for path in wordy if path.lower() in TEXT_NAMES]
    return usual or wordy or letters


def _field_of_reply(path: str) -> str | None:
    """Returns the field of a nested reply that `path` names, or None if it names something else.

    For example, "replies.body" gives "body".
    """
    *lists, last = path.split(".")
    return last if lists and all(name.lower() in REPLY_NAMES for name in lists) else None


def _letters_by_path(head: list[Record]) -> Counter[str]:
    letters: Counter[str] = Counter()
    for _, fields in head[:GUESS_FROM]:
        for path, value, _ in leaves(fields):
            letters[path] += letters_in(value)
    return letters


def _list_choices(flag: str, head: list[Record]) -> str:
    paths = [path for path, _ in _letters_by_path(head).most_common()]
    more = ", …" if len(paths) > LISTED_FIELDS else "."
    return f"Give {flag} with one of: {', '.join(paths[:LISTED_FIELDS])}{more}"
