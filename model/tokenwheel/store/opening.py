"""MODEL, as a user names it → a Model."""

from pathlib import Path

from tokenwheel.language_model import Model
from tokenwheel.network.devices import choose_device
from tokenwheel.network.runner import as_model
from tokenwheel.store import hub, reading


def open_model(name: str | Path, device: str | None = None) -> Model:
    chosen = choose_device(device)
    if not reading.is_ours(Path(name)):
        return hub.open_pretrained(str(name), chosen)
    stored = reading.read_model(Path(name))
    return as_model(str(name), stored.network.to(chosen), stored.tokenizer, stored.held_out)
