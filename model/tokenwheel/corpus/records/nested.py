"""Finds the records in a JSON file, by choosing the list with the most text at any depth."""

import math
from collections import Counter
from collections.abc import Collection
from typing import Any

from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.records.conversations import is_conversation
from tokenwheel.corpus.records.fields import (
    MAX_DEPTH,
    REPLY_NAMES,
    TEXT_NAMES,
    Query,
    is_text,
    items_of,
    joined_path,
    leaves,
    letters_in,
    values_at,
)
from tokenwheel.errors import InputError, spelled
from tokenwheel.progress import counted

Lists = dict[str, list[Any]]  # by path; all the lists at one path count as one
TOP = ""  # the path of the outermost value, which the user writes as "."
SAMPLE_SIZE = 200  # records sampled from each list to estimate its text
RIVAL_FRACTION = 0.1  # a list with this much of the largest one's text may be the one meant
TITLES = {"title", "name", "about", "description", "subject"}
MIN_ARTICLE = 200  # letters; a longer field is text, whatever its name
MANY_TITLES = 20  # a single record seldom has this many fields that are all strings
LISTED_PATHS = 8  # the most lists that a message names


class UnclearListError(InputError):
    def __init__(self, name: str, choices: str, way_out: str | None = None) -> None:
        way_out = way_out or f"Give {spelled('records')} with one of"
        super().__init__(f"{name}: it is not clear which holds the records. {way_out}: {choices}.")
        self.choices = choices


def find_records(whole: object, name: str, query: Query) -> list[Any]:
    lists: Lists = {}
    _collect_lists(whole, TOP, lists)
    if query.path is not None:
        return _at_path(whole, query.path, lists, name)
    if not isinstance(whole, dict | list) or (is_conversation(whole) and not query.fields):
        return [whole]
    if isinstance(whole, dict) and not query.fields and _is_texts_by_title(whole):
        lists = {TOP: list(whole.values())}
    if isinstance(whole, dict) and TOP not in lists:
        return _records_in_object(whole, lists, name, query)
    if isinstance(whole, dict):
        query.notices.remark(name, "its values are the records, and its keys are left out.")
    return lists[_choose_list(lists, name, query)] if lists else []


def _records_in_object(whole: dict[str, Any], lists: Lists, name: str, query: Query) -> list[Any]:
    if named := _list_named_by_fields(lists, query.fields):
        return named
    # A path with an index, such as answers.0.text, picks from a list within this one record.
    by_index = any(step.isdigit() for field in query.fields for step in field.split("."))
    if query.fields and (not lists or (by_index and values_at(whole, query.fields[0]))):
        return [whole]
    if own := _text_fields(whole, query.fields):
        lists = {TOP: [own], **lists}
    if lists:
        path = _choose_list(lists, name, query)
        return [whole] if path == TOP else lists[path]
    way_out = f"If one field is the text, give {spelled('text_column')}."
    raise UnreadableError(name, f"it holds no list of records. {way_out}")


def _collect_lists(
    value: object, path: str, lists: Lists, depth: int = 0, in_list: bool = False
) -> None:
    """Adds every list within `value` to `lists` under its dotted path, outer lists first."""
    # Within a record, a list of strings or parts is one field.
    if depth > MAX_DEPTH or (in_list and is_text(path, value) and not is_conversation(value)):
        return
    items = items_of(value)
    if items:
        lists.setdefault(path, []).extend(items)
        in_list = True
    for item in items or [value]:
        if isinstance(item, dict):
            for key, inner in item.items():
                if isinstance(inner, dict | list):
                    _collect_lists(inner, joined_path(path, key), lists, depth + 1, in_list)


def _at_path(whole: object, path: str, lists: Lists, name: str) -> list[Any]:
    if path == ".":
        return lists.get(TOP, [whole] if whole else [])
    if records := [item for value in values_at(whole, path) for item in items_of(value) or ()]:
        return records
    flag = spelled("records")
    way_out = f"Give {flag} with one of: {_listed(lists)}" if lists else f"Drop {flag}"
    raise UnreadableError(name, f"there is no list at {path!r}. {way_out}.")


def _is_texts_by_title(whole: dict[str, Any]) -> bool:
    """Returns whether a JSON object has the form {title: text, ...}, with many entries."""
    if len(whole) < MANY_TITLES or any(key.lower() in TEXT_NAMES for key in whole):
        return False
    return all(isinstance(value, str) for value in whole.values())


