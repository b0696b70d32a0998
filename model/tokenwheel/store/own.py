"""One of our folders → a Model."""

from pathlib import Path

from tokenwheel.language_model import Model
from tokenwheel.network.devices import choose_device
from tokenwheel.network.runner import as_model
from tokenwheel.store import reading


def open_own(folder: str | Path, device: str | None) -> Model:
    chosen = choose_device(device)
    stored = reading.read_model(Path(folder))
    return as_model(str(folder), stored.network.to(chosen), stored.tokenizer, stored.held_out)
