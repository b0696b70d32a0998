"""The comparison as CSV."""

import csv
import io

from tokenwheel.analysis.comparison import Comparison
from tokenwheel.analysis.measures import MEASURES
from tokenwheel.views.terminal import safe

FORMULA_STARTS = tuple("=+-@＝＋－＠")  # noqa: RUF001


def _text_cell(text: str) -> str:
    """A leading apostrophe tells a spreadsheet that the cell is text."""
    text = safe(text)
    return (
        "'" + text if text.lstrip().startswith(FORMULA_STARTS) or text[:1] in ("\t", "\n") else text
    )


def comparison_csv(comparison: Comparison) -> str:
    output = io.StringIO()
    # Text is always quoted, so that no reader's choice of separator starts a new cell within it.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    keys = [measure.key for measure in MEASURES]
    figures = [key + end for key in keys for end in ("", "_low", "_high")]
    writer.writerow(["name", "texts", *figures, "example"])
    for row in comparison.rows:
        values = []
        for key in keys:
            values += [getattr(row, key), *row.intervals.get(key, (None, None))]
        example = row.texts[0] if row.texts else ""
        writer.writerow([_text_cell(row.name), len(row.texts), *values, _text_cell(example)])
    return output.getvalue()
