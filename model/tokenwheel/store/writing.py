"""Writes a model folder so that, stopped at any moment, it holds a whole model or none."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import safetensors.torch
from torch import Tensor

from tokenwheel.atomic import PARTIAL, move, replacing, write_whole
from tokenwheel.errors import InputError, file_errors, first_line
from tokenwheel.store import layout
from tokenwheel.tokens.seen import SeenText
from tokenwheel.tokens.tokenizer import Tokenizer

LARGE_BYTES = 100_000_000


def as_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2) + "\n"


def _jsonl(records: Sequence[dict[str, Any]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def unfinished_run(folder: Path) -> Path | None:
    """Where the folder holds a run that can be resumed, if it does."""
    if (folder / layout.READY).exists():
        return None
    places = folder / layout.STAGED, folder
    return next((place for place in places if (place / layout.RESUME).exists()), None)


class FolderWriter:
    """A run that replaces a model works in a hidden folder within it, until it has finished."""

    def __init__(self, folder: Path, place: Path) -> None:
        self.folder = folder
        self.place = place

    def describe(
        self, manifest: dict[str, Any], files: dict[str, str], held_out: list[str], seen: SeenText
    ) -> None:
        """Writes all that never changes during a run. `files` are those that transformers reads."""
        with file_errors(self.place, "written", "Choose another folder with --out."):
            for name in reversed(layout.FILES[1:]):  # what an abandoned run left
                (self.place / name).unlink(missing_ok=True)
        manifest = {"format_version": layout.FORMAT_VERSION, **manifest}
        write_whole(self.place / layout.MANIFEST, as_json(manifest))
        for name, content in files.items():
            write_whole(self.place / name, content)
        write_whole(self.place / layout.VALIDATION, _jsonl([{"text": text} for text in held_out]))
        write_whole(self.place / layout.SEEN, seen.to_bytes())

    def save_weights(self, weights: dict[str, Tensor], tokenizer: Tokenizer) -> None:
        self._save_tensors(layout.WEIGHTS, weights, tokenizer, format="pt")

    def save_curve(self, curve: Sequence[dict[str, Any]]) -> None:
        write_whole(self.place / layout.METRICS, _jsonl(curve))

    def save_resume(self, tensors: dict[str, Tensor], notes: str, tokenizer: Tokenizer) -> None:
        self._save_tensors(layout.RESUME, tensors, tokenizer, notes=notes)

    def _save_tensors(
        self, name: str, tensors: dict[str, Tensor], tokenizer: Tokenizer, **metadata: str
    ) -> None:
        metadata[layout.TOKENIZER_KEY] = layout.tokenizer_sha256(tokenizer.pieces)
        on_cpu = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        with replacing(self.place / name) as partial:
            if sum(tensor.nbytes for tensor in on_cpu.values()) < LARGE_BYTES:
                partial.write_bytes(safetensors.torch.save(on_cpu, metadata))
            else:
                _save_large(partial, on_cpu, metadata)
            _sort_metadata(partial)

    def finish(self) -> None:
        """Ends the run in one step, so that until then it can be resumed."""
        with file_errors(self.folder, "written", "Run the command again."):
            if self.place == self.folder:
                (self.folder / layout.RESUME).unlink(missing_ok=True)
                shutil.rmtree(self.folder / layout.STAGED, ignore_errors=True)  # never saved
            else:
                move(self.place, self.folder / layout.READY)
                _move_into_place(self.folder)


def _save_large(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """Saves without first making the file's bytes, which takes twice its size in memory."""
    # safetensors makes a temporary file of its own, which a kill would leave behind.
    with tempfile.TemporaryDirectory(PARTIAL, ".", path.parent) as scratch:
        saved = Path(scratch, path.name)
        try:
            safetensors.torch.save_file(tensors, saved, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(first_line(error)) from error
        path.touch()
        shutil.copymode(path, saved)  # safetensors' files are readable by their owner alone
        move(saved, path)


def _sort_metadata(path: Path) -> None:
    """safetensors writes the keys in a random order, but one run should give one file."""
    with open(path, "r+b") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
        header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
        in_order = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
        assert len(in_order) <= length
        file.seek(8)
        file.write(in_order.ljust(length))


def finish_replacement(folder: Path) -> None:
    """Completes one that was cut short, for a reader that cannot look in READY."""
    if (folder / layout.READY).exists():
        with claim(folder, resume=False, overwrite=True):
            pass


def _move_into_place(folder: Path) -> None:
    """Readers look in READY first, so they see the new model throughout."""
    ready = folder / layout.READY
    if not ready.exists():
        return
    for place in (ready, folder):
        (place / layout.RESUME).unlink(missing_ok=True)
    if (ready / layout.MANIFEST).exists():  # it moves first, so nothing has moved yet
        for name in layout.FILES:
            if not (ready / name).exists():
                (folder / name).unlink(missing_ok=True)  # only the old model has it
    for name in layout.FILES:
        if (ready / name).exists():
            move(ready / name, folder / name)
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
            for each in (folder, folder / layout.STAGED):
                for partial in each.glob(f".*{PARTIAL}"):
                    if partial.is_dir():
                        shutil.rmtree(partial)
                    else:
                        partial.unlink()
            _move_into_place(folder)
            place = _place_for(folder, resume, overwrite)
            place.mkdir(exist_ok=True)  # if the run is killed, STAGED shows that it began
        yield FolderWriter(folder, place)
    finally:
        if not resume:
            with suppress(OSError):  # unless the run has written into it
                (folder / layout.STAGED).rmdir()
        with suppress(OSError):  # Windows cannot remove it while it is held; it does no harm
            (folder / layout.LOCK).unlink()
        lock.release()
        if made:
            with suppress(OSError):  # leaves no empty folder behind a run that never began
                folder.rmdir()


def _can_resume(folder: Path) -> bool:
    return os.access(folder, os.X_OK) and unfinished_run(folder) is not None


def _nothing_to_resume(folder: Path) -> InputError:
    if not (folder / layout.WEIGHTS).exists():
        cause = "no run was saved there"
        way_out = "Start without --resume"
    elif (folder / layout.STAGED).exists():
        cause = "it holds the old model, and the run to replace it stopped before its first save"
        way_out = "Start again with --overwrite"
    else:
        cause = "it holds a finished model, and no later run was saved"
        way_out = "Use --from to train it further, or --overwrite to replace it"
    if others := [other for other in folder.parent.iterdir() if _can_resume(other)]:
        way_out += f". For the unfinished run beside it, give --out {min(others)}"
    return InputError(f"{folder}: nothing to resume; {cause}. {way_out}.")


def _place_for(folder: Path, resume: bool, overwrite: bool) -> Path:
    """Where this run is to write, if it may."""
    unfinished = unfinished_run(folder)
    has_model = (folder / layout.WEIGHTS).exists()
    if resume:
        if unfinished is None:
            raise _nothing_to_resume(folder)
        return unfinished
    if not (folder / layout.MANIFEST).exists():
        if foreign := [name for name in layout.FILES if (folder / name).exists()]:
            raise InputError(
                f"{folder}: holds a {foreign[0]} that tokenwheel did not write. "
                "Choose another folder with --out."
            )
    elif unfinished and not overwrite:
        raise InputError(
            f"{folder}: already holds an unfinished run. Give --resume to go on with it, "
            "--overwrite to replace it, or another --out."
        )
    elif has_model and not overwrite:
        raise InputError(
            f"{folder}: already holds a model. Give --overwrite to replace it, or another --out."
        )
    return folder / layout.STAGED if has_model else folder
