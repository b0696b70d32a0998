"""CSV and TSV as people save them: any of three separators, and maybe a title above the header."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tokenwheel.errors import InputError
from tokenwheel.progress import counted
from tokenwheel.text.files import MAX_WHOLE_FILE, Source, kind_of, read_lines

HEAD_LINES = 200  # enough to see the table's shape
TITLE_ROWS = 10  # the header is among this many first rows
SPREADSHEET_QUOTED = re.compile(r'"(?:[^"]*"")+[^"]*"')


class _Layout(NamedTuple):
    certainty: tuple[bool, int, int]
    separator: str
    header_line: int


def read_delimited(
    source: Source, encoding: str, expected: Collection[str]
) -> Iterator[tuple[str, dict[str, object]]]:
    """(place, row) pairs, every cell as typed. A row with an `expected` name is the header."""
    csv.field_size_limit(MAX_WHOLE_FILE)
    lines = read_lines(source, encoding)
    head = list(itertools.islice(lines, HEAD_LINES))
    misnamed = not any("\t" in line for line in head) and re.search("[,;]", "".join(head[:1]))
    tsv = kind_of(source) == ".tsv" and not misnamed
    layouts = [_layout(head, separator, expected, tsv) for separator in ("\t" if tsv else ",;\t")]
    _, separator, header_line = max(layouts, key=lambda layout: layout.certainty)
    # In a TSV a quote is text, so a stray one cannot merge rows; unless even the header is quoted.
    literal = tsv and not "".join(head[header_line : header_line + 1]).startswith('"')
    reader = csv.reader(
        itertools.chain(head[header_line:], lines),
        delimiter=separator,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        strict=True,
    )
    place = f"{source}, line {header_line + 1}"
    try:
        names = _trimmed([name.strip() for name in next(reader, [])])
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"{place}: two columns are called {repeated[0]!r}. Rename one.")
        while True:
            place = f"{source}, line {header_line + reader.line_num + 1}"
            if (cells := next(reader, None)) is None:
                return
            if not (filled := _trimmed(cells)):
                continue
            if len(filled) > len(names) or len(cells) < len(names):
                cure = "Save as CSV if a cell holds a tab or line end" if tsv else "Quote the text"
                raise InputError(
                    f"{place}: {counted(len(cells), 'cell')} under a header of {len(names)}. "
                    f"{cure}, or mend the row."
                )
            yield place, dict(zip(names, map(_unquoted, cells) if literal else cells, strict=False))
    except csv.Error as error:
        raise InputError(
            f"{place}: a quote is not closed properly ({error}). Double the quotes inside a cell."
        ) from error


def _layout(head: list[str], separator: str, expected: Collection[str], tsv: bool) -> _Layout:
    reader = csv.reader(
        head, delimiter=separator, quoting=csv.QUOTE_NONE if tsv else csv.QUOTE_MINIMAL
    )
    rows, line = {}, 0
    for cells in reader:
        if _trimmed(cells):
            rows[line] = cells
        line = reader.line_num
    if not rows:
        return _Layout((False, 0, 0), separator, 0)
    width, agreeing = Counter(map(len, rows.values())).most_common(1)[0]
    top = list(rows.items())[:TITLE_ROWS]
    wanted = {name.lower() for name in expected}
    for line, cells in top:
        if wanted & {cell.strip(' "').lower() for cell in cells}:
            return _Layout((True, len(cells), agreeing), separator, line)
    # A title has words in one cell, though a spreadsheet pads it to the table's width.
    for line, cells in top:
        names = [cell for cell in cells if cell.strip() and not cell.strip().isdigit()]
        if len(cells) == width and (len(names) > 1 or (names and not cells[0].strip())):
            return _Layout((False, agreeing, width), separator, line)
    return _Layout((False, 0, 0), separator, top[0][0])


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _unquoted(cell: str) -> str:
    """Spreadsheets wrap a cell that holds quotes, and double those, even in a TSV."""
    return cell[1:-1].replace('""', '"') if SPREADSHEET_QUOTED.fullmatch(cell) else cell
