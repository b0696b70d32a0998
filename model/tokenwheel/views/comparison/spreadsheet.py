"""Converts a comparison to a list of dicts for pandas, or to CSV."""

import csv
import io
from typing import Any

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import Row
from tokenwheel.measures.table import MEASURES
from tokenwheel.views.escaping import safe

FORMULA_STARTS = tuple("=+-@＝＋－＠")  # noqa: RUF001


def _text_cell(text: str) -> str:
    """Escapes text for a CSV cell. Text that looks like a formula gets a leading apostrophe."""
    text = safe(text)
    return (
        "'" + text if text.lstrip().startswith(FORMULA_STARTS) or text[:1] in ("\t", "\n") else text
    )


def comparison_records(comparison: Comparison) -> list[dict[str, Any]]:
    """Returns a comparison's results as a list of dicts, one for each row of its table.

    If the prompts are in groups, further dicts give each row's results on each group.
    """
    records = [_record(comparison.shown_name(row), None, row, row.texts) for row in comparison.rows]
    group_of = dict(enumerate(comparison.groups))
    for row in comparison.rows:
        for group, figures in row.groups.items():
            pairs = zip(row.texts, row.prompt_numbers, strict=False)
            texts = [text for text, number in pairs if group_of.get(number) == group]
            records.append(_record(comparison.shown_name(row), group, figures, texts))
    return records


def _record(name: str, group: str | None, row: Row, texts: list[str]) -> dict[str, Any]:
    record: dict[str, Any] = {"name": name, "model": row.model, "group": group, "texts": len(texts)}
    for key in MEASURES:
        low, high = row.intervals.get(key, (None, None))
        record[key] = getattr(row, key)
        record[f"{key}_low"] = low
        record[f"{key}_high"] = high
    record["example"] = texts[0] if texts else ""
    return record


def comparison_csv(comparison: Comparison) -> str:
    output = io.StringIO()
    # Text is always quoted, so that a program that splits at ";" or tabs keeps it in one cell.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    records = comparison_records(comparison)
    writer.writerows(records[:1])  # the header, since iterating over a dict gives its keys
    for record in records:
        writer.writerow(
            _text_cell(cell) if isinstance(cell, str) else cell for cell in record.values()
        )
    return output.getvalue()
