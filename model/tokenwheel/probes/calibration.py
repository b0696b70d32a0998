"""Measures whether a model's confidence matches its accuracy (Guo et al. 2017).

A case is one prediction: a row of logits and the index of the right answer. The confidence is the
highest probability in the row.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from tokenwheel.decoding import samplers
from tokenwheel.display import Reported
from tokenwheel.errors import InputError
from tokenwheel.probes.loss import LOGITS_AT_ONCE, scored_text
from tokenwheel.progress import Progress
from tokenwheel.protocol import Floats, Ints, Model
from tokenwheel.result import Result

BINS = 15
MIN_CASES, MAX_CASES = 4, 40_000
MAX_LOGITS = 200_000_000  # 0.8 GB: with GPT-2's vocabulary, 4,000 cases
TEMPERATURES = 0.05, 100.0  # the range searched
HALVINGS = 14  # bisection steps on a log scale, which give the temperature to three digits
SIMULATIONS = 200


class Bin(Result):
    """One bin of a reliability diagram: the predictions with confidence from `low` to `high`."""

    low: float
    high: float
    count: int
    said: float  # their mean confidence
    right: float  # their accuracy


class Calibration(Reported, Result):
    """A model's expected calibration error, before and after temperature scaling.

    The temperature is fitted on half of the predictions. Everything else is measured on the other
    half.
    """

    fitted_temperature: float
    ece_before: float
    ece_after: float
    ece_perfect: float  # what chance alone gives a perfectly calibrated model on this many cases
    accuracy: float
    confidence_before: float
    confidence_after: float
    cases: int
    fitted_on: int
    bins_before: list[Bin]
    bins_after: list[Bin]
    model: str = ""
    task: Literal["next piece", "quiz"] = "next piece"
    command: str = ""


def reliability(confidences: Floats, right: np.ndarray) -> list[Bin]:
    places = np.minimum((confidences * BINS).astype(int), BINS - 1)
    bins = []
    for place in np.unique(places).tolist():
        here = places == place
        bins.append(
            Bin(
                low=place / BINS,
                high=(place + 1) / BINS,
                count=int(here.sum()),
                said=float(confidences[here].mean()),
                right=float(right[here].mean()),
            )
        )
    return bins


def ece(bins: list[Bin]) -> float:
    """Returns the expected calibration error: the mean gap between confidence and accuracy."""
    gaps = sum(each.count * abs(each.said - each.right) for each in bins)
    return gaps / sum(each.count for each in bins)


def _chunked_softmax(logits: Floats, temperature: float) -> Iterator[tuple[Floats, Floats]]:
    """Yields (logits, probabilities) for a few rows at a time, to limit memory."""
    for part in np.array_split(logits, math.ceil(logits.size / LOGITS_AT_ONCE)):
        yield part, samplers.softmax(samplers.temperature(part, temperature))


def confidence(logits: Floats, temperature: float) -> Floats:
    return np.concatenate([probs.max(axis=1) for _, probs in _chunked_softmax(logits, temperature)])


def fit_temperature(logits: Floats, answers: Ints) -> float:
    """Returns the temperature that maximises the likelihood of the right answers.

    At that temperature the expected logit, summed over the cases, equals the sum of the right
    answers' logits. The expected logit falls as the temperature rises, so bisection finds it.
    """
    target = logits[np.arange(len(answers)), answers].sum(dtype=np.float64)
    low, high = TEMPERATURES
    for _ in range(HALVINGS):
        middle = math.sqrt(low * high)
        expected = sum(
            (probs * np.where(probs > 0, part, 0)).sum(dtype=np.float64)
            for part, probs in _chunked_softmax(logits, middle)
        )
        low, high = (middle, high) if expected > target else (low, middle)
    return math.sqrt(low * high)


def limit_reached(temperature: float) -> float | None:
    """Returns the bound of the search range that a fitted temperature has hit, or None."""
    low, high = TEMPERATURES
    if 1.01 * low < temperature < 0.99 * high:
        return None
    return low if temperature < 1 else high


def calibrate(logits: Floats, answers: Ints, seed: int = 0) -> Calibration:
    if len(answers) < MIN_CASES:
        raise InputError(
            f"Calibration needs {MIN_CASES} or more cases, and has {len(answers)}. Add more."
        )
    rng = np.random.default_rng(seed)
    fitting, testing = np.array_split(rng.permutation(len(answers)), 2)
    temperature = fit_temperature(logits[fitting], answers[fitting])
    tested = logits[testing]
    right = tested.argmax(axis=1) == answers[testing]  # No temperature changes the argmax.
    before = confidence(tested, 1)
    after = confidence(tested, temperature)
    perfect = (
        ece(reliability(before, rng.random(len(before)) < before)) for _ in range(SIMULATIONS)
    )
    bins_before = reliability(before, right)
    bins_after = reliability(after, right)
    return Calibration(
        fitted_temperature=temperature,
        ece_before=ece(bins_before),
        ece_after=ece(bins_after),
        ece_perfect=sum(perfect) / SIMULATIONS,
        accuracy=float(right.mean()),
        confidence_before=float(before.mean()),
        confidence_after=float(after.mean()),
        cases=len(testing),
        fitted_on=len(fitting),
        bins_before=bins_before,
        bins_after=bins_after,
    )


def next_piece_cases(
    model: Model, documents: Sequence[str], progress: Progress
) -> tuple[Floats, Ints]:
    """Returns the logits that predict each token of the documents, and the ids of those tokens.

    The end-of-text token is left out, because a document may have been cut off anywhere.
    """
    end = model.tokenizer.end_of_text
    most = min(MAX_CASES, MAX_LOGITS // len(model.tokenizer.pieces))
    ids = [id_ for text in documents for id_ in (*model.tokenizer.encode(text), end)][:most]
    answers = np.array([id_ for id_ in ids if id_ != end], np.int64)
    logits = np.empty((0, 0), np.float32)
    done = 0
    for part, _ in scored_text(model, ids):
        if not done:
            logits = np.empty((len(answers), part.shape[1]), np.float32)
        logits[done : done + len(part)] = part
        done += len(part)
        progress.advance("Scoring", done, len(answers))
    logits[:, end : end + 1] = -np.inf  # A slice, because with no cases there are no columns.
    return logits, answers
