"""MODEL, as a user names it → a Model."""

import dataclasses
import functools
from pathlib import Path

from tokenwheel.protocol import Model, Seen
from tokenwheel.store import own, reading


def open_model(name: str | Path, device: str | None = None) -> Model:
    folder = Path(name)
    if not reading.is_ours(folder):
        from tokenwheel.store import hub  # it imports torch

        return hub.open_pretrained(str(name), device)
    if reading.is_fine_tuned(folder):
        from tokenwheel.store.fine_tuned import open_fine_tuned  # so does this

        model = open_fine_tuned(name, device)
    else:
        model = own.open_own(name, device)
    has_own_opening = model.opening or model.chat_ids
    return dataclasses.replace(
        model,
        model_written=bool(reading.read_manifest(folder).get("model_written")),
        short_documents=reading.has_short_documents(folder) and not has_own_opening,
        read_seen=functools.partial(_read_seen, folder.absolute()),
    )


def _read_seen(folder: Path) -> Seen | None:
    from tokenwheel.store.seen import read_seen  # only once a text is to be checked

    return read_seen(folder)
