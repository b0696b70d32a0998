"""The comparison's tables and texts, arranged once for every view."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.comparison.strategies import SETTING
from tokenwheel.measures.stuck import Stuck
from tokenwheel.measures.table import MEASURES, QUALITY, REPETITION, Measure
from tokenwheel.progress import counted

PARTING_CHARACTERS = 60
SHOWN_SAMPLES = 6
MOSTLY = 0.9
ONE_TABLE_COLUMNS = 6  # more do not fit a terminal


def figure(row: Row, key: str) -> str:
    value = getattr(row, key)
    return "n/a" if value is None else _number(value, key)


def interval(row: Row, key: str) -> str:
    return "–".join(_number(end, key) for end in row.intervals.get(key, ())).replace("%–", "–")


def _number(value: float, key: str) -> str:
    if value < 1000:
        return format(value, MEASURES[key].style)
    return format(value, ".0f" if value < 1e6 else ".0e")


def in_a_list(items: list[str]) -> str:
    """As a sentence has them: a, b and c."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[Measure]
    rows: list[Row]


def columns_of(comparison: Comparison) -> list[Measure]:
    def shown(measure: Measure) -> bool:
        if not measure.table or (measure.key == "distinct_samples" and comparison.samples == 1):
            return False
        return any(_rests_on_most_texts(row, measure.key) for row in comparison.rows)

    return [
        dataclasses.replace(measure, title=measure.title.format(samples=comparison.samples))
        for measure in list(filter(shown, MEASURES.values())) or [MEASURES["rep_4"]]
    ]


def _rests_on_most_texts(row: Row, key: str) -> bool:
    """A column made of a few stray long answers would only distract."""
    return getattr(row, key) is not None and row.too_short.get(key, 0) <= len(row.texts) * MOSTLY


def tables_of(comparison: Comparison) -> list[Table]:
    """For all the prompts, then for each group of them."""
    columns = columns_of(comparison)
    parts = {"Repetition, variety and quality": columns}
    if len(columns) > ONE_TABLE_COLUMNS:
        order = (QUALITY, REPETITION) if any(comparison.answers) else (REPETITION, QUALITY)
        parts = {table: [each for each in columns if each.table == table] for table in order}
    tables = [Table(caption, part, comparison.rows) for caption, part in parts.items()]
    for group in dict.fromkeys(filter(None, comparison.groups)):
        rows = [row.groups[group] for row in comparison.rows if group in row.groups]
        size = counted(comparison.groups.count(group), "prompt")
        for caption, part in parts.items():
            if known := [c for c in part if any(getattr(row, c.key) is not None for row in rows)]:
                tables.append(Table(f"{caption} in the group “{group}” ({size})", known, rows))
    return tables


def row_title(row: Row, comparison: Comparison) -> str:
    if row.name == HUMAN:
        return f"{comparison.reference} (target)"
    found = comparison.recommendation
    return f"★ {row.name} (recommended)" if found and found.name == row.name else row.name


def title_parts(row: Row, comparison: Comparison) -> list[str]:
    """The settings in a row's title, between which it may wrap."""
    return SETTING.findall(row_title(row, comparison))


@dataclass(frozen=True)
class ShownText:
    text: str
    thinking: str
    loop: Stuck | None
    right: bool | None

    def loop_start(self, part: str) -> int | None:
        """Where the marking begins in the thinking, or in the answer."""
        return self.loop.start if self.loop and self.loop.part == part else None


def texts_by_prompt(row: Row) -> dict[int, list[ShownText]]:
    """Texts that answer no prompt, as other systems' may, are under -1."""
    texts = defaultdict(list)
    facts = itertools.zip_longest(row.texts, row.thinking, row.loops, row.right, row.prompt_numbers)
    for text, thinking, loop, right, prompt in itertools.islice(facts, len(row.texts)):
        texts[-1 if prompt is None else prompt].append(ShownText(text, thinking or "", loop, right))
    return dict(texts)


def partings(texts: Sequence[str]) -> list[tuple[str, str]]:
    """For the first samples: a little of what each shares with another, and how it goes on."""
    found = []
    for number, text in enumerate(texts[:SHOWN_SAMPLES]):
        others = [*texts[:number], *texts[number + 1 :]]
        shared = max(len(commonprefix([text, other])) for other in others)
        start = max(0, shared - PARTING_CHARACTERS // 2)
        before = ("…" if start else "") + text[start:shared]
        found.append((before, text[shared : start + PARTING_CHARACTERS]))
    return found
