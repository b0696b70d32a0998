"""Finds the list of records in a JSON file, wherever it lies, by where the text is."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.records.conversations import is_conversation
from tokenwheel.corpus.records.fields import (
    MAX_DEPTH,
    TEXT_NAMES,
    is_text,
    items_of,
    joined_path,
    leaves,
    letters_in,
    values_at,
)
from tokenwheel.errors import InputError
from tokenwheel.progress import counted

SAMPLE = 200  # records of a list that are weighed
CLEAR_LEAD = 10  # a list is the corpus if it has this many times the text of any other
MIN_ARTICLE = 200  # letters: an object with fewer, beside a list, is its heading
TITLES = {"title", "name", "about", "description", "subject"}
MANY_TITLES = 20  # one record seldom has so many fields, all of them strings
LISTED = 8
TOP = "."  # how --records names the outermost list


class UnclearListError(InputError):
    def __init__(self, name: str, lists: str, way_out: str = "Give --records with one of") -> None:
        super().__init__(
            f"{name}: it is not clear which list holds the records. {way_out}: {lists}."
        )
        self.lists = lists


@dataclass
class Candidate:
    """All the lists at one path, as one: the messages of every chat."""

    path: str
    items: list[Any] = field(default_factory=list)
    letters: float = 0  # in its fullest field
    wanted_letters: float = 0  # in the fields that hold the text

    def weigh(self, asked: Collection[str]) -> None:
        sample = self.items[:: math.ceil(len(self.items) / SAMPLE)]
        scale = len(self.items) / len(sample)
        self.letters = scale * max(_letters_by_field(sample).values(), default=0)
        self.wanted_letters = scale * sum(_wanted_letters(item, asked) for item in sample)
        if self.path in (asked or TEXT_NAMES):  # a column of strings
            self.wanted_letters = self.letters

    def lies_in(self, other: "Candidate") -> bool:
        return self is not other and (not other.path or self.path.startswith(other.path + "."))


def find_records(whole: object, name: str, asked: Collection[str], path: str | None) -> Candidate:
    """Chooses among the lists in `whole`. The user may have `asked` for fields, or for a `path`."""
    found: dict[str, Candidate] = {}
    _gather(whole, "", found, depth=0, in_record=False)
    candidates = [candidate for candidate in found.values() if candidate.items]
    if path is not None:
        return _named(candidates, name, path)
    if not isinstance(whole, dict | list) or (is_conversation(whole) and not asked):
        return Candidate("", [whole])
    if not asked and _is_texts_by_title(whole):
        return Candidate("", list(whole.values()))
    for candidate in candidates:
        candidate.weigh(asked)
    if isinstance(whole, dict) and items_of(whole) is None:
        if on_path := _on_path(candidates, asked):
            return on_path
        if _is_one_record(whole, candidates, asked):
            return Candidate("", [whole])
        if not candidates:
            raise UnreadableError(
                name, "it holds no list of records. If one field is the text, give --text-column."
            )
    return _choose(candidates, name, asked) if candidates else Candidate("")


def _is_texts_by_title(whole: object) -> TypeGuard[dict[str, str]]:
    if not isinstance(whole, dict) or len(whole) < MANY_TITLES:
        return False
    is_record = any(key.lower() in TEXT_NAMES for key in whole)
    return not is_record and all(isinstance(value, str) for value in whole.values())


def _gather(
    value: object, path: str, found: dict[str, Candidate], depth: int, in_record: bool
) -> None:
    # Within a record, a list of strings or parts is one field.
    if depth > MAX_DEPTH or (in_record and is_text(path, value) and not is_conversation(value)):
        return
    if items := items_of(value):
        candidate = found.setdefault(path, Candidate(path))
        for item in items:
            if not _is_page(item):
                candidate.items.append(item)
            if isinstance(item, dict) or _is_page(item):
                _gather(item, path, found, depth + 1, in_record=True)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if isinstance(inner, dict | list):
                _gather(inner, joined_path(path, key), found, depth + 1, in_record)


def _is_page(item: object) -> bool:
    """Says whether an item of a list is itself a list of records."""
    listed = isinstance(item, list) and all(isinstance(inner, dict) for inner in item)
    return listed and not is_conversation(item)


def _letters_by_field(records: Iterable[object]) -> Counter[str]:
    letters: Counter[str] = Counter()
    for record in records:
        for path, value in _own_fields(record).items():
            letters[path] += letters_in(value)
    return letters


def _own_fields(record: object) -> dict[str, object]:
    """Returns the fields that do not belong to a list within the record."""
    if not isinstance(record, dict):
        return {"": record}
    return {path: value for path, value, in_list in leaves(record) if not in_list}


def _wanted_letters(record: object, asked: Collection[str]) -> int:
    values = [value for path in asked or TEXT_NAMES for value in values_at(record, path)]
    if not asked:
        values += filter(is_conversation, _own_fields(record).values())
    return sum(letters_in(value) + 1 for value in values)  # so that a field of numbers counts


def _on_path(candidates: list[Candidate], asked: Collection[str]) -> Candidate | None:
    """Takes fields named from the top of the file, such as messages.text, for those of a list."""
    for candidate in sorted(candidates, key=lambda each: -len(each.path)):
        if asked and all(path.startswith(candidate.path + ".") for path in asked):
            records = [{candidate.path: item} for item in candidate.items]
            if any(_wanted_letters(record, asked) for record in records):
                return Candidate(candidate.path, records)
    return None


def _is_one_record(
    whole: dict[str, Any], candidates: list[Candidate], asked: Collection[str]
) -> bool:
    """Says whether the outermost object is itself the text, and not a heading over a list."""
    if asked:
        rival = max((each.wanted_letters for each in candidates), default=0)
        columns = {each.path for each in candidates if not is_conversation(each.items)}
        letters = _wanted_letters(whole, asked) if columns.isdisjoint(asked) else 0
        return not candidates or 2 * letters > rival
    rival = max((each.letters for each in candidates), default=0)
    flat = not any(isinstance(value, dict | list) for value in whole.values())
    for path, value in _own_fields(whole).items():
        letters = letters_in(value)
        if is_conversation(value):
            is_body = True
        elif isinstance(value, str):
            is_title = path.lower() in TITLES
            is_body = (
                letters >= MIN_ARTICLE or path.lower() in TEXT_NAMES or (flat and not is_title)
            )
        else:
            is_body = False
        if is_body and 2 * letters > rival:
            return True
    return False


def _choose(candidates: list[Candidate], name: str, asked: Collection[str]) -> Candidate:
    most = max(each.letters for each in candidates)
    # A field called text beside far more text is a label, as those of a tweet's hashtags are.
    # In the list that has the most, the rest is metadata, however much of it there is.
    least = 0 if asked else most / 2
    holders = [
        each
        for each in candidates
        if each.wanted_letters > least or (each.wanted_letters and each.letters == most)
    ]
    if holders:
        lead = max(each.wanted_letters for each in holders)
        rivals = [each for each in candidates if each.wanted_letters * CLEAR_LEAD >= lead]
    else:
        rivals = [each for each in candidates if each.letters * CLEAR_LEAD >= most]
    outermost = [each for each in rivals if not any(map(each.lies_in, rivals))]
    if len(outermost) > 1:
        raise UnclearListError(name, _listed(outermost))
    return outermost[0]


def _named(candidates: list[Candidate], name: str, path: str) -> Candidate:
    for candidate in candidates:
        if (candidate.path or TOP).lower() == path.lower():
            return candidate
    way_out = (
        f"Give --records with one of: {_listed(candidates)}" if candidates else "Drop --records"
    )
    raise UnreadableError(name, f"there is no list at {path!r}. {way_out}.")


def _listed(candidates: list[Candidate]) -> str:
    largest = sorted(candidates, key=lambda each: -len(each.items))[:LISTED]
    return ", ".join(
        f"{each.path or TOP} ({counted(len(each.items), 'record')})" for each in largest
    )
