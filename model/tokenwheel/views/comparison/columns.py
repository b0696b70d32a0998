"""The comparison's tables and texts, arranged once for every view."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import PurePath

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.comparison.strategies import SETTING
from tokenwheel.decoding.rules.specs import shell_line
from tokenwheel.measures.repetition import Span
from tokenwheel.measures.stuck import Stuck
from tokenwheel.measures.table import BY_KEY, MEASURES, Measure
from tokenwheel.progress import counted

PARTING_CHARACTERS = 60
SHOWN_SAMPLES = 6
MOSTLY = 0.9
ONE_TABLE_COLUMNS = 6  # more do not fit a terminal


@dataclass(frozen=True)
class Column:
    measure: Measure
    samples: int = 1

    @property
    def title(self) -> str:
        return self.measure.title.format(samples=self.samples)

    def value(self, row: Row) -> str:
        value = getattr(row, self.measure.key)
        return "n/a" if value is None else self._number(value)

    def interval(self, row: Row) -> str:
        ends = row.intervals.get(self.measure.key)
        return "–".join(map(self._number, ends)).replace("%–", "–") if ends else ""

    def _number(self, value: float) -> str:
        if value < 1000:
            return format(value, self.measure.style)
        return format(value, ".0f" if value < 1e6 else ".0e")


def figure(row: Row, key: str) -> str:
    return Column(BY_KEY[key]).value(row)


def in_a_list(items: list[str]) -> str:
    """As a sentence has them: a, b and c."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def without_folders(comparison: Comparison) -> Comparison:
    """A copy that names files without their folders, since a report is made to be passed on."""
    names = _short_names(comparison.paths)
    longest_first = sorted(names, key=len, reverse=True)

    def shortened(text: str) -> str:
        for path in longest_first:
            text = text.replace(shell_line([path]), shell_line([names[path]]))
            text = text.replace(path, names[path])
        return text

    def renamed(row: Row) -> Row:
        groups = {group: renamed(figures) for group, figures in row.groups.items()}
        return row.model_copy(update={"name": names.get(row.name, row.name), "groups": groups})

    changes = {
        "rows": [renamed(row) for row in comparison.rows],
        "model": comparison.model and shortened(comparison.model),
        "notices": [shortened(notice) for notice in comparison.notices],
        "command": shortened(comparison.command),
    }
    return comparison.model_copy(update=changes)


def _short_names(paths: list[str]) -> dict[str, str]:
    """Each path's name, after as many of its folders as tell it from the others."""
    parts = {path: PurePath(path).parts for path in paths}
    names = {}
    for path, own in parts.items():
        others = [each for each in parts.values() if each != own]
        kept = 1
        while any(each[-kept:] == own[-kept:] for each in others):
            kept += 1
        if kept < len(own):
            names[path] = str(PurePath(*own[-kept:]))
    return names


@dataclass(frozen=True)
class Table:
    caption: str
    columns: list[Column]
    rows: list[Row]


def columns_of(comparison: Comparison) -> list[Column]:
    def shown(measure: Measure) -> bool:
        if not measure.in_table or (measure.needs_samples and comparison.samples == 1):
            return False
        return any(_rests_on_most_texts(row, measure.key) for row in comparison.rows)

    measures = [measure for measure in MEASURES if shown(measure)] or MEASURES[:1]
    return [Column(measure, comparison.samples) for measure in measures]


def _rests_on_most_texts(row: Row, key: str) -> bool:
    """A column made of a few stray long answers would only distract."""
    return getattr(row, key) is not None and row.too_short.get(key, 0) <= len(row.texts) * MOSTLY


def tables_of(comparison: Comparison) -> list[Table]:
    """For all the prompts, then for each group of them."""
    columns = columns_of(comparison)
    parts = {"Repetition, variety and quality": columns}
    if len(columns) > ONE_TABLE_COLUMNS:
        parts = {
            "Repetition and variety": [each for each in columns if not each.measure.of_quality],
            "Length and quality": [each for each in columns if each.measure.of_quality],
        }
    if any(comparison.answers):
        parts = dict(reversed(parts.items()))
    tables = [Table(caption, part, comparison.rows) for caption, part in parts.items()]
    for group in dict.fromkeys(filter(None, comparison.groups)):
        rows = [row.groups[group] for row in comparison.rows if group in row.groups]
        size = counted(comparison.groups.count(group), "prompt")
        for caption, part in parts.items():
            known = [
                c for c in part if any(getattr(row, c.measure.key) is not None for row in rows)
            ]
            if known:
                tables.append(Table(f"{caption} in the group “{group}” ({size})", known, rows))
    return tables


def row_title(row: Row, comparison: Comparison) -> str:
    if row.name == HUMAN:
        return f"{comparison.reference} (target)"
    found = comparison.recommendation
    return f"★ {row.name} (recommended)" if found and found.name == row.name else row.name


def settings_of(title: str) -> list[str]:
    """The parts of a name, between which it may wrap."""
    return SETTING.findall(title)


@dataclass(frozen=True)
class ShownText:
    text: str
    thinking: str
    loop: Stuck | None
    right: bool | None

    def marks(self, part: str) -> list[Span]:
        """What to mark in the thinking, or in the answer: all that follows its loop's start."""
        if self.loop is None or self.loop.part != part:
            return []
        return [(self.loop.start, len(self.thinking if part == "thinking" else self.text))]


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
