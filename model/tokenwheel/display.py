"""Base classes that give results a `repr`, an HTML view for notebooks, and a report.

The layers that define results may not import `views`, which does the rendering. So the package's
`__init__` sets `Shown.views` to a function that imports it when it is first needed.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self


class Shown:
    """A result that prints as a one-line summary, and appears as HTML in a notebook."""

    __slots__ = ()
    views: ClassVar[Callable[[], Any]]  # returns views/html/notebook.py, which is slow to import

    def __repr__(self) -> str:
        return str(Shown.views().summary(self))

    __str__ = __repr__

    def _repr_html_(self) -> str | None:
        html: str | None = Shown.views().html(self)
        return html


class Reported(Shown):
    """A result that can also be written as an HTML report, or turned into rows of a table."""

    __slots__ = ()

    def write_report(self, path: str | Path, *, quote_corpus: bool = False) -> None:
        """Writes the result as a self-contained HTML page, as `--report` does."""
        Shown.views().write_report(self, Path(path), quote_corpus)

    def records(self) -> list[dict[str, Any]]:
        """Returns the result's table as one dict for each row, ready for `pandas.DataFrame`."""
        return list(Shown.views().records(self))


class FromModel(Shown):
    """A result that refers to the model that made it, so that a notebook can show its tokens."""

    __slots__ = ("_origin",)
    _origin: tuple[Any, list[int]]  # the model, and the prompt's ids

    def made_by(self, model: Any, prompt: list[int]) -> Self:
        self._origin = model, prompt
        return self

    def __getstate__(self) -> object:
        """Leaves the model out when the result is pickled or copied."""
        state: Any = super().__getstate__()
        if isinstance(state, tuple):
            state[1].pop("_origin", None)
        return state
