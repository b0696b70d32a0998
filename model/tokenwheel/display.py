"""What lets a result show itself in a notebook.

The views lie above the results that they show, so they are imported only when one is asked for.
"""

import importlib
from pathlib import Path
from types import ModuleType
from typing import Any, Self


def _views() -> ModuleType:
    return importlib.import_module("tokenwheel.views.notebook")


class Shown:
    __slots__ = ()

    def __repr__(self) -> str:
        return str(_views().summary(self))

    __str__ = __repr__

    def _repr_html_(self) -> str | None:
        html: str | None = _views().html(self)
        return html


class Reported(Shown):
    __slots__ = ()

    def write_report(self, path: str | Path) -> None:
        """Writes the self-contained page that `--report` does."""
        _views().write_report(self, Path(path))

    def records(self) -> list[dict[str, Any]]:
        """The table's rows, as `pandas.DataFrame` takes them."""
        return list(_views().records(self))


class FromModel(Shown):
    """Remembers the model that made it, to show its pieces. A pickle or a copy leaves that out."""

    __slots__ = ("_origin",)
    _origin: tuple[Any, list[int]]  # the model, and the prompt's ids

    def made_by(self, model: Any, prompt: list[int]) -> Self:
        self._origin = model, prompt
        return self

    def __getstate__(self) -> object:
        state: Any = super().__getstate__()
        if isinstance(state, tuple):
            state[1].pop("_origin", None)
        return state
