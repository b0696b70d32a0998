"""Defines `tw.load`, which opens a model."""

import os
from collections.abc import Sequence
from pathlib import Path

from tokenwheel.errors import InputError, file_errors, spelled
from tokenwheel.probes.heads import switched_off
from tokenwheel.protocol import Model
from tokenwheel.settings import brief, listed
from tokenwheel.store.opening import open_model

LONGEST_NAME = 255  # File systems allow no longer name for one file or folder.


def load(
    model: str | Path,
    *,
    device: str | None = None,
    without_heads: str | Sequence[str] | None = None,
) -> Model:
    """Opens a model: `storyteller`, a folder that `train` wrote, or a pretrained causal model.

    A pretrained model needs the `hub` extra, and is given by its folder or its Hugging Face name.
    `without_heads` switches attention heads off, each named as "LAYER.HEAD". No file is changed.
    """
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"A model cannot be a {type(model).__name__}. Give its folder or name.")
    too_long = any(len(part) > LONGEST_NAME for part in Path(model).parts)
    has_words = " " in str(model) and len(Path(model).parts) == 1
    if not os.path.exists(model) and (too_long or has_words or {"\n", "\0"} & set(str(model))):
        raise InputError(
            f"{brief(str(model))}: this is text, not a model. Name the model's folder first, "
            f"and give the text with {spelled('prompt')}."
        )
    with file_errors(str(model)[:200], "read", "Check the path and its permissions."):
        loaded = open_model(model, device)
    return switched_off(loaded, listed(without_heads))


def opened(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load(model)
