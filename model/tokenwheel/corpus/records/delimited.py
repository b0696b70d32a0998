"""Reads CSV and TSV files, detecting the separator and skipping any title above the header."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tokenwheel.corpus.files import MAX_WHOLE_FILE, File, kind_of, lines_of, read_chunks
from tokenwheel.corpus.records.fields import LETTER, Query, Record
from tokenwheel.errors import InputError, spelled
from tokenwheel.progress import counted

HEAD_LINES = 200  # enough to see the table's shape
TITLE_ROWS = 10  # the header is among this many first rows
HEADER_WORDS = 4  # a cell with more words is more likely data than a column's name
SPREADSHEET_QUOTED = re.compile(r'"(?:[^"]*"")+[^"]*"')


class Header(NamedTuple):
    named: bool  # whether the row has one of the expected column names
    certainty: tuple[int, int]  # greater for a wider table, and for more rows of equal width
    line: int


def read_delimited(source: File, query: Query) -> Iterator[Record]:
    expected = query.fields or ["text"]
    csv.field_size_limit(MAX_WHOLE_FILE)
    lines = lines_of(read_chunks(source, query.encoding, lenient=bool(query.damaged)), source)
    head = list(itertools.islice(lines, HEAD_LINES))
    # A .tsv file that has no tabs may really be a CSV.
    misnamed = not any("\t" in line for line in head) and re.search("[,;]", "".join(head[:1]))
    tsv = kind_of(source) == ".tsv" and not misnamed
    separators = "\t" if tsv else ",;\t"
    headers = _headers({each: _rows(head, each, tsv) for each in separators}, expected)
    separator = max(headers, key=lambda each: (headers[each].named, headers[each].certainty))
    found = headers[separator]
    header = "".join(head[found.line : found.line + 1])
    # Unless its header is quoted, a TSV's quotes are plain text, so a stray one cannot merge rows.
    literal = tsv and not header.startswith('"')
    # A space after a separator is dropped only if the header has one after every separator.
    spaced = 0 < header.count(separator + " ") == header.count(separator)
    reader = csv.reader(
        itertools.chain(head[found.line :], lines),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=spaced,
        strict=True,
    )
    place = f"{source}, line {found.line + 1}"
    try:
        names = column_names(next(reader, []), found, place, expected)
        while True:
            place = f"{source}, line {found.line + reader.line_num + 1}"
            try:
                cells = next(reader, None)
            except csv.Error:
                if not query.damaged:
                    raise
                query.damaged(place, "a quote is not closed properly.")
                continue
            if cells is None:
                return
            if not (filled := _without_trailing_blanks(cells)):
                continue
            if len(filled) <= len(names) <= len(cells):
                values = map(_unquoted, cells) if literal else cells
                yield place, dict(zip(names, values, strict=False))
            elif query.damaged and len(names) > 1:
                query.damaged(place, "the row has too many or too few cells.")
            else:
                raise _wrong_width_error(place, len(cells), len(names), tsv, found.named)
    except csv.Error as error:
        raise InputError(
            f"{place}: a quote is not closed properly ({error}). Double the quotes inside a cell."
        ) from error


def _wrong_width_error(place: str, cells: int, columns: int, tsv: bool, named: bool) -> InputError:
    if tsv:
        way_out = "Save as CSV if a cell holds a tab or line end, or mend the row."
    elif cells < columns:
        way_out = "Mend or remove the row; a cell that holds a line end needs quotes."
    else:
        way_out = "Quote the text, or mend the row."
    if columns == 1 and not named:
        way_out = f"If the file has no header, add one, or {_lines_advice()}. Otherwise: {way_out}"
    return InputError(f"{place}: {counted(cells, 'cell')} under a header of {columns}. {way_out}")


def _lines_advice() -> str:
    return f"save the file as .txt and give {spelled('lines', True)}"


def column_names(
    cells: list[str], header: Header, place: str, expected: Sequence[str]
) -> list[str]:
    names = _without_trailing_blanks([name.strip() for name in cells])
    if not header.named and _is_first_record(names):
        raise InputError(
            f"{place}: there is no header: this row reads like text, not a header. Add a first "
            f"row that names the columns, such as {expected[0]!r}. "
            f"Or, if each line is a text, {_lines_advice()}."
        )
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{place}: two columns are called {repeated[0]!r}. Rename one.")
    return names


def _is_first_record(names: list[str]) -> bool:
    """Returns whether the supposed header row is really data, because its cells are sentences.

    One sentence among short names is not enough, since a column's name may be a survey question.
    """
    wordy = [name for name in names if LETTER.search(name)]
    return bool(wordy) and all(map(_is_sentence, wordy))


def _is_sentence(cell: str) -> bool:
    words = len(cell.split())
    return words > HEADER_WORDS or (words > 2 and cell.endswith((".", "!"))) or cell.endswith("。")


def _rows(head: list[str], separator: str, tsv: bool) -> dict[int, list[str]]:
    """Parses lines with one separator, and returns the non-empty rows by line number."""
    reader = csv.reader(
        head,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if tsv else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )
    rows = {}
    line = 0
    for cells in reader:
        if _without_trailing_blanks(cells):
            rows[line] = cells
        line = reader.line_num
    return rows


def _headers(rows: dict[str, dict[int, list[str]]], expected: Collection[str]) -> dict[str, Header]:
    """Returns the most likely header row for each candidate separator.

    `rows` maps each separator to the rows parsed with it. A row is used only if every separator
    starts a row on that line, because a wrong one can mistake lines in a quoted cell for rows.
    """
    starts = sorted(set.intersection(*map(set, rows.values())))
    return {
        separator: find_header({line: own[line] for line in starts}, expected)
        for separator, own in rows.items()
    }


def find_header(rows: dict[int, list[str]], expected: Collection[str]) -> Header:
    """Finds a table's header, which is the first row that has an `expected` column name.

    If no row has one, the header is the first row that does not look like a title.
    """
    if not rows:
        return Header(False, (0, 0), 0)
    width, agreeing = Counter(map(len, rows.values())).most_common(1)[0]
    top = list(rows.items())[:TITLE_ROWS]
    wanted = {name.lower() for name in expected}
    for line, cells in top:
        if wanted & {cell.strip(' "').lower() for cell in cells}:
            return Header(True, (len(cells), agreeing), line)
    # A title has words in one cell, though a spreadsheet pads it to the table's width.
    for line, cells in top:
        names = [cell for cell in cells if cell.strip() and not cell.strip().isdigit()]
        if len(cells) == width and (len(names) > 1 or (names and not cells[0].strip())):
            return Header(False, (agreeing, width), line)
    return Header(False, (0, 0), top[0][0])


def _without_trailing_blanks(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _unquoted(cell: str) -> str:
    """Removes the CSV-style quoting that a spreadsheet adds to a TSV cell that contains quotes."""
    return cell[1:-1].replace('""', '"') if SPREADSHEET_QUOTED.fullmatch(cell) else cell
