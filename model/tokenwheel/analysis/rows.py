"""Continuations → one row of the comparison."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import numpy as np

from tokenwheel.analysis import repetition
from tokenwheel.analysis.intervals import Interval, Measure, jackknife, wilson
from tokenwheel.analysis.repetition import Loop, Span, Unit
from tokenwheel.analysis.result import Result
from tokenwheel.analysis.variety import BLEU_ORDER, Variety
from tokenwheel.decoding.text_stream import TextStream
from tokenwheel.language_model import Model

HUMAN = "human"
SHARES = "rep_4", "loop_rate", "distinct_2", "self_bleu_4", "distinct_samples"
MEASURES = *SHARES, "perplexity", "mean_tokens", "loop_start", "shared_tokens"
MARKED_PROMPTS = 4  # those whose texts are shown as examples
PHRASES = 3
POSITION_BINS = 12


@dataclass(frozen=True)
class Continuation:
    """`ids` is None where there is no tokenizer, and `log_share` where there is no model."""

    prompt: int
    text: str
    ids: Sequence[int] | None = None
    log_share: float | None = None
    seed: int | None = None


class Row(Result):
    name: str
    rep_4: float | None = None
    loop_rate: float | None = None
    distinct_2: float | None = None
    self_bleu_4: float | None = None
    distinct_samples: float | None = None
    perplexity: float | None = None
    mean_tokens: float | None = None
    loop_start: float | None = None
    shared_tokens: float | None = None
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
    units: list[Sequence[Hashable]] = [
        text.text.split() if unit == "word" else text.ids or () for text in texts
    ]
    prompts = np.array([text.prompt for text in texts], np.int64)
    loops = [repetition.final_loop(text.ids or ()) for text in texts]
    can_loop = [len(t.ids or ()) >= repetition.LOOP_PHRASE * repetition.LOOP_TIMES for t in texts]
    row = Row(
        name=name,
        texts=[text.text for text in texts],
        prompt_numbers=prompts.tolist(),
        seeds=[text.seed for text in texts if text.seed is not None],
        marks=[_marks(text, unit, model) for text in texts if text.prompt < MARKED_PROMPTS],
        rep_by_position=_by_position(units),
        repeated_phrases=_repeated_phrases(units, model if unit == "token" else None),
        looping_phrases=_looping_phrases(loops, model) if model else [],
    )
    for key, measure in _measures(texts, units, loops, can_loop).items():
        if (value := measure(np.ones(len(texts), bool))) is None:
            continue
        setattr(row, key, value)
        if key == "loop_rate":
            row.intervals[key] = wilson(value, len(set(prompts[can_loop])))
        elif interval := jackknife(measure, value, prompts, key in SHARES):
            row.intervals[key] = interval
    needs = {"rep_4": repetition.GRAM, "distinct_2": 2, "self_bleu_4": BLEU_ORDER}
    short = {key: sum(len(each) < least for each in units) for key, least in needs.items()}
    short["loop_rate"] = can_loop.count(False) if model else 0
    row.too_short = {key: count for key, count in short.items() if count}
    return row


def _measures(
    texts: Sequence[Continuation],
    units: list[Sequence[Hashable]],
    loops: list[Loop | None],
    can_loop: list[bool],
) -> dict[str, Measure]:
    variety = Variety(units)
    samples: defaultdict[int, list[Continuation]] = defaultdict(list)
    for text in texts:
        samples[text.prompt].append(text)
    different = {n: len({text.text for text in group}) / len(group) for n, group in samples.items()}
    shared = {
        number: len(commonprefix([list(text.ids or ()) for text in group]))
        for number, group in samples.items()
        if len(group) > 1
    }
    tokens = _mean([None if text.ids is None else len(text.ids) for text in texts])
    log_share = _mean([text.log_share for text in texts])

    def perplexity(chosen: np.ndarray) -> float | None:
        total, count = log_share(chosen), tokens(chosen)
        return math.exp(-total / count) if total is not None and count else None

    return {
        "rep_4": _mean([repetition.rep_4(each) for each in units]),
        "loop_rate": _mean(
            [bool(x) if can else None for x, can in zip(loops, can_loop, strict=True)]
        ),
        "distinct_2": variety.distinct_2,
        "self_bleu_4": variety.self_bleu_4,
        "distinct_samples": _mean([different[text.prompt] for text in texts]),
        "perplexity": perplexity,
        "mean_tokens": tokens,
        "loop_start": _mean([loop.start if loop else None for loop in loops]),
        "shared_tokens": _mean([shared.get(text.prompt) for text in texts]),
    }


def _mean(each: Sequence[float | None]) -> Measure:
    values = np.array(each, float)
    known = ~np.isnan(values)
    return lambda chosen: float(values[chosen & known].mean()) if (chosen & known).any() else None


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
