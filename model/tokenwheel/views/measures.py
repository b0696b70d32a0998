"""The comparison's columns and examples, the same in every view."""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

from tokenwheel.analysis.comparison import Comparison
from tokenwheel.analysis.measures import MEASURES, Measure
from tokenwheel.analysis.rows import HUMAN, Row

PARTING_CHARACTERS = 60
SHOWN_SAMPLES = 6


@dataclass(frozen=True)
class Column:
    measure: Measure

    @property
    def title(self) -> str:
        return self.measure.title

    @property
    def meaning(self) -> str:
        return self.measure.meaning

    def value(self, row: Row) -> str:
        value = getattr(row, self.measure.key)
        return "n/a" if value is None else self._number(value)

    def interval(self, row: Row) -> str:
        ends = row.intervals.get(self.measure.key)
        return "–".join(map(self._number, ends)).replace("%–", "–") if ends else ""

    def _number(self, value: float) -> str:
        return format(
            value, self.measure.style if value < 1000 else ".0f" if value < 1e6 else ".0e"
        )


def columns_of(comparison: Comparison) -> list[Column]:
    def shown(measure: Measure) -> bool:
        if not measure.in_table or (measure.needs_samples and comparison.samples == 1):
            return False
        known = any(getattr(row, measure.key) is not None for row in comparison.rows)
        return known or measure.key == "rep_4"

    return [Column(measure) for measure in MEASURES if shown(measure)]


def row_title(row: Row) -> str:
    return f"{HUMAN} (target)" if row.name == HUMAN else row.name


def texts_for(row: Row, prompt: int) -> Sequence[tuple[str, Sequence[tuple[int, int]]]]:
    """A row's texts for one of the first prompts, with their repeats."""
    marked = zip(row.prompt_numbers, row.texts, row.marks, strict=False)
    return [(text, marks) for number, text, marks in marked if number == prompt]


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
