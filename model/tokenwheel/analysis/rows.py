"""Continuations → one row of the comparison."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import create_model

from tokenwheel.analysis import repetition
from tokenwheel.analysis.continuations import Continuation, Continuations
from tokenwheel.analysis.intervals import Interval, jackknife, wilson
from tokenwheel.analysis.measures import MEASURES, Measure
from tokenwheel.analysis.repetition import Loop, Span, Unit
from tokenwheel.analysis.result import Result
from tokenwheel.decoding.text_stream import TextStream
from tokenwheel.language_model import Model

HUMAN = "human"
MARKED_PROMPTS = 4  # those whose texts are shown as examples
PHRASES = 3
POSITION_BINS = 12


# A number, or None, under each measure's key.
_FIGURES: Any = {measure.key: (float | None, None) for measure in MEASURES}
if TYPE_CHECKING:

    class Figures(Result):
        def __getattr__(self, key: str) -> float | None: ...

else:
    Figures = create_model("Figures", __base__=Result, name=(str, ...), **_FIGURES)


class Row(Figures):
    name: str
    intervals: dict[str, Interval] = {}
    too_short: dict[str, int] = {}  # texts left out of a measure
    looping_phrases: list[tuple[str, int]] = []  # with the number of texts that end in each
    repeated_phrases: list[tuple[str, int]] = []  # 4-grams, with the times that each came again
    rep_by_position: list[tuple[float, float]] = []
    texts: list[str]
    prompt_numbers: list[int] = []  # of each text
    seeds: list[int] = []
    marks: list[list[Span]] = []  # the repeats in the first texts


def measure_row(name: str, texts: Sequence[Continuation], unit: Unit, model: Model | None) -> Row:
    measured = Continuations(texts, unit)
    row = Row(
        name=name,
        texts=[text.text for text in texts],
        prompt_numbers=[text.prompt for text in texts],
        seeds=[text.seed for text in texts if text.seed is not None],
        marks=[_marks(text, unit, model) for text in texts if text.prompt < MARKED_PROMPTS],
        rep_by_position=_by_position(measured.units),
        repeated_phrases=_repeated_phrases(measured.units, model if unit == "token" else None),
        looping_phrases=_looping_phrases(measured.loops, model) if model else [],
    )
    for measure in MEASURES:
        _add_figure(row, measure, measured)
    if model and not all(measured.can_loop):
        row.too_short["loop_rate"] = measured.can_loop.count(False)
    return row


def _add_figure(row: Row, measure: Measure, texts: Continuations) -> None:
    if short := sum(len(units) < measure.min_units for units in texts.units):
        row.too_short[measure.key] = short
    statistic = measure.statistic(texts)
    value = statistic(np.ones(len(texts.all), bool))
    if value is None:
        return
    setattr(row, measure.key, value)
    if measure.key == "loop_rate":
        row.intervals[measure.key] = wilson(value, len(set(texts.prompts[texts.can_loop])))
    elif interval := jackknife(statistic, value, texts.prompts, measure.is_share):
        row.intervals[measure.key] = interval


def _marks(text: Continuation, unit: Unit, model: Model | None) -> list[Span]:
    if unit == "word" or not model or not text.ids:
        return repetition.repeated_words(text.text)
    stream = TextStream()
    ends = np.cumsum([len(stream.push(model.tokenizer.pieces[id_])) for id_ in text.ids]).tolist()
    return repetition.repeated_spans(text.ids, list(zip([0, *ends], ends, strict=False)))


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


def _repeated_phrases(
    units: list[Sequence[Hashable]], model: Model | None
) -> list[tuple[str, int]]:
    again: Counter[tuple[Any, ...]] = Counter()
    for each in units:
        pairs = zip(repetition.grams(each, repetition.GRAM), repetition.repeats(each), strict=True)
        again.update(gram for gram, repeated in pairs if repeated)
    return [
        (model.text_of(gram) if model else " ".join(map(str, gram)), times)
        for gram, times in again.most_common(PHRASES)
    ]


def _looping_phrases(loops: list[Loop | None], model: Model) -> list[tuple[str, int]]:
    """A loop entered at another point is the same loop."""
    same: defaultdict[tuple[int, ...], list[tuple[int, ...]]] = defaultdict(list)
    for _, phrase in filter(None, loops):
        same[min(phrase[i:] + phrase[:i] for i in range(len(phrase)))].append(phrase)
    commonest = sorted(same.values(), key=len, reverse=True)[:PHRASES]
    return [(model.text_of(phrases[0]), len(phrases)) for phrases in commonest]