def _list_named_by_fields(lists: Lists, asked: Collection[str]) -> list[Any] | None:
    """Returns the records of the list that contains all the `asked` fields, or None.

    For example, the field `messages.text` selects the list `messages`.
    """
    for path in sorted(lists, key=len, reverse=True) if asked else ():
        if all(field.startswith(path + ".") for field in asked):
            records = [{path: item} for item in lists[path]]
            if any(values_at(record, field) for record in records for field in asked):
                return records
    return None


def _text_fields(whole: dict[str, Any], asked: Collection[str]) -> dict[str, object]:
    """Returns the fields of a JSON file's outermost object that may hold a document's text.

    Short labels, such as a title, are left out.
    """
    is_heading = [] in whole.values()  # such as the details of a chat that has no messages
    own = {}
    for path, value, in_list in leaves(whole):
        if in_list or (isinstance(value, list) and not is_conversation(value)):
            continue
        is_label = path not in whole or path.lower() in TITLES or is_heading
        is_named = asked or is_conversation(value) or path.lower() in TEXT_NAMES
        if is_named or letters_in(value) >= (MIN_ARTICLE if is_label else 1):
            own[path] = value
    return own


def _choose_list(lists: Lists, name: str, query: Query) -> str:
    """Returns the path of the JSON list to read as records, usually the one with the most text.

    If that list is nested in records with text of their own, as comments are in posts, the outer
    list is chosen.
    """
    if not query.fields:  # a conversation is a single text, not a list of records
        of_records = {path: items for path, items in lists.items() if not is_conversation(items)}
        lists = of_records or lists
    letters = {path: _letters_by_field(path, items, query.fields) for path, items in lists.items()}
    if not any(letters.values()):
        letters = {path: _letters_by_field(path, items, ()) for path, items in lists.items()}
    sizes = {path: max(by_field.values(), default=0) for path, by_field in letters.items()}
    largest = max(sizes, key=sizes.__getitem__)
    rivals = [path for path in lists if sizes[path] >= RIVAL_FRACTION * sizes[largest]]
    # Posts that have text of their own come first, however much is attached to them.
    text_names = {*TEXT_NAMES, *dict(letters[largest].most_common(1))}
    are_replies = any(step.lower() in REPLY_NAMES for step in largest.split("."))
    enclosing = [path for path in (lists if are_replies else rivals) if _contains(path, largest)]
    chosen = next((path for path in enclosing if text_names & letters[path].keys()), largest)
    others = {path: lists[path] for path in rivals if not _contains(chosen, path)}
    if any(not _contains(path, chosen) for path in others):
        raise UnclearListError(name, _listed({chosen: lists[chosen], **others}))
    if chosen != TOP:
        query.notices.remark(name, f"the records are those under {chosen!r}.")
    for path in others:  # these enclose the chosen list
        way_out = f"{spelled('records', path or '.')} reads that instead"
        query.notices.remark(name, f"left out the text around those records; {way_out}.")
    return chosen


def _contains(outer: str, inner: str) -> bool:
    return outer in (TOP, inner) or inner.startswith(outer + ".")


def _letters_by_field(path: str, records: list[Any], asked: Collection[str]) -> Counter[str]:
    """Estimates the total number of letters in each field, from a sample of the records.

    If `asked` names any fields, only those are counted, all under the key "text".
    """
    step = math.ceil(len(records) / SAMPLE_SIZE)
    letters: Counter[str] = Counter()
    for record in records[::step]:
        if not isinstance(record, dict):
            record = {path: record}
        if asked:
            found = [(field, value) for field in asked for value in values_at(record, field)]
        else:
            found = [(field, value) for field, value, in_list in leaves(record) if not in_list]
        for field, value in found:
            key = "text" if asked or is_conversation(value) else field.lower()
            letters[key] += step * (letters_in(value) + 1)  # so that a field of numbers counts
    return letters


def _listed(lists: Lists) -> str:
    longest = sorted(lists, key=lambda path: -len(lists[path]))[:LISTED_PATHS]
    return ", ".join(f"{path or '.'} ({counted(len(lists[path]), 'record')})" for path in longest)
