"""Opens any model by the name or path that the user gives.

`hub` and `writing` are imported only where they are needed, because they import torch.
"""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from tokenwheel.protocol import Model
from tokenwheel.store import layout, own, reading, ready


def open_model(name: str | Path, device: str | None = None, in_torch: bool = False) -> Model:
    """Opens `storyteller`, a folder that tokenwheel trained, or a pretrained model.

    With `in_torch`, a pretrained model runs in transformers even if the C kernels could run it.
    """
    if ready.folder_of(name) == ready.FOLDER:
        return ready.with_stories(_open(ready.FOLDER, device, in_torch))
    return _open(name, device, in_torch)


def source_of(model: Model) -> str | Path:
    """Returns the absolute path of the model's folder, or else its name on Hugging Face."""
    folder = ready.folder_of(model.name)
    return folder.absolute() if folder.is_dir() else model.name


def torch_runner(model: Model, source: str | Path) -> Any:
    """Returns a runner for the model whose `network` attribute is a torch module.

    The C kernels keep no attention weights, so a model that runs in them is loaded again.
    """
    from tokenwheel.network.runner import Runner

    if hasattr(model.network, "network"):
        return model.network
    if reading.holds_our_gpt(Path(source)):
        return Runner(reading.read_model(Path(source)).network)
    return open_model(source, "cpu", in_torch=True).network


def _open(name: str | Path, device: str | None, in_torch: bool) -> Model:
    folder = Path(name)
    if not reading.is_ours(folder):
        from tokenwheel.store import hub

        return hub.open_pretrained(str(name), device, in_torch)
    if reading.is_fine_tuned(folder):
        model = _open_fine_tuned(name, device, in_torch)
    else:
        model = own.open_own(name, device)
    has_own_opening = model.opening or model.chat_ids
    manifest = reading.read_manifest(folder)
    return dataclasses.replace(
        model,
        model_written=bool(manifest.get("model_written")),
        held_out_kind="built-in" if manifest.get("built_in_corpus") else "private",
        unfinished=reading.place_of(folder, layout.RESUME) is not None,
        short_documents=reading.has_short_documents(folder) and not has_own_opening,
        read_seen=functools.partial(reading.read_seen, folder.absolute()),
    )


def _open_fine_tuned(name: str | Path, device: str | None, in_torch: bool) -> Model:
    from tokenwheel.store import hub, writing

    folder = Path(name)
    reading.require_model(folder)
    writing.finish_replacement(folder)
    with reading.part_of(folder, layout.WEIGHTS) as path:
        metadata = reading.read_manifest(folder) | reading.read_metadata(path)
    model = hub.open_pretrained(str(name), device, in_torch)
    reading.require_trained_with(folder, metadata, model.tokenizer.pieces)
    return dataclasses.replace(model, held_out=reading.read_held_out(folder))
