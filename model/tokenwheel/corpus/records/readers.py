"""The readers for formats that hold records, and functions to get a field's text safely.

To add a format, write a function that takes a file and a Query and yields records, and enter it in
READERS.
"""

from collections.abc import Callable, Iterator, Sequence

from tokenwheel.corpus.files import File, kind_of, with_lf
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.records.delimited import read_delimited
from tokenwheel.corpus.records.fields import Query, Record, is_null, key_of
from tokenwheel.corpus.records.json_files import read_json
from tokenwheel.corpus.records.nested import UnclearListError
from tokenwheel.corpus.records.sheets import read_workbook
from tokenwheel.corpus.records.tables import on_hub, read_data_set, read_parquet
from tokenwheel.errors import InputError, require_unicode

READERS: dict[str, Callable[[File, Query], Iterator[Record]]] = {
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".xlsx": read_workbook,
    ".xlsm": read_workbook,
    ".parquet": read_parquet,
}


def has_records(source: File) -> bool:
    return on_hub(source) or kind_of(source) in READERS


def read_by_format(source: File, query: Query) -> Iterator[Record]:
    if on_hub(source):
        return read_data_set(str(source))
    return READERS[kind_of(source)](source, query)


def read_records(source: File, encoding: str, expected: Sequence[str]) -> Iterator[Record]:
    """Yields a file's records.

    This is for commands that have no --records flag, so its errors do not suggest that flag.
    """
    try:
        yield from read_by_format(source, Query(encoding, expected, None, Notices()))
    except UnclearListError as error:
        raise UnclearListError(str(source), error.choices, "Keep one of") from error


def field(record: Record, name: str) -> str | None:
    """Returns the text of the field `name`, ignoring case, or None if the record lacks it."""
    place, fields = record
    if (key := key_of(fields, name)) is None:
        return None
    value = fields[key]
    if isinstance(value, list | dict):
        raise InputError(
            f"{place}: {name!r} holds a list or object, not plain text. "
            "Put each record's text in one string field."
        )
    return "" if is_null(value) else clean_text(value, place, name)


def clean_text(value: object, place: str, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{place}: {name!r} does not hold plain text. Mend or remove the record.")
    if "\0" in value:
        raise InputError(f"{place}: {name!r} holds a NUL character. Remove it.")
    return with_lf(require_unicode(value, place))


def required_field(record: Record, name: str) -> str:
    if (value := field(record, name)) is None:
        found = ", ".join(record[1]) or "nothing"
        raise InputError(f"{record[0]}: there is no {name!r}, only {found}. Add or rename it.")
    return value
