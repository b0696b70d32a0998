"""Declares every measure. The JSON keys and the columns of tables and CSV files come from here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

import numpy as np

from tokenwheel.measures import answers, repetition
from tokenwheel.measures.continuations import Continuation, Continuations
from tokenwheel.measures.intervals import Estimate, amount, fraction, mean_of, rate
from tokenwheel.measures.stuck import where_stuck
from tokenwheel.measures.variety import BLEU_ORDER, Chosen, Variety

MAX_NATS = 700  # exp() of more than this would overflow float64
REPETITION = "Repetition and variety"
QUALITY = "Length and quality"
Estimator = Callable[[Continuations], Estimate]


@dataclass(frozen=True)
class Measure:
    """One metric, such as self-BLEU: how to estimate it from a set of texts, and how to show it."""

    key: str
    estimate: Estimator
    title: str
    style: str  # a format specification, such as ".1%"
    meaning: str
    table: str | None = REPETITION  # the table that shows it; with None, only JSON and CSV do
    too_short: Callable[[Continuations], int] = lambda texts: 0  # counts the texts it leaves out


MEASURES: dict[str, Measure] = {}


def measure(*described: Any, **named: Any) -> Callable[[Estimator], Estimator]:
    """Returns a decorator that registers a function in MEASURES, under the function's name.

    The arguments are the remaining fields of Measure, from `title` on.
    """

    def enter(function: Estimator) -> Estimator:
        MEASURES[function.__name__] = Measure(function.__name__, function, *described, **named)
        return function

    return enter


def _shorter_than(count: int) -> Callable[[Continuations], int]:
    return lambda texts: sum(len(units) < count for units in texts.units)


def _trials(texts: Continuations) -> float:
    """Returns the effective sample size for the confidence interval of an n-gram measure.

    Neighbouring 4-grams overlap, so only every fourth one counts as an independent trial.
    """
    return max(len(texts.by_prompt), sum(map(len, texts.units)) / repetition.GRAM)


def _per_prompt(
    texts: Continuations, figure: Callable[[list[Continuation]], float | None]
) -> list[float | None]:
    """Calls `figure` on the samples of each prompt. Returns, for each text, its prompt's result."""
    figures = {prompt: figure(samples) for prompt, samples in texts.by_prompt.items()}
    return [figures[text.prompt] for text in texts.all]


@measure(
    "rep_4",
    ".1%",
    "share of a text's 4-grams that it has already used",
    too_short=_shorter_than(repetition.GRAM),
)
def rep_4(texts: Continuations) -> Estimate:
    rates = [repetition.rep_4(units) for units in texts.units]
    return fraction(mean_of(rates), texts.prompts, _trials(texts))


@measure("stuck", ".0%", "texts that go round in a loop")
def stuck(texts: Continuations) -> Estimate:
    # As in `loops`, an empty text counts only if something says that the model ended it.
    loops = [bool(where_stuck(t)) if t.whole or t.finish else None for t in texts.all]
    return rate(loops, texts.prompts)


def _can_loop(text: Continuation) -> bool:
    return len(text.pieces or ()) >= repetition.LOOP_PHRASE * repetition.LOOP_TIMES


@measure(
    "exact loops",
    ".0%",
    "texts that end in one phrase, 3 or more times running",
    table=None,
    too_short=lambda texts: sum(not _can_loop(text) for text in texts.all if texts.tokenized),
)
def loop_rate(texts: Continuations) -> Estimate:
    pairs = zip(texts.all, texts.loop_starts, strict=True)
    loops = [start is not None if _can_loop(text) else None for text, start in pairs]
    return rate(loops, texts.prompts)


@measure(
    "distinct_2", ".0%", "share of different bigrams over all the texts", too_short=_shorter_than(2)
)
def distinct_2(texts: Continuations) -> Estimate:
    return fraction(Variety(texts.units).distinct_2, texts.prompts, _trials(texts))


@measure(
    "self-BLEU",
    ".2f",
    "how much the texts resemble each other, from 0 to 1",
    too_short=lambda texts: sum(len(tokens) < BLEU_ORDER for tokens in texts.tokens),
)
def self_bleu_4(texts: Continuations) -> Estimate:
    return fraction(Variety(texts.tokens).self_bleu_4, texts.prompts)


@measure("distinct samples", ".0%", "different texts among those of one prompt")
def distinct_samples(texts: Continuations) -> Estimate:
    rates = _per_prompt(texts, lambda samples: len({t.text for t in samples}) / len(samples))
    least = len(texts.by_prompt) / max(1, len(texts.all))
    return fraction(mean_of(rates), texts.prompts, len(texts.all), least)


