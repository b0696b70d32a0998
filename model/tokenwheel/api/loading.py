"""tw.load."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tokenwheel.language_model import Model

if TYPE_CHECKING:
    pass


def load(model: str | Path, *, device: str | None = None) -> Model:
    """Opens one of our folders or, with the `hub` extra, any causal model's name or folder."""
    from tokenwheel.store.opening import open_model

    return open_model(model, device)


def opened(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load(model)
