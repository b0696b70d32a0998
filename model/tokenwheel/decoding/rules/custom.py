"""Loads and calls a sampler function that the user wrote."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tokenwheel.decoding.rules.checks import checked, described
from tokenwheel.decoding.texts import Text
from tokenwheel.errors import InputError
from tokenwheel.protocol import Floats

Sampler = Callable[..., Any]  # (scores, ids) -> scores
MODULE = "tokenwheel_custom"  # the __name__ under which a user's file runs


def name_of(function: Sampler) -> str:
    if wrapped := getattr(function, "func", None):  # functools.partial
        arguments = ";".join(f"{k}={v!r}" for k, v in getattr(function, "keywords", {}).items())
        return f"{name_of(wrapped)}({arguments})"
    return str(getattr(function, "__name__", type(function).__name__))


def apply(logits: Floats, text: Text, function: Sampler) -> Floats:
    who = f"The sampler {name_of(function)}"
    try:
        return checked(who, function, logits, text.ids.tolist())
    except SystemExit as error:
        raise InputError(f"{who} raised {described(error)}.") from error


class FromFile:
    """A user's sampler, loaded from a reference of the form FILE.py:NAME.

    Loading runs the file, so the reference must never come from an HTTP request or a config file.
    """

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
            advice = f"It has: {', '.join(own)}." if own else f"Add def {name}(scores, ids)."
            raise InputError(f"{file}: there is no function {name}. {advice}")
        self.function = names[name]

    def __call__(self, scores: Floats, ids: list[int]) -> Any:
        return self.function(scores, ids)


def _run_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    beside = str(path.resolve().parent)
    sys.path.append(beside)  # Like a script, the file may import modules from its own folder.
    try:
        return runpy.run_path(str(path), run_name=MODULE)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: running it raised {described(error)}.") from error
    finally:
        sys.path.remove(beside)
