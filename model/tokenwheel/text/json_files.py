"""JSON and JSONL: the values in a file, each with its place."""

import json
import re
from collections.abc import Collection, Iterable, Iterator

from tokenwheel.errors import InputError
from tokenwheel.text.files import File, joined, lines_of, name_of, peek
from tokenwheel.text.nested import find_records
from tokenwheel.text.notices import Notices

# An export made for a browser assigns its records to a variable: window.tweets = [{…}]
ASSIGNMENT = r"\s*(?:(?:var|let|const) )?[\w.$]{1,200}\s*="
RECORDS_START = re.compile(rf'({ASSIGNMENT})?\s*(?:\[\s*)?\{{\s*"[^"\n]{{1,200}}"\s*:')
LONGEST_FIRST_LINE = 1_000_000  # characters, for JSONL to be known under another name
FORMS = "A .jsonl file holds one record a line, a .json file one list."


def looks_like_records(start: str) -> bool:
    return bool(RECORDS_START.match(start))


def read_json_lines(source: File, chunks: Iterable[str]) -> Iterator[tuple[str, object]]:
    name = name_of(source)
    for number, line in enumerate(lines_of(chunks, source), 1):
        if line.strip():
            yield f"{name}, line {number}", parse(line, name, number)


def read_json(
    source: File, chunks: Iterator[str], asked: Collection[str], path: str | None, notices: Notices
) -> Iterator[tuple[str, object]]:
    """Yields the records of a JSON file, or its lines if it is JSONL under another name."""
    name = name_of(source)
    start, chunks = peek(chunks, LONGEST_FIRST_LINE)
    if _is_json_lines(start):
        yield from read_json_lines(source, chunks)
        return
    text = joined(chunks, source)
    if (found := RECORDS_START.match(text)) and found[1]:
        text = re.sub(r".", " ", found[1]) + text[found.end(1) :].rstrip().removesuffix(";")
    whole = parse(text, name, 1) if text.strip() else []
    del text
    records = find_records(whole, name, asked, path)
    if records.path and not path:
        notices.remark(name, f"the records are those under {records.path!r}.")
    for number, value in enumerate(records.items, 1):
        yield f"{name}, record {number}", value


def _is_json_lines(start: str) -> bool:
    """Says whether the first line is a whole record, and another follows."""
    first, _, rest = start.lstrip().partition("\n")
    try:
        return rest.lstrip().startswith("{") and isinstance(parse(first, "", 1), dict)
    except InputError:
        return False


def parse(text: str, name: str, line: int) -> object:
    try:
        # Numbers stay as typed, which also lets an unused field hold one of any size.
        return json.loads(text.rstrip(), parse_int=str, parse_float=str, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {line + error.lineno - 1}: not valid JSON ({error.msg}, column "
            f"{error.colno}). {FORMS}"
        ) from error
    except RecursionError as error:
        raise InputError(f"{name}, line {line}: nested too deeply. Flatten it.") from error
