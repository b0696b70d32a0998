"""Files and data sets made of records, whatever their format."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from tokenwheel.corpus.files import File, kind_of, read_chunks, require_unicode, with_lf
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.records.conversations import is_conversation
from tokenwheel.corpus.records.delimited import read_delimited
from tokenwheel.corpus.records.fields import is_null, key_of
from tokenwheel.corpus.records.json_files import read_json
from tokenwheel.corpus.records.nested import UnclearListError
from tokenwheel.corpus.records.tables import on_hub, read_data_set, read_parquet
from tokenwheel.errors import InputError

Record = tuple[str, Mapping[str, object]]  # its place, for messages, and its fields
RECORD_KINDS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


def has_records(source: File) -> bool:
    return on_hub(source) or kind_of(source) in RECORD_KINDS


def read_records(source: File, encoding: str, expected: Collection[str]) -> Iterator[Record]:
    """Yields a file's records. `expected` names columns that the caller wants; a bare string
    becomes the first of them."""
    try:
        yield from records_in(source, encoding, expected, None, Notices())
    except UnclearListError as error:
        raise UnclearListError(str(source), error.lists, "Keep one of") from error


def records_in(
    source: File, encoding: str, asked: Collection[str], path: str | None, notices: Notices
) -> Iterator[Record]:
    """Yields a file's records. The user may have `asked` for fields, or for the list at `path`."""
    kind = kind_of(source)
    if on_hub(source):
        return _numbered(source, read_data_set(str(source)))
    if kind == ".parquet":
        return _numbered(source, read_parquet(source, asked))
    if kind in (".csv", ".tsv"):
        return read_delimited(source, encoding, asked or ["text"])
    chunks = read_chunks(source, encoding)
    return as_records(read_json(source, chunks, asked, path, notices), asked)


def _numbered(source: File, rows: Iterable[Mapping[str, object]]) -> Iterator[Record]:
    return ((f"{source}, row {number}", row) for number, row in enumerate(rows, 1))


def as_records(values: Iterable[tuple[str, object]], asked: Collection[str]) -> Iterator[Record]:
    """Gives a bare string or conversation a name, so that it is a record too."""
    bare = next(iter(asked), "text")
    for place, value in values:
        if isinstance(value, dict):
            yield place, value
        elif value is None or isinstance(value, str) or is_conversation(value):
            yield place, {bare: value}
        else:
            raise InputError(f'{place}: not a record. Write it as {{"{bare}": "..."}}.')


def field(record: Record, name: str) -> str | None:
    """Returns a field as clean text, whatever the case of its name; None if there is none."""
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
