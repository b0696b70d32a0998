"""One of our folders that holds a fine-tuned pretrained model → a Model."""

import dataclasses
from pathlib import Path

from tokenwheel.errors import InputError
from tokenwheel.language_model import Model
from tokenwheel.store import hub, layout, reading
from tokenwheel.store.writing import finish_replacement


def open_fine_tuned(name: str | Path, device: str | None) -> Model:
    folder = Path(name)
    reading.require_model(folder)
    finish_replacement(folder)
    with reading.part_of(folder, layout.WEIGHTS) as path:
        trained_with = reading.read_metadata(path).get(layout.TOKENIZER_KEY)
    model = hub.open_pretrained(str(name), device)
    if trained_with not in (None, layout.tokenizer_sha256(model.tokenizer.pieces)):
        raise InputError(
            f"{folder / layout.TOKENIZER}: the weights were not trained with it. "
            "Copy the whole folder again."
        )
    return dataclasses.replace(model, held_out=reading.read_held_out(folder))
