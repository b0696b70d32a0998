"""Shows progress in a notebook cell, as printed notices and a bar that is redrawn in place."""

import functools
import html
import importlib
import sys
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from tokenwheel.progress import Progress
from tokenwheel.views.escaping import one_line

REDRAW_SECONDS = 0.3
SAMPLE_CHARACTERS = 100


class NotebookProgress(Progress):
    def __init__(self) -> None:
        self.ipython = importlib.import_module("IPython.display")
        self.handle: Any = None
        self.drawn_at = time.monotonic()  # so that quick work draws nothing
        self.written = ""

    def notice(self, text: str) -> None:
        print(one_line(text))

    def sample(self, text: str) -> None:
        self.written = one_line(text[:SAMPLE_CHARACTERS])

    def advance(self, task: str, done: float, total: float | None, detail: str = "") -> None:
        if time.monotonic() - self.drawn_at < REDRAW_SECONDS:
            return
        self.drawn_at = time.monotonic()
        value = f'value="{done / total:.3f}"' if total else ""
        self._draw(
            f"<div>{html.escape(task)} <progress {value}></progress> "
            f"<code>{html.escape(one_line(detail))}</code><pre>{html.escape(self.written)}</pre></div>"
        )

    def close(self) -> None:
        if self.handle:
            self._draw("")

    def _draw(self, markup: str) -> None:
        shown = self.ipython.HTML(markup)
        if self.handle:
            self.handle.update(shown)
        else:
            self.handle = self.ipython.display(shown, display_id=True)


def with_notebook_progress(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a public function so that, in a notebook, its `progress` defaults to a progress bar."""

    @functools.wraps(function)
    def public(*arguments: Any, **named: Any) -> Any:
        if "progress" in named or not _in_notebook():
            return function(*arguments, **named)
        with closing(NotebookProgress()) as progress:
            return function(*arguments, **named, progress=progress)

    public.__module__ = "tokenwheel"  # where pickle finds it, for multiprocessing
    return public


def _in_notebook() -> bool:
    """Returns whether this process is an IPython kernel, as it is in Jupyter and Colab."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
