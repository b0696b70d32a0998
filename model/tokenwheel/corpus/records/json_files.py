"""Reads the records in a JSON or JSONL file."""

import json
import re
from collections.abc import Iterator

from tokenwheel.corpus.files import File, joined, kind_of, lines_of, name_of, peek, read_chunks
from tokenwheel.corpus.records import chatgpt
from tokenwheel.corpus.records.conversations import is_conversation
from tokenwheel.corpus.records.fields import Query, Record
from tokenwheel.corpus.records.nested import find_records
from tokenwheel.errors import InputError

# An export made for a browser assigns its records to a variable: window.tweets = [{…}]
ASSIGNMENT = r"\s*(?:(?:var|let|const) )?[\w.$]{1,200}\s*="
RECORDS_START = re.compile(rf'({ASSIGNMENT})?\s*(?:\[\s*)?\{{\s*"[^"\n]{{1,200}}"\s*:')
LONGEST_FIRST_LINE = 1_000_000  # characters read to recognise JSONL under another extension
LINES_KINDS = (".jsonl", ".ndjson")


def looks_like_records(start: str) -> bool:
    return bool(RECORDS_START.match(start))


def read_json(source: File, query: Query) -> Iterator[Record]:
    return records_in_text(source, read_chunks(source, query.encoding), query)


def records_in_text(source: File, chunks: Iterator[str], query: Query) -> Iterator[Record]:
    name = name_of(source)
    start, chunks = peek(chunks, LONGEST_FIRST_LINE)
    if is_json_lines(start.lstrip(), kind_of(source) in LINES_KINDS):
        for number, line in enumerate(lines_of(chunks, source), 1):
            if line.strip():
                value = _with_messages(parse(line, name, number), query)
                yield _record(f"{name}, line {number}", value, query)
    else:
        whole = _with_messages(parse_whole(joined(chunks, source), name), query)
        for number, value in enumerate(find_records(whole, name, query), 1):
            yield _record(f"{name}, record {number}", value, query)


def _with_messages(value: object, query: Query) -> object:
    """Converts the message trees of a ChatGPT export to lists of messages.

    The trees are left alone if the user asked for a field inside them.
    """
    paths = [*query.fields, query.path or ""]
    if any(path.lower().startswith(("mapping", "message.")) for path in paths):
        return value
    if isinstance(value, list):
        return [chatgpt.with_messages(item) for item in value]
    return chatgpt.with_messages(value)


def _record(place: str, value: object, query: Query) -> Record:
    if isinstance(value, dict):
        return place, value
    name = query.fields[0] if query.fields else "text"
    if value is None or isinstance(value, str) or is_conversation(value):
        return place, {name: value}
    raise InputError(f'{place}: not a record. Write it as {{"{name}": "..."}}.')


def is_json_lines(start: str, named_jsonl: bool) -> bool:
    """Returns whether a file is JSONL. The content is checked, as the extension is often wrong."""
    first_line, _, rest = start.partition("\n")
    if named_jsonl and not start.startswith("["):
        return True
    if not named_jsonl and not rest.strip():
        return False
    try:
        first = parse(first_line, "", 1)
    except InputError:
        return False
    return isinstance(first, dict) or is_conversation(first)


def parse_whole(text: str, name: str, numbers_as_typed: bool = True) -> object:
    if (found := RECORDS_START.match(text)) and found[1]:
        blanked = re.sub(".", " ", found[1])  # so that an error's line and column stay true
        text = blanked + text[found.end(1) :].rstrip().removesuffix(";")
    return parse(text, name, 1, numbers_as_typed) if text.strip() else []


def parse(text: str, name: str, line: int, numbers_as_typed: bool = True) -> object:
    # Keeping numbers as strings preserves their digits, and allows them to be of any length.
    number = str if numbers_as_typed else None
    try:
        return json.loads(text.rstrip(), parse_int=number, parse_float=number, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {line + error.lineno - 1}: not valid JSON ({error.msg}, column "
            f"{error.colno}). {_syntax_advice(text, error.pos)}"
        ) from error
    except ValueError as error:
        raise InputError(f"{name}: a number in it has too many digits. Quote it.") from error
    except RecursionError as error:
        raise InputError(f"{name}, line {line}: nested too deeply. Flatten it.") from error


def _syntax_advice(text: str, position: int) -> str:
    ahead = text[position : position + 3]
    if ahead == "```":
        return "Delete the ``` lines around it."
    if ahead.startswith(("//", "/*", "#")):
        return "JSON has no comments: delete this one."
    if ahead.startswith(("]", "}")) and text[:position].rstrip().endswith(","):
        return "Delete the comma before the closing bracket."
    return "A .jsonl file holds one record a line, a .json file one list."
