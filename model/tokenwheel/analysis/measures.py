"""Every measure, declared once. A row's keys, the CSV and the tables' columns follow from here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from tokenwheel.analysis import repetition
from tokenwheel.analysis.continuations import Continuation, Continuations
from tokenwheel.analysis.intervals import Statistic
from tokenwheel.analysis.variety import BLEU_ORDER, Chosen


@dataclass(frozen=True)
class Measure:
    """`statistic` prepares a function of any subset of the texts, which the intervals need."""

    key: str
    title: str
    style: str  # a format for its figures
    meaning: str
    statistic: Callable[[Continuations], Statistic]
    is_share: bool = False
    min_units: int = 0  # a shorter text is left out
    in_table: bool = True
    needs_samples: bool = False  # with one text for each prompt it says nothing


def mean_of(each: Sequence[float | None]) -> Statistic:
    """The mean of a value for each text. None leaves a text out."""
    values = np.array(each, float)
    known = ~np.isnan(values)
    return lambda chosen: float(values[chosen & known].mean()) if (chosen & known).any() else None


def mean_over_prompts(
    texts: Continuations, of_samples: Callable[[list[Continuation]], float | None]
) -> Statistic:
    values = {prompt: of_samples(samples) for prompt, samples in texts.by_prompt.items()}
    return mean_of([values[text.prompt] for text in texts.all])


def rep_4(texts: Continuations) -> Statistic:
    return mean_of([repetition.rep_4(units) for units in texts.units])


def loop_rate(texts: Continuations) -> Statistic:
    pairs = zip(texts.loops, texts.can_loop, strict=True)
    return mean_of([loop is not None if long_enough else None for loop, long_enough in pairs])


def loop_start(texts: Continuations) -> Statistic:
    return mean_of([loop.start if loop else None for loop in texts.loops])


def distinct_samples(texts: Continuations) -> Statistic:
    return mean_over_prompts(texts, lambda group: len({text.text for text in group}) / len(group))


def shared_tokens(texts: Continuations) -> Statistic:
    def shared(samples: list[Continuation]) -> int | None:
        if len(samples) == 1 or samples[0].ids is None:
            return None
        return len(commonprefix([list(text.ids or ()) for text in samples]))

    return mean_over_prompts(texts, shared)


def mean_tokens(texts: Continuations) -> Statistic:
    return mean_of([None if text.ids is None else len(text.ids) for text in texts.all])


def perplexity(texts: Continuations) -> Statistic:
    log_probability = mean_of([text.log_probability for text in texts.all])
    tokens = mean_tokens(texts)

    def pooled(chosen: Chosen) -> float | None:
        total = log_probability(chosen)
        count = tokens(chosen)
        return math.exp(-total / count) if total is not None and count else None

    return pooled


MEASURES = (
    Measure(
        "rep_4",
        "rep_4",
        ".3f",
        "share of a text's 4-grams that it has already used",
        rep_4,
        is_share=True,
        min_units=repetition.GRAM,
    ),
    Measure(
        "loop_rate",
        "exact loops",
        ".0%",
        "texts that end in one phrase, 3 or more times running",
        loop_rate,
        is_share=True,
    ),
    Measure(
        "distinct_2",
        "distinct_2",
        ".2f",
        "share of different bigrams over all the texts",
        lambda texts: texts.variety.distinct_2,
        is_share=True,
        min_units=2,
    ),
    Measure(
        "self_bleu_4",
        "self-BLEU",
        ".2f",
        "how much the texts resemble each other",
        lambda texts: texts.variety.self_bleu_4,
        is_share=True,
        min_units=BLEU_ORDER,
    ),
    Measure(
        "distinct_samples",
        "distinct samples",
        ".0%",
        "different texts among those of one prompt",
        distinct_samples,
        is_share=True,
        needs_samples=True,
    ),
    Measure(
        "perplexity",
        "perplexity",
        ".1f",
        "the model's surprise: near human is good, not low",
        perplexity,
    ),
    Measure(
        "mean_tokens",
        "tokens",
        ".0f",
        "mean length; a shorter text has less room to repeat",
        mean_tokens,
    ),
    Measure("loop_start", "loop start", ".0f", "where loops start", loop_start, in_table=False),
    Measure(
        "shared_tokens",
        "shared tokens",
        ".1f",
        "tokens that a prompt's samples share before they part",
        shared_tokens,
        in_table=False,
    ),
)
