"""Records → documents: which field is the text, or a template over several."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.files import with_lf
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records.conversations import is_conversation, turn_of
from tokenwheel.corpus.records.fields import (
    TEXT_NAMES,
    Record,
    leaves,
    letters_in,
    text_of,
    values_at,
)
from tokenwheel.corpus.records.readers import clean_text
from tokenwheel.corpus.records.template import Template
from tokenwheel.errors import InputError, about, spelled

GUESS_FROM = 100  # records looked at to choose the text column
# A field that was asked for may be rare. It is called a misspelling after this much.
SEARCHED_RECORDS = 10_000
SEARCHED_CHARACTERS = 20_000_000
OFFERED = 12


class NoColumnError(UnreadableError):
    """A file lacks the column. In a folder it is skipped, since exports hold metadata too."""


def asked_fields(reading: Reading) -> list[str]:
    if reading.template is not None:
        return Template(reading.template).names
    return [reading.text_column] if reading.text_column else []


def texts_of(
    records: Iterator[Record], name: str, reading: Reading, notices: Notices
) -> Iterator[tuple[Record, str]]:
    """Yields each record with its text, and counts the records that have none."""
    asked = asked_fields(reading)
    head = list(itertools.islice(records, GUESS_FROM))
    paths = asked
    if any(fields for _, fields in head):
        if missing := _never_seen(asked, head, records):
            flag = spelled("template" if reading.template else "text_column")
            raise NoColumnError(name, f"there is no column {missing!r}. {_offer(flag, head)}")
        paths = asked or [_guess_column(name, head, notices)]
        notices.found_a_column = True
    paths = paths or ["text"]
    # Beside a field called text or content, a template's others are only its heading.
    bodies = [path for path in paths if path.lower() in TEXT_NAMES] or paths
    template = None if reading.template is None else Template(with_lf(reading.template))
    for record in itertools.chain(head, records):
        values = {path: _text_at(record, path, reading) for path in paths}
        if not any(values[path].strip() for path in bodies):
            notices.without_text[name] += 1
        else:
            yield record, template.fill(values) if template else values[paths[0]]


def _text_at(record: Record, path: str, reading: Reading) -> str:
    place, fields = record
    texts = []
    for value in values_at(fields, path):
        if isinstance(value, str):
            text: str | None = value
        else:
            with about(place):
                text = text_of(_with_system(value, fields), reading.chat_template)
        if text is None and reading.template and not isinstance(value, dict | list | bytes):
            text = str(value).lower() if isinstance(value, bool) else str(value)
        if text is None and isinstance(value, dict | list):
            inner = _offer("a path", [(place, {path: value})])
            raise InputError(f"{place}: {path!r} holds a list or object, not plain text. {inner}")
        if text != "":
            texts.append(clean_text(text, place, path))
    return "\n".join(texts)


def _with_system(value: object, fields: Mapping[str, object]) -> object:
    """Some data sets keep a conversation's system message in a field beside it."""
    system = fields.get("system")
    if (
        is_conversation(value)
        and isinstance(system, str)
        and turn_of(value[0]) != ("system", system)
    ):
        return [{"role": "system", "content": system}, *value]
    return value


def _never_seen(asked: Sequence[str], head: list[Record], records: Iterator[Record]) -> str | None:
    """Returns a field that no record has. `head` grows by the records that the search reads."""
    missing = [path for path in asked if not any(values_at(fields, path) for _, fields in head)]
    size = 0
    while missing and len(head) < SEARCHED_RECORDS and size < SEARCHED_CHARACTERS:
        if (record := next(records, None)) is None:
            break
        head.append(record)
        size += len(repr(record))
        missing = [path for path in missing if not values_at(record[1], path)]
    return missing[0] if missing else None


def _guess_column(name: str, head: list[Record], notices: Notices) -> str:
    if any(key.lower() == "text" for _, fields in head for key in fields):
        return "text"
    letters = _letters_by_path(head)
    conversations = {
        path for _, fields in head for path, value, _ in leaves(fields) if is_conversation(value)
    }
    choices = conversations or _likely_columns(letters, head)
    if len(choices) != 1:
        raise NoColumnError(
            name,
            f"it is not clear which column is text. {_offer(spelled('text_column'), head)} "
            f"Or join several with {spelled('template')}.",
        )
    [column] = choices
    if sum(map(bool, letters.values())) > 1:
        notices.remark(name, f"the text is {column!r}; {spelled('text_column')} names another.")
    return column


def _likely_columns(letters: Counter[str], head: list[Record]) -> Collection[str]:
    wordy = {path: count for path, count in letters.items() if count}
    if usual := [path for path in wordy if path.lower() in TEXT_NAMES]:
        return usual
    # The only words at the top are the text, unless far more lie deeper: then they are an id.
    top = [path for path in wordy if any(isinstance(fields.get(path), str) for _, fields in head)]
    if len(top) == 1 and 2 * wordy[top[0]] >= max(wordy.values()):
        return top
    return wordy or letters


def _letters_by_path(head: list[Record]) -> Counter[str]:
    letters: Counter[str] = Counter()
    for _, fields in head[:GUESS_FROM]:
        for path, value, _ in leaves(fields):
            letters[path] += letters_in(value)
    return letters


def _offer(flag: str, head: list[Record]) -> str:
    """Lists the paths within these records, those with the most text first."""
    paths = [path for path, _ in _letters_by_path(head).most_common()]
    more = ", …" if len(paths) > OFFERED else "."
    return f"Give {flag} with one of: {', '.join(paths[:OFFERED])}{more}"
