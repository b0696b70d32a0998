"""Chooses the rows, columns and labels of a comparison's tables, for the terminal and for HTML."""

import dataclasses
from dataclasses import dataclass

from tokenwheel.comparison import likeness
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.comparison.strategies import SETTING
from tokenwheel.measures.table import MEASURES, QUALITY, REPETITION, Measure
from tokenwheel.progress import counted
from tokenwheel.views.terminal import whole_percent

MOST_TOO_SHORT = 0.9  # a column is hidden if more of the texts than this were too short for it
ONE_TABLE_COLUMNS = 6  # more do not fit a terminal
WEAK_EVIDENCE = "This is weak evidence, because there are few prompts."
# The titles and meanings of the summary's columns.
PLAIN_WORDS = {
    "accuracy": ("right answers", "the share of texts that give the prompt's answer"),
    "pass_at_k": ("right in {samples} tries", "the share of prompts with at least one right text"),
    "rep_4": ("repeated phrases", "the share of a text's four-{unit} phrases that it said before"),
    "stuck": ("loops", "the share of texts that get stuck repeating themselves"),
    "distinct_2": ("variety", "the share of {unit} pairs that are different, over all the texts"),
    "distinct_samples": ("variety", "the share of one prompt's texts that are different"),
    "distinct_texts": ("variety", "the share of items that are different"),
    "real_words": ("real words", "the share of words that occur in the training text"),
    "copied": ("copied", "the share of written items that are in the list already"),
}


def figure(row: Row, key: str) -> str:
    value = getattr(row, key)
    if value is None:
        return "n/a"
    return whole_percent(value) if MEASURES[key].style == ".0%" else _number(value, key)


def interval(row: Row, key: str) -> str:
    return "–".join(_number(end, key) for end in row.intervals.get(key, ())).replace("%–", "–")


def _number(value: float, key: str) -> str:
    if value < 1000:
        return format(value, MEASURES[key].style)
    return format(value, ".0f" if value < 1e6 else ".0e")


def in_a_list(items: list[str]) -> str:
    """Joins the items as in a sentence: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[Measure]
    rows: list[Row]


def plain(key: str, comparison: Comparison) -> Measure:
    facts = {"samples": comparison.samples, "unit": comparison.unit}
    title, meaning = (words.format(**facts) for words in PLAIN_WORDS[key])
    return dataclasses.replace(MEASURES[key], title=title, meaning=meaning)


def main_measure(comparison: Comparison) -> str:
    """Returns the name of the measure that a comparison's conclusion and first plot focus on."""
    rows = [row for row in comparison.rows if row.name != HUMAN]
    if any(row.accuracy is not None for row in rows):
        return "accuracy"
    if comparison.is_list:
        return "distinct_texts"
    return "stuck" if any(row.stuck for row in rows) else "rep_4"


def summary_of(comparison: Comparison) -> Table:
    """Returns the short table that is shown first, with the few measures that suit the prompts."""
    keys = ["rep_4", "stuck", "distinct_2", "real_words"]
    human = [row for row in comparison.rows if row.name == HUMAN]
    if main_measure(comparison) == "accuracy":
        variety = "distinct_samples" if comparison.samples > 1 else "distinct_2"
        keys = ["accuracy", "pass_at_k", "rep_4", "stuck", variety]
    elif comparison.is_list:
        keys = ["stuck", "distinct_texts", "copied"]
    elif human and not any(map(likeness.words_matter, human)):
        keys.remove("real_words")
    known = [key for key in keys if _is_known(comparison, key)] or ["stuck"]
    columns = [plain(key, comparison) for key in known]
    return Table("Summary", columns, rows_by_strategy(comparison))


def columns_of(comparison: Comparison) -> list[Measure]:
    """Returns the columns of the full tables."""

    def shown(measure: Measure) -> bool:
        applies = {"distinct_samples": comparison.samples > 1, "distinct_texts": comparison.is_list}
        if not measure.table or not applies.get(measure.key, True):
            return False
        return _is_known(comparison, measure.key)

    summary_titles = {column.key: column.title for column in summary_of(comparison).columns}
    columns = []
    for measure in list(filter(shown, MEASURES.values())) or [MEASURES["rep_4"]]:
        title = measure.title.format(samples=comparison.samples)
        if summary_titles.get(measure.key, title) != title:
            title = f"{summary_titles[measure.key]} ({title})"
        columns.append(dataclasses.replace(measure, title=title))
    return columns


def _is_known(comparison: Comparison, key: str) -> bool:
    """Returns whether any row has a value for the measure `key` that is worth showing.

    A value is not worth showing if nearly all of the row's texts were too short to measure.
    """
    rows = (row for row in comparison.rows if getattr(row, key) is not None)
    return any(row.too_short.get(key, 0) <= MOST_TOO_SHORT * len(row.texts) for row in rows)


def tables_of(comparison: Comparison) -> list[Table]:
    """Returns the tables of every measure, first over all prompts and then per group of prompts."""
    columns = columns_of(comparison)
    parts = {"Repetition, variety and quality": columns}
    if len(columns) > ONE_TABLE_COLUMNS:
        order = (QUALITY, REPETITION) if any(comparison.answers) else (REPETITION, QUALITY)
        parts = {table: [each for each in columns if each.table == table] for table in order}
    ordered = rows_by_strategy(comparison)
    tables = [Table(caption, part, ordered) for caption, part in parts.items()]
    for group in dict.fromkeys(filter(None, comparison.groups)):
        rows = [row.groups[group] for row in ordered if group in row.groups]
        size = counted(comparison.groups.count(group), "prompt")
        for caption, part in parts.items():
            if known := [c for c in part if any(getattr(row, c.key) is not None for row in rows)]:
                tables.append(Table(f"{caption} in the group “{group}” ({size})", known, rows))
    return tables


def rows_by_strategy(comparison: Comparison) -> list[Row]:
    """Returns a comparison's rows, sorted so that rows with the same strategy are adjacent."""
    order = list(dict.fromkeys(row.name for row in comparison.rows))
    return sorted(comparison.rows, key=lambda row: order.index(row.name))


def name_titles(comparison: Comparison) -> list[str]:
    first = "setting" if comparison.cure else "strategy" if comparison.prompts else "texts"
    return [first, "model"] if len(comparison.models) > 1 else [first]


def names(row: Row, comparison: Comparison) -> list[str]:
    """Returns the table cells that identify a row: the strategy and, if several ran, the model."""
    name = ", ".join(part.strip() for part in SETTING.findall(row.name)) if row.model else row.name
    if row.name == HUMAN:
        name = f"{comparison.reference} (target)"
    elif comparison.cure and len(comparison.rows) > 1:
        name += " (before)" if row.name == comparison.cure.present else " (after)"
    elif comparison.recommendation and comparison.recommendation.name == row.name:
        name = f"★ {name} (recommended)"
    return [name, row.model or ""] if len(comparison.models) > 1 else [name]


def label(row: Row, comparison: Comparison) -> str:
    """Returns a row's name for use outside a table."""
    return " of ".join(filter(None, names(row, comparison)))
