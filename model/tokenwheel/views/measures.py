"""The comparison's columns: their names, meanings and formats, the same in every view."""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

from tokenwheel.analysis.comparison import Comparison
from tokenwheel.analysis.rows import HUMAN, Row

PARTING_CHARACTERS = 60
SHOWN_SAMPLES = 6


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    style: str
    meaning: str

    def value(self, row: Row) -> str:
        value = getattr(row, self.key)
        return "n/a" if value is None else self._number(value)

    def interval(self, row: Row) -> str:
        ends = row.intervals.get(self.key)
        return "–".join(map(self._number, ends)).replace("%–", "–") if ends else ""

    def _number(self, value: float) -> str:
        return format(value, self.style if value < 1000 else ".0f" if value < 1e6 else ".0e")


COLUMNS = (
    Column("rep_4", "rep_4", ".3f", "share of a text's 4-grams that it has already used"),
    Column(
        "loop_rate", "exact loops", ".0%", "texts that end in one phrase, 3 or more times running"
    ),
    Column("distinct_2", "distinct_2", ".2f", "share of different bigrams over all the texts"),
    Column("self_bleu_4", "self-BLEU", ".2f", "how much the texts resemble each other"),
    Column(
        "distinct_samples", "distinct samples", ".0%", "different texts among those of one prompt"
    ),
    Column("perplexity", "perplexity", ".1f", "the model's surprise: near human is good, not low"),
    Column("mean_tokens", "tokens", ".0f", "mean length; a shorter text has less room to repeat"),
)


def columns_of(comparison: Comparison) -> list[Column]:
    return [
        column
        for column in COLUMNS
        if column.key == "rep_4"
        or any(getattr(row, column.key) is not None for row in comparison.rows)
        if column.key != "distinct_samples" or comparison.samples > 1
    ]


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
        before = "…" * (start > 0) + text[start:shared]
        found.append((before, text[shared : start + PARTING_CHARACTERS]))
    return found
