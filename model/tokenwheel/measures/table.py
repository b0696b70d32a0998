"""Every measure, declared once. A row's keys, the CSV and the tables' columns follow from here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from tokenwheel.measures import answers, repetition
from tokenwheel.measures.continuations import Continuation, Continuations
from tokenwheel.measures.intervals import Statistic
from tokenwheel.measures.stuck import where_stuck
from tokenwheel.measures.variety import BLEU_ORDER, Chosen, Variety

MAX_NATS = 700  # e to more than this is past float64


@dataclass(frozen=True)
class Measure:
    """`statistic` prepares a function of any subset of the texts, which the intervals need."""

    key: str
    title: str
    style: str  # a format for its figures
    meaning: str
    statistic: Callable[[Continuations], Statistic]
    is_share: bool = False
    too_short: Callable[[Continuations], int] | None = None  # how many texts it leaves out
    # For a share: how many independent trials it rests on. An event that none of them showed may
    # still happen, so the interval leaves room for that.
    trials: Callable[[Continuations], float] | None = None
    by_prompt: bool = False  # each prompt is one such event, so Wilson's interval is all it needs
    bounds: Callable[[Continuations], tuple[float, float]] | None = None  # of what it can be
    in_table: bool = True
    needs_samples: bool = False  # with one text for each prompt it says nothing
    of_quality: bool = False  # shown in a second table, beside those of repetition


def mean_of(figures: Sequence[float | None]) -> Statistic:
    """The mean of a value for each text. None leaves a text out."""
    values = np.array(figures, float)
    known = ~np.isnan(values)
    return lambda chosen: float(values[chosen & known].mean()) if (chosen & known).any() else None


def mean_over_prompts(
    texts: Continuations, of_samples: Callable[[list[Continuation]], float | None]
) -> Statistic:
    values = {prompt: of_samples(samples) for prompt, samples in texts.by_prompt.items()}
    return mean_of([values[text.prompt] for text in texts.all])


def rep_4(texts: Continuations) -> Statistic:
    return mean_of([repetition.rep_4(units) for units in texts.units])


def stuck(texts: Continuations) -> Statistic:
    return mean_of([where_stuck(text) is not None for text in texts.all])


def cut_off(texts: Continuations) -> Statistic:
    return mean_of([text.finish == "length" if text.finish else None for text in texts.all])


def loop_rate(texts: Continuations) -> Statistic:
    pairs = zip(texts.loops, texts.can_loop, strict=True)
    return mean_of([loop is not None if long_enough else None for loop, long_enough in pairs])


def loop_start(texts: Continuations) -> Statistic:
    return mean_of([loop.start if loop else None for loop in texts.loops])


def distinct_samples(texts: Continuations) -> Statistic:
    return mean_over_prompts(texts, lambda group: len({text.text for text in group}) / len(group))


def shared_tokens(texts: Continuations) -> Statistic:
    def shared(samples: list[Continuation]) -> int | None:
        if len(samples) == 1 or any(text.pieces is None for text in samples):
            return None
        return len(commonprefix([list(text.pieces or ()) for text in samples]))

    return mean_over_prompts(texts, shared)


def each(name: str) -> Callable[[Continuations], Statistic]:
    """The mean of something that every Continuation carries."""
    return lambda texts: mean_of([getattr(text, name) for text in texts.all])


def perplexity(texts: Continuations) -> Statistic:
    log_probability = each("log_probability")(texts)
    tokens = mean_of([None if text.log_probability is None else text.length for text in texts.all])

    def pooled(chosen: Chosen) -> float | None:
        total = log_probability(chosen)
        count = tokens(chosen)
        return math.exp(min(-total / count, MAX_NATS)) if total is not None and count else None

    return pooled


def pass_at(texts: Continuations, k: int | None = None) -> Statistic:
    """With no `k`, over all of a prompt's samples."""

    def estimate(samples: list[Continuation]) -> float | None:
        if len(samples) == 1 or samples[0].right is None:
            return None
        right = sum(bool(text.right) for text in samples)
        return answers.pass_at(k or len(samples), right, len(samples))

    return mean_over_prompts(texts, estimate)


def majority(texts: Continuations) -> Statistic:
    def vote(samples: list[Continuation]) -> float | None:
        if len(samples) == 1 or samples[0].right is None:
            return None
        return answers.majority([t.text for t in samples], [bool(t.right) for t in samples])

    return mean_over_prompts(texts, vote)


def shorter_than(count: int, tokens: bool = False) -> Callable[[Continuations], int]:
    return lambda texts: sum(
        len(units) < count for units in (texts.tokens if tokens else texts.units)
    )


