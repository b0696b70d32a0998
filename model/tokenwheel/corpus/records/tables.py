"""Reads the rows of Parquet files and of Hugging Face data sets."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from tokenwheel.corpus.files import File, is_gzip, open_bytes
from tokenwheel.corpus.records.fields import Query, Record
from tokenwheel.errors import InputError, first_line

HUB_PREFIX = "hf:"
PARQUET_ROWS = 256  # read at once; a row may be a whole book
HUB_FORMS = "Write hf:NAME, hf:NAME:CONFIG or hf:NAME:CONFIG:SPLIT"


def on_hub(source: File) -> bool:
    return isinstance(source, str) and source.startswith(HUB_PREFIX)


def read_parquet(source: File, query: Query) -> Iterator[Record]:
    import pyarrow
    from pyarrow import parquet

    if is_gzip(source):
        raise InputError(f"{source}: Parquet is not read through gzip. Unpack it.")
    named = {name.lower() for name in query.fields}
    with open_bytes(source) as file:
        try:
            table = parquet.ParquetFile(file)
            # Other columns may be large or fail to convert: images, or dates past the year 9999.
            names = [
                column.name
                for column in table.schema_arrow
                if "string" in str(column.type) or column.name.lower() in named
            ]
            batches = table.iter_batches(PARQUET_ROWS, columns=names)
            yield from _numbered(source, (row for rows in batches for row in rows.to_pylist()))
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(
                f"{source}: cannot be read as Parquet ({first_line(error)}). Export it again."
            ) from error


def data_set_parts(source: str) -> tuple[str, str, str]:
    """Splits hf:NAME:CONFIG:SPLIT into its three parts. A missing part is an empty string."""
    spec = source.removeprefix(HUB_PREFIX)
    parts = [spec] if os.path.isdir(spec) else spec.split(":", 2)
    name, config, split = [*parts, "", ""][:3]
    return name, config, split


def read_data_set(source: str) -> Iterator[Record]:
    name, config, split = data_set_parts(source)
    rows = None
    try:
        rows = _open_data_set(name, config or None, split or "train")
        yield from _numbered(source, rows)
    except Exception as error:  # datasets raises the errors of its parsers and HTTP clients
        if not os.path.isdir(name) and isinstance(error, OSError):
            way_out = f"{HUB_FORMS}, and check the connection"
        elif rows is None:
            way_out = f"{HUB_FORMS}, or name one of its files"
        else:
            way_out = "Mend that file, or name the files themselves"
        raise InputError(f"{source}: cannot be loaded ({first_line(error)}). {way_out}.") from error


def _numbered(source: File, rows: Iterable[dict[str, Any]]) -> Iterator[Record]:
    return ((f"{source}, row {number}", row) for number, row in enumerate(rows, 1))


def _open_data_set(name: str, config: str | None, split: str) -> Any:
    import datasets

    # Otherwise datasets reports each load to a server, even that of a local folder.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    rows = datasets.load_dataset(name, config, split=split, streaming=True)
    if rows.features:
        return rows.decode(False)  # pictures and sound stay bytes
    if rows.info.builder_name != "csv":
        return rows
    # Left to guess the types, it would read None as a missing value and 007 as 7.
    columns: dict[str, Any] = next(iter(rows), {})
    strings = datasets.Features({column: datasets.Value("string") for column in columns})
    return datasets.load_dataset(
        name, config, split=split, streaming=True, features=strings, na_filter=False
    )
