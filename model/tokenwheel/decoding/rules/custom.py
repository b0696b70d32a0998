"""The user's own sampler: finding it in a file, calling it, and checking what it returns."""

import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tokenwheel.decoding.texts import Text
from tokenwheel.errors import InputError, first_line
from tokenwheel.protocol import Floats

Sampler = Callable[..., Any]  # (scores, ids) -> scores
MODULE = "tokenwheel_custom"  # the __name__ under which a user's file runs


def name_of(function: Sampler) -> str:
    if wrapped := getattr(function, "func", None):  # functools.partial
        arguments = ";".join(f"{k}={v!r}" for k, v in getattr(function, "keywords", {}).items())
        return f"{name_of(wrapped)}({arguments})"
    return str(getattr(function, "__name__", type(function).__name__))


def apply(logits: Floats, text: Text, function: Sampler) -> Floats:
    """The function gets copies, so it may change them."""
    who = f"The sampler {name_of(function)}"
    try:
        returned = function(logits.copy(), text.ids.tolist())
    except (Exception, SystemExit) as error:
        raise InputError(f"{who} raised {_described(error)}.") from error
    way_out = f"Return one row of {len(logits):,} scores, with -inf for each piece to cut."
    if returned is None:
        raise InputError(f"{who} returned nothing. {way_out}")
    try:
        row = np.asarray(returned)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{who} returned a {type(returned).__name__}. {way_out}") from error
    if row.dtype.kind not in "fiu":
        raise InputError(f"{who} returned {row.dtype.name} values, not numbers. {way_out}")
    if row.shape != logits.shape:
        raise InputError(f"{who} returned the shape {row.shape}. {way_out}")
    if np.isnan(row).any() or np.isposinf(row).any():
        raise InputError(f"{who} returned NaN or +inf. Scores that are already cut are -inf.")
    if np.isneginf(row).all():
        raise InputError(f"{who} cut every piece. Keep at least one.")
    if _looks_like_shares(row) and not _looks_like_shares(logits):
        raise InputError(f"{who} returned shares (probabilities), not scores. {way_out}")
    return row.astype(np.float64)


def _looks_like_shares(row: Floats) -> bool:
    return bool(row.min() >= 0 and 0 < row.sum() < 1 + 1e-6)


def _described(error: BaseException) -> str:
    """The error, with the first of the user's own lines that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame for frame in frames if frame.filename != __file__ and "runpy" not in frame.filename
    ]
    place = f" ({Path(own[0].filename).name}, line {own[0].lineno})" if own else ""
    return f"{type(error).__name__}: {first_line(error)}{place}"


class FromFile:
    """A function that FILE.py:NAME names. Making one runs the file: only the user may ask that."""

    def __init__(self, reference: str) -> None:
        self.__name__ = reference
        file, _, name = reference.rpartition(":")
        if not file or not name.isidentifier():
            raise InputError(f"custom cannot be {reference!r}. Write FILE.py:NAME.")
        names = _run_file(Path(file).expanduser())
        if not callable(names.get(name)):
            own = [
                key for key, value in names.items() if getattr(value, "__module__", "") == MODULE
            ]
            way_out = f"It has: {', '.join(own)}." if own else f"Add def {name}(scores, ids)."
            raise InputError(f"{file}: there is no function {name}. {way_out}")
        self.function = names[name]

    def __call__(self, scores: Floats, ids: list[int]) -> Any:
        return self.function(scores, ids)


def _run_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    beside = str(path.resolve().parent)
    sys.path.append(beside)  # as for a script, it may import its neighbours
    try:
        return runpy.run_path(str(path), run_name=MODULE)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: running it raised {_described(error)}.") from error
    finally:
        sys.path.remove(beside)
