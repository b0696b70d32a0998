"""Files and data sets made of records, and the choice of the column that holds the text."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from tokenwheel.errors import InputError, first_line
from tokenwheel.text.delimited import read_delimited
from tokenwheel.text.files import Source, kind_of, read_lines, read_text, require_unicode

Record = tuple[str, Mapping[str, object]]  # its place, for messages, and its fields
HUB_PREFIX = "hf:"
RECORD_KINDS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
GUESS_FROM = 100  # records looked at to choose the text column
HEADER_WORDS = 4  # a guessed column with a longer name is more likely a first record
PARQUET_ROWS = 256  # read at once; a row may be a whole book
LETTER = re.compile(r"[^\W\d_]")


def has_records(source: Source) -> bool:
    return _on_hub(source) or kind_of(source) in RECORD_KINDS


def _on_hub(source: Source) -> bool:
    return isinstance(source, str) and source.startswith(HUB_PREFIX)


def read_records(source: Source, encoding: str, expected: Collection[str]) -> Iterator[Record]:
    """`expected` names columns that the caller wants; a bare string becomes the first of them."""
    kind, bare = kind_of(source), next(iter(expected))
    if _on_hub(source):
        yield from _read_data_set(str(source))
    elif kind == ".parquet":
        yield from _read_parquet(source)
    elif kind in (".csv", ".tsv"):
        yield from read_delimited(source, encoding, expected)
    elif kind == ".json":
        yield from _read_json(source, encoding, bare)
    else:
        for number, line in enumerate(read_lines(source, encoding), 1):
            if line.strip():
                place = f"{source}, line {number}"
                yield _record(place, _parse(line, source, number), bare)


def _parse(text: str, source: Source, line: int) -> object:
    try:
        # Numbers stay as typed, which also lets an unused field hold one of any size.
        return json.loads(text.rstrip(), parse_int=str, parse_float=str, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {line + error.lineno - 1}: not valid JSON ({error.msg}, column "
            f"{error.colno}). A .jsonl file holds one record a line, a .json file one list."
        ) from error
    except RecursionError as error:
        raise InputError(f"{source}, line {line}: nested too deeply. Flatten it.") from error


def _record(place: str, value: object, bare: str) -> Record:
    if isinstance(value, dict):
        return place, value
    if value is None or isinstance(value, str):
        return place, {bare: value}
    raise InputError(f'{place}: not a record. Write it as {{"{bare}": "..."}}.')


def _read_json(source: Source, encoding: str, bare: str) -> Iterator[Record]:
    text = read_text(source, encoding)
    whole = _parse(text, source, 1) if text.strip() else []
    if isinstance(whole, dict) and bare not in whole:  # such as {"version": 1, "data": [...]}
        lists = [value for value in whole.values() if isinstance(value, list)]
        whole = lists[0] if len(lists) == 1 else whole
    for number, value in enumerate(whole if isinstance(whole, list) else [whole], 1):
        yield _record(f"{source}, record {number}", value, bare)


def _read_parquet(source: Source) -> Iterator[Record]:
    import pyarrow
    from pyarrow import parquet

    try:
        with open(source, "rb") as file:
            table = parquet.ParquetFile(file)
            # Other columns may hold what Python cannot: images, or dates past the year 9999.
            names = [field.name for field in table.schema_arrow if "string" in str(field.type)]
            batches = table.iter_batches(PARQUET_ROWS, columns=names)
            for number, row in enumerate((row for rows in batches for row in rows.to_pylist()), 1):
                yield f"{source}, row {number}", row
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{source}: cannot be read as Parquet ({first_line(error)}). Export it again."
        ) from error


def _read_data_set(source: str) -> Iterator[Record]:
    import datasets

    # Otherwise it reports each load to a server, even that of a local folder.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    spec = source.removeprefix(HUB_PREFIX)
    name, config, split = [*([spec] if Path(spec).is_dir() else spec.split(":", 2)), "", ""][:3]
    try:
        rows = datasets.load_dataset(name, config or None, split=split or "train", streaming=True)
        for number, row in enumerate(rows.decode(False), 1):
            yield f"{source}, row {number}", row
    except Exception as error:  # it passes on the errors of every format and transport
        raise InputError(
            f"{source}: cannot be loaded ({first_line(error)}). "
            "Write hf:NAME, hf:NAME:CONFIG or hf:NAME:CONFIG:SPLIT, and check the connection."
        ) from error


def field(record: Record, name: str) -> str | None:
    """A field as clean text, whatever the case of its name; None where the record lacks it."""
    place, fields = record
    keys = [name] if name in fields else [key for key in fields if key.lower() == name.lower()]
    if not keys:
        return None
    value = fields[keys[0]]
    if value is None or value != value:  # null, or the NaN that pandas writes for it
        return ""
    if isinstance(value, list | dict):
        raise InputError(
            f"{place}: {name!r} holds a list or object, not plain text. "
            "Put each record's text in one string field."
        )
    if not isinstance(value, str) or "\0" in value:
        raise InputError(f"{place}: {name!r} does not hold plain text. Mend or remove the record.")
    return require_unicode(value, place).replace("\r\n", "\n").replace("\r", "\n")


def required_field(record: Record, name: str) -> str:
    if (value := field(record, name)) is None:
        found = ", ".join(record[1]) or "nothing"
        raise InputError(f"{record[0]}: there is no {name!r}, only {found}. Add or rename it.")
    return value


def read_column(source: Source, encoding: str, column: str | None) -> Iterator[str]:
    records = (item for item in read_records(source, encoding, [column or "text"]) if item[1])
    head = list(itertools.islice(records, GUESS_FROM))
    if head:
        column = _choose_column(source, head, column)
        yield from (required_field(record, column) for record in itertools.chain(head, records))


def _choose_column(source: Source, head: list[Record], asked: str | None) -> str:
    names = list(dict.fromkeys(name for _, fields in head for name in fields))
    if (asked or "text").lower() in map(str.lower, names):
        return asked or "text"
    wordy = {
        name
        for _, fields in head
        for name, value in fields.items()
        if isinstance(value, str) and LETTER.search(value)
    }
    if not asked and len(choices := wordy or set(names)) == 1:
        if len((name := choices.pop()).split()) > HEADER_WORDS:
            raise InputError(
                f"{source}: its first row reads like text, not a header. "
                "Add a header row that calls the column text."
            )
        return name
    problem = f"there is no column {asked!r}" if asked else "it is not clear which column is text"
    raise InputError(f"{source}: {problem}. Give --text-column with one of: {', '.join(names)}.")
