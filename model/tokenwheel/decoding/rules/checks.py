"""Calls a sampler that a user wrote or edited, and explains what is wrong with its result."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tokenwheel.errors import InputError, first_line
from tokenwheel.protocol import Floats


def checked(who: str, function: Callable[..., Any], logits: Floats, *arguments: Any) -> Floats:
    """Calls a user's sampler function, and raises InputError unless it returns valid logits."""
    advice = f"Return {logits.shape[-1]:,} scores a row, with -inf for each piece to cut."
    result = _array_from(who, function, logits, arguments, advice)
    highest = result.max(-1)  # NaN, if the row has one
    if np.isneginf(highest).any():
        raise InputError(f"{who} cut every piece. Keep at least one.")
    if not np.isfinite(highest).all():
        raise InputError(f"{who} returned NaN or +inf. Scores that are already cut are -inf.")
    if _looks_like_probabilities(result, logits):
        raise InputError(f"{who} returned shares (probabilities), not scores. {advice}")
    return result


def checked_softmax(who: str, softmax: Callable[..., Any], logits: Floats) -> Floats:
    advice = "Return a share for each piece, from 0 to 1, so that each row adds up to 1."
    probs = _array_from(who, softmax, logits, (), advice)
    if not (probs.min() >= 0 and abs(probs.sum(-1) - 1).max() < 1e-4):
        raise InputError(f"{who} returned numbers that are not shares. {advice}")
    return probs


def _array_from(
    who: str, function: Callable[..., Any], logits: Floats, arguments: Any, advice: str
) -> Floats:
    try:
        returned = function(logits.copy(), *arguments)
    except Exception as error:
        raise InputError(f"{who} raised {described(error)}.") from error
    if returned is None:
        raise InputError(f"{who} returned nothing. {advice}")
    try:
        result = np.asarray(returned)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{who} returned a {type(returned).__name__}. {advice}") from error
    if result.dtype.kind not in "fiu":
        raise InputError(f"{who} returned {result.dtype.name} values, not numbers. {advice}")
    if result.shape != logits.shape:
        raise InputError(f"{who} returned the shape {result.shape}, not {logits.shape}. {advice}")
    return result.astype(np.float64, copy=False)


def _looks_like_probabilities(result: Floats, logits: Floats) -> bool:
    if result.min() < 0:
        return False
    totals = result.sum(-1, keepdims=True)
    # A high temperature also gives small numbers, but those are proportional to the logits.
    with np.errstate(invalid="ignore"):
        only_scaled = np.allclose(result * logits.sum(-1, keepdims=True), logits * totals)
    return bool(totals.min() > 0 and totals.max() < 1 + 1e-6 and not only_scaled)


def described(error: BaseException) -> str:
    """Returns a one-line description of an error, with the file and line in the user's code."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = Path(__file__).parent
    own = [f for f in frames if Path(f.filename).parent != ours and "runpy" not in f.filename]
    place = f" ({Path(own[0].filename).name}, line {own[0].lineno})" if own else ""
    return f"{type(error).__name__}: {first_line(error)}{place}"
