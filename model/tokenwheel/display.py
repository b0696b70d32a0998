"""What lets a result show itself in a notebook.

Results lie below the views that show them, so the package's `__init__` hands the views in.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self


class Shown:
    __slots__ = ()
    views: ClassVar[Callable[[], Any]]  # returns views/html/notebook.py, which is slow to import

    def __repr__(self) -> str:
        return str(Shown.views().summary(self))

    __str__ = __repr__

    def _repr_html_(self) -> str | None:
        html: str | None = Shown.views().html(self)
        return html


class Reported(Shown):
    __slots__ = ()

    def write_report(self, path: str | Path, *, quote_corpus: bool = False) -> None:
        """Writes the self-contained page that `--report` does."""
        Shown.views().write_report(self, Path(path), quote_corpus)

    def records(self) -> list[dict[str, Any]]:
        """The table's rows, as `pandas.DataFrame` takes them."""
        return list(Shown.views().records(self))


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
