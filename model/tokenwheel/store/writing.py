"""Writes a model folder so that, stopped at any moment, it holds a whole model or none."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import safetensors.torch
from torch import Tensor

from tokenwheel.atomic import PARTIAL, write_whole
from tokenwheel.errors import InputError, file_errors
from tokenwheel.network.shape import Shape
from tokenwheel.store import layout, qwen3
from tokenwheel.text.tokenizer import Tokenizer


def _jsonl(records: Sequence[dict[str, Any]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def unfinished_run(folder: Path) -> Path | None:
    places = folder / layout.STAGED, folder
    return next((place for place in places if (place / layout.RESUME).exists()), None)


class FolderWriter:
    """A run that replaces a model works in a hidden folder within it, until it has finished."""

    def __init__(self, folder: Path, place: Path) -> None:
        self.folder, self.place = folder, place

    def describe(
        self, manifest: dict[str, Any], shape: Shape, tokenizer: Tokenizer, held_out: list[str]
    ) -> None:
        """Everything that is written once."""
        with file_errors(self.place, "written", "Choose another folder with --out."):
            if self.place != self.folder and self.place.exists():
                shutil.rmtree(self.place)
            self.place.mkdir(exist_ok=True)
            (self.place / layout.RESUME).unlink(missing_ok=True)
        for name, content in {
            layout.MANIFEST: {"format_version": layout.FORMAT_VERSION, **manifest},
            layout.CONFIG: qwen3.config_of(shape, tokenizer),
            layout.TOKENIZER_CONFIG: qwen3.tokenizer_config_of(tokenizer),
        }.items():
            write_whole(self.place / name, json.dumps(content, indent=2) + "\n")
        write_whole(self.place / layout.TOKENIZER, tokenizer.definition)
        write_whole(self.place / layout.VALIDATION, _jsonl([{"text": text} for text in held_out]))

    def save_weights(self, weights: dict[str, Tensor]) -> None:
        self._save_tensors(layout.WEIGHTS, weights, {"format": "pt"})

    def save_curve(self, curve: Sequence[dict[str, Any]]) -> None:
        write_whole(self.place / layout.METRICS, _jsonl(curve))

    def save_resume(self, tensors: dict[str, Tensor], notes: str) -> None:
        self._save_tensors(layout.RESUME, tensors, {"notes": notes})

    def _save_tensors(self, name: str, tensors: dict[str, Tensor], notes: dict[str, str]) -> None:
        # Through bytes: safetensors' own files are readable by their owner alone.
        copies = {key: tensor.detach().to("cpu", copy=True) for key, tensor in tensors.items()}
        write_whole(self.place / name, safetensors.torch.save(copies, notes))

    def finish(self) -> None:
        with file_errors(self.folder, "written", "Run the command again."):
            (self.place / layout.RESUME).unlink(missing_ok=True)
            if self.place != self.folder:
                (self.folder / layout.RESUME).unlink(missing_ok=True)
                self.place.rename(self.folder / layout.READY)  # the moment of replacement
                _move_into_place(self.folder)


def _move_into_place(folder: Path) -> None:
    """Readers look in READY first, so they see the new model throughout."""
    if (ready := folder / layout.READY).exists():
        for name in layout.FILES:
            if (ready / name).exists():
                (ready / name).replace(folder / name)
        shutil.rmtree(ready)


@contextmanager
def claim(folder: Path, resume: bool, overwrite: bool) -> Iterator[FolderWriter]:
    """Holds the folder against other runs, having checked that this run may write it."""
    made = not folder.exists()
    with file_errors(folder, "written", "Choose another folder with --out."):
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / layout.LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(
                f"{folder}: another run is writing it. Wait, or choose another folder with --out."
            ) from error
    try:
        with file_errors(folder, "written", "Choose another folder with --out."):
            for partial in [
                *folder.glob(f".*{PARTIAL}"),
                *folder.glob(f"{layout.STAGED}/.*{PARTIAL}"),
            ]:
                partial.unlink()
            _move_into_place(folder)
            place = _place_for(folder, resume, overwrite)
        yield FolderWriter(folder, place)
    finally:
        with suppress(OSError):  # Windows cannot remove it while it is held; it does no harm
            (folder / layout.LOCK).unlink()
        lock.release()
        if made:
            with suppress(OSError):  # leaves no empty folder behind a run that never began
                folder.rmdir()


def _can_resume(folder: Path) -> bool:
    return os.access(folder, os.X_OK) and unfinished_run(folder) is not None


def _place_for(folder: Path, resume: bool, overwrite: bool) -> Path:
    unfinished, has_model = unfinished_run(folder), (folder / layout.WEIGHTS).exists()
    if resume:
        if unfinished is None:
            cause = "its run has finished" if has_model else "no run was saved there"
            way_out = "Use --from to train it further" if has_model else "Start without --resume"
            if others := [other for other in folder.parent.iterdir() if _can_resume(other)]:
                way_out = f"For the unfinished run beside it, give --out {min(others)}"
            raise InputError(f"{folder}: nothing to resume; {cause}. {way_out}.")
        return unfinished
    if not (folder / layout.MANIFEST).exists():
        if foreign := [name for name in layout.FILES if (folder / name).exists()]:
            raise InputError(
                f"{folder}: holds a {foreign[0]} that tokenwheel did not write. "
                "Choose another folder with --out."
            )
    elif (has_model or unfinished) and not overwrite:
        holds = (
            "an unfinished run. Give --resume to go on with it," if unfinished else "a model. Give"
        )
        raise InputError(
            f"{folder}: already holds {holds} --overwrite to replace it, or another --out."
        )
    return folder / layout.STAGED if has_model else folder