def _stretches(texts: Continuations) -> float:
    """A repeated phrase spoils about four 4-grams at once, so those count as one trial."""
    return max(len(texts.by_prompt), sum(map(len, texts.units)) / repetition.GRAM)


def _unscored(texts: Continuations) -> int:
    known = [text.log_probability is not None for text in texts.all if text.text]
    return known.count(False) if any(known) else 0


def _wordless(texts: Continuations) -> int:
    return sum(text.real_words is None and text.copied is not None for text in texts.all)


def _judged_prompts(texts: Continuations) -> int:
    return len({text.prompt for text in texts.all if text.right is not None})


MEASURES = (
    Measure(
        "rep_4",
        "rep_4",
        ".1%",
        "share of a text's 4-grams that it has already used",
        rep_4,
        is_share=True,
        too_short=shorter_than(repetition.GRAM),
        trials=_stretches,
    ),
    Measure(
        "stuck",
        "stuck",
        ".0%",
        "texts that go round in a loop",
        stuck,
        is_share=True,
        trials=lambda texts: len(texts.by_prompt),
        by_prompt=True,
    ),
    Measure(
        "loop_rate",
        "exact loops",
        ".0%",
        "texts that end in one phrase, 3 or more times running",
        loop_rate,
        is_share=True,
        too_short=lambda texts: texts.can_loop.count(False) if texts.tokenized else 0,
        trials=lambda texts: len(set(texts.prompts[texts.can_loop])),
        by_prompt=True,
        in_table=False,
    ),
    Measure(
        "distinct_2",
        "distinct_2",
        ".0%",
        "share of different bigrams over all the texts",
        lambda texts: texts.variety.distinct_2,
        is_share=True,
        too_short=shorter_than(2),
        trials=_stretches,
    ),
    Measure(
        "self_bleu_4",
        "self-BLEU",
        ".2f",
        "how much the texts resemble each other, from 0 to 1",
        lambda texts: Variety(texts.tokens).self_bleu_4,
        is_share=True,
        too_short=shorter_than(BLEU_ORDER, tokens=True),
    ),
    Measure(
        "distinct_samples",
        "distinct samples",
        ".0%",
        "different texts among those of one prompt",
        distinct_samples,
        is_share=True,
        needs_samples=True,
        trials=lambda texts: len(texts.all),
        bounds=lambda texts: (len(texts.by_prompt) / len(texts.all), 1),
    ),
    Measure(
        "perplexity",
        "perplexity",
        ".1f",
        "the model's surprise: near the target is good, not low",
        perplexity,
        too_short=_unscored,
        bounds=lambda _: (1, math.inf),
    ),
    Measure(
        "mean_tokens",
        "tokens",
        ".0f",
        "mean length; a shorter text has less room to repeat",
        each("length"),
        bounds=lambda texts: (0, texts.max_tokens or math.inf),
        of_quality=True,
    ),
    Measure(
        "cut_off",
        "cut off",
        ".0%",
        "texts that ended at the token limit",
        cut_off,
        is_share=True,
        trials=lambda texts: len({text.prompt for text in texts.all if text.finish}),
        by_prompt=True,
        of_quality=True,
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
    Measure(
        "accuracy",
        "accuracy",
        ".0%",
        "texts that give the prompt's answer",
        each("right"),
        is_share=True,
        trials=_judged_prompts,
        by_prompt=True,
        of_quality=True,
    ),
    Measure(
        "pass_at_k",
        "pass@{samples}",
        ".0%",
        "prompts with a right text among their samples",
        pass_at,
        is_share=True,
        trials=_judged_prompts,
        by_prompt=True,
        needs_samples=True,
        of_quality=True,
    ),
    Measure(
        "majority",
        "majority",
        ".0%",
        "prompts whose commonest text is right",
        majority,
        is_share=True,
        trials=_judged_prompts,
        by_prompt=True,
        needs_samples=True,
        of_quality=True,
    ),
    Measure(
        "real_words",
        "real words",
        ".1%",
        "share of a text's words that the training text has",
        each("real_words"),
        too_short=_wordless,
        is_share=True,
        trials=_stretches,
        of_quality=True,
    ),
    Measure(
        "copied",
        "copied",
        ".1%",
        "share of a text that is recited from the training text",
        each("copied"),
        is_share=True,
        trials=_stretches,
        of_quality=True,
    ),
    Measure(
        "entropy",
        "entropy",
        ".2f",
        "bits of choice in the wheels that were spun; greedy has 0",
        each("entropy"),
        bounds=lambda texts: (0, math.log2(texts.vocabulary or math.inf)),
        of_quality=True,
    ),
)
BY_KEY = {measure.key: measure for measure in MEASURES}
