"""Continuations → one row of the comparison."""

import dataclasses
import functools
import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import create_model

from tokenwheel.measures import repetition
from tokenwheel.measures.continuations import Continuation, Continuations
from tokenwheel.measures.intervals import Interval, jackknife, wilson, with_room_for_the_unseen
from tokenwheel.measures.stuck import Stuck, where_stuck
from tokenwheel.measures.table import BY_KEY, MEASURES, Measure, pass_at
from tokenwheel.result import Result

HUMAN = "human"
TRIES = *range(1, 11), *(2**power for power in range(4, 14))  # the k of pass@k
POSITION_BINS = 12


# A number, or None, under each measure's key.
_FIGURES: Any = {measure.key: (float | None, None) for measure in MEASURES}
if TYPE_CHECKING:

    class Figures(Result):
        stuck: float | None = None

        def __getattr__(self, key: str) -> float | None: ...

else:
    Figures = create_model("Figures", __base__=Result, name=(str, ...), **_FIGURES)


class Row(Figures):
    name: str
    intervals: dict[str, Interval] = {}
    pass_at: dict[int, float] = {}  # for several k
    groups: dict[str, "Row"] = {}  # the figures alone, for each group of prompts
    empty: int = 0  # texts that are nothing but white space
    too_short: dict[str, int] = {}  # texts left out of a measure
    cut_off_thinking: int = 0  # texts that reached the token limit before their answer began
    rep_by_position: list[tuple[float, float]] = []
    texts: list[str]
    # One entry for each text, or none where that is not known:
    prompt_numbers: list[int] = []
    seeds: list[int] = []
    right: list[bool | None] = []
    thinking: list[str] = []
    loops: list[Stuck | None] = []


def measure_row(name: str, texts: Continuations, in_full: bool = True) -> Row:
    """Takes every measure of the texts. The row keeps the texts too, if `in_full`."""
    row = Row(name=name, texts=[], empty=sum(not text.whole.strip() for text in texts.all))
    for measure in MEASURES:
        if measure.too_short and (short := measure.too_short(texts)):
            row.too_short[measure.key] = short
        if (value := _estimate(row, measure, texts)) is not None:
            setattr(row, measure.key, value)
    if row.pass_at_k is not None:
        _add_pass_at(row, texts)
    if in_full:
        _add_texts(row, texts)
    return row


def _estimate(row: Row, measure: Measure, texts: Continuations) -> float | None:
    """Returns the measure's value, and gives the row its interval."""
    statistic = measure.statistic(texts)
    value = statistic(np.ones(len(texts.all), bool))
    if value is None:
        return None
    if measure.trials and measure.by_prompt:
        row.intervals[measure.key] = wilson(value, measure.trials(texts))
    elif interval := jackknife(statistic, value, texts.prompts, measure.is_share):
        if measure.trials:
            interval = with_room_for_the_unseen(interval, value, measure.trials(texts))
        least, most = measure.bounds(texts) if measure.bounds else (0, math.inf)
        low, high = interval
        row.intervals[measure.key] = min(value, max(low, least)), max(value, min(high, most))
    return value


def _add_pass_at(row: Row, texts: Continuations) -> None:
    samples = min(map(len, texts.by_prompt.values()))
    for k in [*(k for k in TRIES if k < samples), samples]:
        measure = dataclasses.replace(
            BY_KEY["pass_at_k"], key=f"pass@{k}", statistic=functools.partial(pass_at, k=k)
        )
        row.pass_at[k] = _estimate(row, measure, texts) or 0.0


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
    """Whether the token limit came before any answer. Some servers hide what was thought."""
    answer = text.text.strip() if text.thinking else text.text
    return text.finish == "length" and not answer


def _by_position(units: list[Sequence[Hashable]]) -> list[tuple[float, float]]:
    """(position, share of the 4-grams there that are repeats), as far as half of the texts go."""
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
