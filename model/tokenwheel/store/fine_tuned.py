"""One of our folders that holds a fine-tuned pretrained model → a Model."""

import dataclasses
from pathlib import Path

from tokenwheel.protocol import Model
from tokenwheel.store import hub, layout, reading
from tokenwheel.store.writing import finish_replacement


def open_fine_tuned(name: str | Path, device: str | None) -> Model:
    folder = Path(name)
    reading.require_model(folder)
    finish_replacement(folder)
    with reading.part_of(folder, layout.WEIGHTS) as path:
        metadata = reading.read_metadata(path)
    model = hub.open_pretrained(str(name), device)
    reading.require_trained_with(folder, metadata, model.tokenizer.pieces)
    return dataclasses.replace(model, held_out=reading.read_held_out(folder))
