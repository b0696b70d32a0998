"""MODEL, as a user names it → a Model."""

import dataclasses
from pathlib import Path

from tokenwheel.language_model import Model
from tokenwheel.store import own, reading


def open_model(name: str | Path, device: str | None = None) -> Model:
    if reading.is_ours(Path(name)) and reading.is_fine_tuned(Path(name)):
        from tokenwheel.store.fine_tuned import open_fine_tuned  # it imports torch

        return open_fine_tuned(name, device)
    if reading.is_ours(Path(name)):
        model = own.open_own(name, device)
        return dataclasses.replace(model, short_documents=reading.has_short_documents(Path(name)))
    from tokenwheel.store import hub  # it imports torch

    return hub.open_pretrained(str(name), device)
