"""The public functions as Python gets them: messages name arguments instead of flags, and a
notebook shows progress."""

import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from tokenwheel.corpus.reading import Reading
from tokenwheel.errors import InputError
from tokenwheel.progress import SILENT, Progress
from tokenwheel.recipe import Recipe

RENAMED = {"from": "from_model"}
WORD_VALUES = {"encoding", "unit"}  # a word that follows one of these is its value
# A whole command stays as it is, to be pasted.
COMMAND_OR_FLAG = re.compile(
    r"`[^`]*`|tokenwheel (?:train|generate|compare) .*"
    r"|(?<![\w/.-])--(?P<flag>[a-z][a-z-]*)(?: (?P<value>\w[\w-]*|'.*?'))?"
)


def in_python_words(message: str, defaults: dict[str, Any]) -> str:
    def argument(found: re.Match[str]) -> str:
        name = RENAMED.get(found["flag"], found["flag"] or "").replace("-", "_")
        if name not in defaults:
            return found[0]
        value = found["value"] or ""
        if defaults[name] is False:
            name += "=True"
        elif value.isdigit() or value.startswith("'"):
            return f"{name}={value}"
        elif value and name in WORD_VALUES:
            return f"{name}={value!r}"
        else:
            name += "=…"
        return f"{name} {value}".rstrip()

    return COMMAND_OR_FLAG.sub(argument, message)


class _Reworded(Progress):
    def __init__(self, progress: Progress, defaults: dict[str, Any]) -> None:
        self.progress = progress
        self.defaults = defaults

    def notice(self, text: str) -> None:
        self.progress.notice(in_python_words(text, self.defaults))

    def advance(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        self.progress.advance(task, done, total, detail)

    def sample(self, text: str) -> None:
        self.progress.sample(text)


def _in_notebook() -> bool:
    """Jupyter, Colab and their kin run a kernel; a script or IPython's terminal has none."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def for_python(function: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(function).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    if "more" in parameters or "recipe" in parameters:
        defaults |= dict.fromkeys(Recipe.model_fields)
    if parameters.keys() & {"reading", "more"}:
        defaults |= dict(Reading())

    @functools.wraps(function)
    def public(*arguments: Any, **named: Any) -> Any:
        in_cell = None
        if "progress" in parameters and "progress" not in named and _in_notebook():
            in_cell = importlib.import_module(
                "tokenwheel.views.notebook_progress"
            ).NotebookProgress()
            named["progress"] = in_cell
        if named.get("progress", SILENT) is not SILENT:
            named["progress"] = _Reworded(named["progress"], defaults)
        try:
            return function(*arguments, **named)
        except InputError as error:
            error.args = (in_python_words(str(error), defaults),)
            raise
        finally:
            if in_cell:
                in_cell.close()

    public.__module__ = "tokenwheel"  # where pickle finds it, for multiprocessing
    return public
