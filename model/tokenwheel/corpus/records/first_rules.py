"""How version 1 of the reading rules chose the text of records.

Only a run that began under those rules comes here, to resume on the same text. Do not mend it.
"""

import itertools
from collections.abc import Iterator

from tokenwheel.corpus.files import File, kind_of, read_text
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.records.delimited import read_delimited
from tokenwheel.corpus.records.fields import LETTER
from tokenwheel.corpus.records.json_files import parse
from tokenwheel.corpus.records.readers import Record, as_records, records_in, required_field
from tokenwheel.corpus.records.tables import on_hub
from tokenwheel.errors import InputError

GUESS_FROM = 100


def texts_of(source: File, encoding: str, column: str | None) -> Iterator[str]:
    records = (record for record in _records(source, encoding, column or "text") if record[1])
    head = list(itertools.islice(records, GUESS_FROM))
    if head:
        column = column or _guess_column(source, head)
        yield from (required_field(record, column) for record in itertools.chain(head, records))


def _records(source: File, encoding: str, column: str) -> Iterator[Record]:
    kind = "" if on_hub(source) else kind_of(source)
    if kind in (".csv", ".tsv"):
        return read_delimited(source, encoding, [column], rules_version=1)
    if kind == ".parquet":
        return records_in(source, encoding, [], None, Notices())
    if kind != ".json":
        return records_in(source, encoding, [column], None, Notices())
    text = read_text(source, encoding)
    whole = parse(text, str(source), 1) if text.strip() else []
    if isinstance(whole, dict) and column not in whole:
        lists = [value for value in whole.values() if isinstance(value, list)]
        whole = lists[0] if len(lists) == 1 else whole
    values = enumerate(whole if isinstance(whole, list) else [whole], 1)
    return as_records(((f"{source}, record {at}", value) for at, value in values), [column])


def _guess_column(source: File, head: list[Record]) -> str:
    names = {name for _, fields in head for name in fields}
    if "text" in map(str.lower, names):
        return "text"
    wordy = {
        name
        for _, fields in head
        for name, value in fields.items()
        if isinstance(value, str) and LETTER.search(value)
    }
    if len(choices := wordy or names) != 1:
        raise InputError(f"{source}: its columns have changed since the run began. Put it back.")
    return choices.pop()
