"""Reads Excel workbooks. Each sheet is a table, whose header is found as in a CSV file."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from tokenwheel.corpus.archives import problem_with, unpacking_limit
from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.documents.readers import converting
from tokenwheel.corpus.files import File, read_bytes
from tokenwheel.corpus.records.delimited import column_names, find_header
from tokenwheel.corpus.records.fields import Query, Record
from tokenwheel.corpus.records.nested import UnclearListError
from tokenwheel.errors import spelled

Rows = dict[int, dict[int, str]]  # the cells that are not empty, by row and column
MAX_CELLS = 50_000_000  # of a sheet, counting the empty ones
HEAD_ROWS = 200  # enough to see the table's shape


def read_workbook(source: File, query: Query) -> Iterator[Record]:
    content = read_bytes(source)
    with converting(source):
        sheets = _sheets(content, query.path)
    expected = query.fields or ["text"]
    heads = {title: _head(rows) for title, rows in sheets.items()}
    headers = {title: find_header(head, expected) for title, head in heads.items()}
    named = [title for title, header in headers.items() if header.named]
    for title in _choose(source, list(sheets), named, query):
        header = headers[title]
        place = f"{source}, sheet {title!r}, row"
        names = column_names(heads[title][header.line], header, f"{place} {header.line}", expected)
        for number, cells in sheets[title].items():
            if number > header.line:
                fields = {name: cells.get(column, "") for column, name in enumerate(names)}
                yield f"{place} {number}", fields


def _choose(source: File, titles: list[str], named: list[str], query: Query) -> list[str]:
    """Returns the titles of the workbook's sheets that should be read.

    `named` lists the sheets whose header has a column that the caller wants.
    """
    if query.path is not None:
        if chosen := [title for title in titles if title.lower() == query.path.lower()]:
            return chosen
        way_out = f"Give {spelled('records')} with one of: {', '.join(titles)}."
        raise UnreadableError(source, f"there is no sheet {query.path!r}. {way_out}")
    if len(titles) <= 1:
        return titles
    if not named:
        raise UnclearListError(str(source), ", ".join(titles))
    query.notices.remark(source, f"the records are those of {', '.join(map(repr, named))}.")
    return named


def _sheets(content: bytes, asked: str | None) -> dict[str, Rows]:
    """Returns a workbook's non-empty sheets by title, skipping hidden ones unless `asked` for."""
    import openpyxl

    entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
    if problem := problem_with(entries, unpacking_limit(len(content))):
        raise ValueError(problem)
    with warnings.catch_warnings(action="ignore"):  # about styles and features that it skips
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        with closing(book):
            sheets = {
                sheet.title: _rows(sheet)
                for sheet in book.worksheets
                if sheet.sheet_state == "visible" or sheet.title.lower() == (asked or "").lower()
            }
    return {title: rows for title, rows in sheets.items() if rows}


def _rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # the size that a file states is often wrong
    rows = {}
    size = 0
    width = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        size += max(len(values), width, 1)
        if size > MAX_CELLS:
            raise ValueError(f"a sheet has more than the limit of {MAX_CELLS:,} cells")
        cells = {at: _text(value) for at, value in enumerate(values) if value not in (None, "")}
        if cells:
            rows[number] = cells
            width = max(width, *cells)
    return rows


def _text(value: object) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, str):
        return str(unescape(value))  # Excel writes a carriage return as _x000D_
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Excel shows
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def _head(rows: Rows) -> dict[int, list[str]]:
    numbers = list(rows)[:HEAD_ROWS]
    width = max(max(rows[number]) for number in numbers) + 1
    return {number: [rows[number].get(at, "") for at in range(width)] for number in numbers}