def _unscored(texts: Continuations) -> int:
    known = [text.log_probability is not None for text in texts.all if text.text]
    return known.count(False) if any(known) else 0


@measure(
    "perplexity",
    ".1f",
    "the model's surprise at the text; lower is not always better",
    too_short=_unscored,
)
def perplexity(texts: Continuations) -> Estimate:
    log_probability = mean_of([text.log_probability for text in texts.all])
    tokens = mean_of([None if text.log_probability is None else text.length for text in texts.all])

    def pooled(chosen: Chosen) -> float | None:
        total = log_probability(chosen)
        count = tokens(chosen)
        return math.exp(min(-total / count, MAX_NATS)) if total is not None and count else None

    return amount(pooled, texts.prompts, least=1)


@measure("tokens", ".0f", "mean length; a shorter text has less room to repeat", QUALITY)
def mean_tokens(texts: Continuations) -> Estimate:
    lengths = [text.length for text in texts.all]
    return amount(mean_of(lengths), texts.prompts, most=texts.max_tokens or math.inf)


@measure("cut off", ".0%", "texts that ended at the token limit", QUALITY)
def cut_off(texts: Continuations) -> Estimate:
    return rate([t.finish == "length" if t.finish else None for t in texts.all], texts.prompts)


@measure("loop start", ".0f", "where loops start", table=None)
def loop_start(texts: Continuations) -> Estimate:
    return amount(mean_of(texts.loop_starts), texts.prompts)


@measure(
    "shared tokens", ".1f", "tokens that a prompt's samples share before they part", table=None
)
def shared_tokens(texts: Continuations) -> Estimate:
    def shared(samples: list[Continuation]) -> int | None:
        if len(samples) == 1 or any(text.pieces is None for text in samples):
            return None
        return len(commonprefix([list(text.pieces or ()) for text in samples]))

    return amount(mean_of(_per_prompt(texts, shared)), texts.prompts)


@measure("accuracy", ".0%", "texts that give the prompt's answer", QUALITY)
def accuracy(texts: Continuations) -> Estimate:
    return rate([text.right for text in texts.all], texts.prompts)


@measure("pass@{samples}", ".0%", "prompts with a right text among their samples", QUALITY)
def pass_at_k(texts: Continuations) -> Estimate:
    return pass_at(None, texts)


def pass_at(k: int | None, texts: Continuations) -> Estimate:
    """Estimates pass@k, averaged over the prompts. `k=None` uses each prompt's sample count."""

    def chance(samples: list[Continuation]) -> float | None:
        if len(samples) == 1 or samples[0].right is None:
            return None
        right = sum(bool(text.right) for text in samples)
        return answers.pass_at(k or len(samples), right, len(samples))

    return rate(_per_prompt(texts, chance), texts.prompts)


@measure("majority", ".0%", "prompts whose commonest text is right", QUALITY)
def majority(texts: Continuations) -> Estimate:
    def vote(samples: list[Continuation]) -> float | None:
        if len(samples) == 1 or samples[0].right is None:
            return None
        return answers.majority([t.text for t in samples], [bool(t.right) for t in samples])

    return rate(_per_prompt(texts, vote), texts.prompts)


@measure(
    "real words",
    ".1%",
    "share of a text's words that the training text has",
    QUALITY,
    too_short=lambda texts: sum(t.real_words is None and t.copied is not None for t in texts.all),
)
def real_words(texts: Continuations) -> Estimate:
    return fraction(mean_of([t.real_words for t in texts.all]), texts.prompts, _trials(texts))


@measure("copied", ".1%", "share of a text that is recited from the training text", QUALITY)
def copied(texts: Continuations) -> Estimate:
    return fraction(mean_of([t.copied for t in texts.all]), texts.prompts, _trials(texts))


@measure("entropy", ".2f", "bits of choice in the wheels that were spun; greedy has 0", QUALITY)
def entropy(texts: Continuations) -> Estimate:
    most = math.log2(texts.vocabulary or math.inf)
    return amount(mean_of([text.entropy for text in texts.all]), texts.prompts, most=most)


@measure("distinct texts", ".0%", "different texts among all of them")
def distinct_texts(texts: Continuations) -> Estimate:
    written = np.array([text.text for text in texts.all], object)

    def different(chosen: Chosen) -> float | None:
        return len(set(written[chosen])) / int(chosen.sum()) if chosen.any() else None

    return fraction(different, texts.prompts, len(texts.all), 1 / max(1, len(texts.all)))
