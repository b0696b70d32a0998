"""Measures a set of texts, which gives one row of the comparison's table."""

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import create_model

from tokenwheel.measures import repetition
from tokenwheel.measures.continuations import Continuation, Continuations
from tokenwheel.measures.intervals import Interval
from tokenwheel.measures.stuck import Stuck, where_stuck
from tokenwheel.measures.table import MEASURES, pass_at
from tokenwheel.result import Result

HUMAN = "human"
TRIES = *range(1, 11), *(2**power for power in range(4, 14))  # the k of pass@k
POSITION_BINS = 12


# Figures has a field for each key of MEASURES, which holds a number or None.
_FIGURES: Any = dict.fromkeys(MEASURES, (float | None, None))
if TYPE_CHECKING:

    class Figures(Result):
        stuck: float | None = None

        def __getattr__(self, key: str) -> float | None: ...

else:
    Figures = create_model("Figures", __base__=Result, name=(str, ...), **_FIGURES)


class Row(Figures):
    """The texts of one strategy or other source, and the value of every measure for them."""

    name: str
    model: str | None = None  # the model that wrote the texts, or that scored the reference text
    intervals: dict[str, Interval] = {}
    pass_at: dict[int, float] = {}  # pass@k, by k
    groups: dict[str, "Row"] = {}  # a row without texts for each group of prompts
    empty: int = 0  # texts that are nothing but white space
    too_short: dict[str, int] = {}  # for each measure, how many texts it had to leave out
    cut_off_thinking: int = 0  # texts that reached the token limit before their answer began
    rep_by_position: list[tuple[float, float]] = []
    texts: list[str]
    # Each of these has an entry for each text, or is empty if it does not apply:
    prompt_numbers: list[int] = []
    seeds: list[int] = []  # so a row has seeds exactly if this comparison generated its texts
    right: list[bool | None] = []
    thinking: list[str] = []
    loops: list[Stuck | None] = []

    @property
    def stuck_texts(self) -> int:
        return sum(loop is not None for loop in self.loops)

    def changed_in(self, other: "Row") -> list[int]:
        """Returns the indices of the texts that do not loop in this row, but differ in `other`."""
        texts = enumerate(zip(self.loops, self.texts, other.texts, strict=False))
        return [at for at, (loop, ours, theirs) in texts if loop is None and ours != theirs]


def measure_row(name: str, texts: Continuations, keep_texts: bool = True) -> Row:
    row = Row(name=name, texts=[], empty=sum(not text.whole.strip() for text in texts.all))
    for key, measure in MEASURES.items():
        value, interval = measure.estimate(texts)
        setattr(row, key, value)
        if interval:
            row.intervals[key] = interval
        if short := measure.too_short(texts):
            row.too_short[key] = short
    if row.pass_at_k is not None:
        _add_pass_at(row, texts)
    if keep_texts:
        _add_texts(row, texts)
    return row


def _add_pass_at(row: Row, texts: Continuations) -> None:
    samples = min(map(len, texts.by_prompt.values()))
    for k in [*(k for k in TRIES if k < samples), samples]:
        value, interval = pass_at(k, texts)
        if value is not None and interval:
            row.pass_at[k] = value
            row.intervals[f"pass@{k}"] = interval


def _add_texts(row: Row, texts: Continuations) -> None:
    row.texts = [text.text for text in texts.all]
    row.prompt_numbers = [text.prompt for text in texts.all]
    row.seeds = [text.seed for text in texts.all if text.seed is not None]
    if row.accuracy is not None:
        row.right = [text.right for text in texts.all]
    if any(text.thinking for text in texts.all):
        row.thinking = [text.thinking for text in texts.all]
    row.cut_off_thinking = sum(map(ended_in_thinking, texts.all))
    row.loops = [where_stuck(text) for text in texts.all]
    row.rep_by_position = _by_position(texts.units)


def ended_in_thinking(text: Continuation) -> bool:
    # The thinking may be empty too, because some servers do not send it.
    answer = text.text.strip() if text.thinking else text.text
    return text.finish == "length" and not answer and not text.calls


def _by_position(units: list[Sequence[Hashable]]) -> list[tuple[float, float]]:
    """Measures how the fraction of repeated 4-grams changes with the position in a text.

    `units` has the words or tokens of each text. The result has a (position, fraction) pair for
    each bin of positions, up to the median length of the texts.
    """
    flags = [flags for each in units if (flags := repetition.repeats(each))]
    reach = int(np.median([len(each) for each in flags])) if flags else 0
    size = max(1, math.ceil(reach / POSITION_BINS))
    return [
        (
            start + (size - 1) / 2 + repetition.GRAM,
            float(np.mean([flag for each in flags for flag in each[start : start + size]])),
        )
        for start in range(0, reach, size)
    ]
