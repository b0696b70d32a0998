"""tw.load."""

import os
from pathlib import Path

from tokenwheel.errors import InputError, file_errors
from tokenwheel.progress import SILENT
from tokenwheel.protocol import Model
from tokenwheel.settings import brief
from tokenwheel.store import layout, reading
from tokenwheel.store.opening import open_model

LONGEST_NAME = 255  # bytes, of one part of a path
GLANCE_CHARACTERS = 400
WORSE_BY = 1.3  # the right tokenizer comes within a few percent of the recorded score


def load(model: str | Path, *, device: str | None = None) -> Model:
    """Opens one of our folders or, with the `hub` extra, any causal model's name or folder."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"A model cannot be a {type(model).__name__}. Give its folder or name.")
    too_long = any(len(part) > LONGEST_NAME for part in Path(model).parts)
    if not os.path.exists(model) and (too_long or {"\n", "\0"} & set(str(model))):
        raise InputError(
            f"{brief(str(model))}: this is text, not a model. Name the model's folder first, "
            "and give the text as the prompt."
        )
    with file_errors(str(model)[:200], "read", "Check the path and its permissions."):
        loaded = open_model(model, device)
        if reading.is_ours(Path(model)):
            _require_its_own_tokenizer(Path(model), loaded)
    return loaded


def opened(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load(model)


def _require_its_own_tokenizer(folder: Path, model: Model) -> None:
    """Format 1 weights do not name their tokenizer, but another one cannot match their score."""
    recorded = reading.score_to_verify(folder, model.held_out)
    if recorded is None:
        return
    from tokenwheel.kernels.agreement import network_is_changed
    from tokenwheel.probes.loss import evaluate

    if network_is_changed():  # then a worse score says nothing about the tokenizer
        return
    glance = [model.held_out[0][:GLANCE_CHARACTERS]]
    for documents in (glance, model.held_out):
        score = evaluate(model, ((text, True) for text in documents), SILENT).bits_per_byte
        if score < WORSE_BY * recorded + 0.1:
            return
    raise InputError(
        f"{folder / layout.TOKENIZER}: the weights were not trained with it (the held-out text "
        f"scores {score:.2f} bits per byte, not {recorded:.2f}). Copy the whole folder again."
    )
