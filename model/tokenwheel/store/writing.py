"""Writes a model folder so that, stopped at any moment, it holds a whole model or none.

The model's private folder is written in step with it.
"""

import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import safetensors.torch
from torch import Tensor

from tokenwheel.atomic import PARTIAL, move, replacing, write_whole
from tokenwheel.cache import keep_private, make_private_folder
from tokenwheel.errors import InputError, file_errors, first_line, spelled
from tokenwheel.progress import SILENT, Progress
from tokenwheel.store import layout, reading
from tokenwheel.tokens.seen import SeenText
from tokenwheel.tokens.tokenizer import Tokenizer

LARGE_BYTES = 100_000_000
PUBLIC_CORPUS_KEYS = "bytes", "documents"  # its hashes would confirm a guessed text


def as_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2) + "\n"


def _jsonl(records: Sequence[dict[str, Any]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def _another_folder() -> str:
    return f"Choose another folder with {spelled('out')}."


def unfinished_run(folder: Path) -> Path | None:
    """Returns where the folder holds a run that can be resumed, if it does."""
    if (folder / layout.READY).exists():
        return None
    places = folder / layout.STAGED, folder
    return next((place for place in places if reading.place_of(place, layout.RESUME)), None)


class FolderWriter:
    """Writes the model into `place`, and the rest into `private`.

    A run that replaces a model works in a hidden folder within each, until it has finished.
    """

    def __init__(self, folder: Path, place: Path, private: Path) -> None:
        self.folder = folder
        self.place = place
        self.private = private

    def describe(
        self, manifest: dict[str, Any], files: dict[str, str], held_out: list[str], seen: SeenText
    ) -> None:
        """Writes all that never changes during a run. `files` are those that transformers reads."""
        with file_errors(self.private, "written", _another_folder()):
            for each in (layout.private_folder(self.folder), self.private):
                make_private_folder(each)
            for place in (self.private, self.place):
                for name in reversed(layout.FILES):  # what an abandoned run left
                    if name not in (layout.MANIFEST, layout.PRIVATE_MANIFEST):
                        (place / name).unlink(missing_ok=True)
        run = secrets.token_hex(8)
        corpus = manifest["corpus"]
        self._write_private(layout.PRIVATE_MANIFEST, as_json({"run": run, "corpus": corpus}))
        self._write_private(layout.VALIDATION, _jsonl([{"text": text} for text in held_out]))
        self._write_private(layout.SEEN, seen.to_bytes())
        public = {"format_version": layout.FORMAT_VERSION, "run": run, **manifest}
        public["corpus"] = {key: corpus[key] for key in PUBLIC_CORPUS_KEYS}
        write_whole(self.place / layout.MANIFEST, as_json(public))
        for name, content in files.items():
            write_whole(self.place / name, content)

    def save_weights(self, weights: dict[str, Tensor], tokenizer: Tokenizer) -> None:
        _save_tensors(self.place / layout.WEIGHTS, weights, tokenizer, format="pt")

    def save_pretrained(self, network: Any) -> None:
        """Lets transformers save its own model, whose weights have other names on disk."""
        with (
            replacing(self.place / layout.WEIGHTS) as partial,
            _scratch_for(partial) as saved,
        ):
            network.save_pretrained(saved.parent, max_shard_size=sys.maxsize)
            write_whole(self.place / layout.CONFIG, saved.with_name(layout.CONFIG).read_bytes())

    def save_curve(self, curve: Sequence[dict[str, Any]]) -> None:
        self._write_private(layout.METRICS, _jsonl(curve))

    def save_resume(self, tensors: dict[str, Tensor], notes: str, tokenizer: Tokenizer) -> None:
        _save_tensors(self.private / layout.RESUME, tensors, tokenizer, notes=notes)
        keep_private(self.private / layout.RESUME)

    def _write_private(self, name: str, content: str | bytes) -> None:
        write_whole(self.private / name, content)
        keep_private(self.private / name)

    def finish(self) -> None:
        """Ends the run in one step, so that until then it can be resumed."""
        with file_errors(self.folder, "written", "Run the command again."):
            if self.place == self.folder:
                (self.private / layout.RESUME).unlink(missing_ok=True)
                for place in (self.folder, self.private):  # a replacement that was never saved
                    shutil.rmtree(place / layout.STAGED, ignore_errors=True)
            else:
                move(self.place, self.folder / layout.READY)
                _complete_replacement(self.folder)


def _save_tensors(
    path: Path, tensors: dict[str, Tensor], tokenizer: Tokenizer, **metadata: str
) -> None:
    metadata[layout.TOKENIZER_KEY] = layout.tokenizer_sha256(tokenizer.pieces)
    on_cpu = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    with replacing(path) as partial:
        if sum(tensor.nbytes for tensor in on_cpu.values()) < LARGE_BYTES:
            partial.write_bytes(safetensors.torch.save(on_cpu, metadata))
        else:  # making the file's bytes first would take twice its size in memory
            with _scratch_for(partial) as saved:
                safetensors.torch.save_file(on_cpu, saved, metadata)
        _sort_metadata(partial)


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """Yields a path for safetensors to write, and then moves that file to `path`."""
    # safetensors makes a temporary file of its own, which a kill would leave behind.
    with tempfile.TemporaryDirectory(PARTIAL, ".", path.parent) as scratch:
        saved = Path(scratch, layout.WEIGHTS)
        try:
            yield saved
        except safetensors.SafetensorError as error:
            raise OSError(first_line(error)) from error
        path.touch()
        shutil.copymode(path, saved)  # safetensors' files are readable by their owner alone
        move(saved, path)


def _sort_metadata(path: Path) -> None:
    """Sorts the keys, which safetensors writes in a random order, so one run gives one file."""
    with open(path, "r+b") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
        header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
        in_order = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
        assert len(in_order) <= length
        file.seek(8)
        file.write(in_order.ljust(length))


def finish_replacement(folder: Path) -> None:
    """Completes a replacement that was cut short, for a reader that cannot look in READY."""
    if (folder / layout.READY).exists():
        with _locked(folder), file_errors(folder, "written", "Copy the folder, and open that."):
            _complete_replacement(folder)


def _complete_replacement(folder: Path) -> None:
    """The private folder goes first: the model's READY shows that there is more to do."""
    private = layout.private_folder(folder)
    if reading.private_place(folder) == private / layout.STAGED:
        move(private / layout.STAGED, private / layout.READY)
    _move_into_place(private)
    _move_into_place(folder)


def _move_into_place(folder: Path) -> None:
    """Moves READY's files up. Readers look there first, so they see the new model throughout."""
    ready = folder / layout.READY
    if not os.path.exists(ready):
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
def claim(
    folder: Path, resume: bool, overwrite: bool, progress: Progress = SILENT
) -> Iterator[FolderWriter]:
    """Holds the folder against other runs, having checked that this run may write it."""
    private = layout.private_folder(folder)
    with _locked(folder):
        with file_errors(folder, "written", _another_folder()):
            for each in (folder, private):
                _remove_partials(each)
                _remove_partials(each / layout.STAGED)
            _complete_replacement(folder)
            writer = _resuming(folder) if resume else _starting(folder, overwrite, progress)
            writer.place.mkdir(exist_ok=True)  # if the run is killed, STAGED shows that it began
        try:
            yield writer
        finally:
            with suppress(OSError):  # unless the run has written into it
                (folder / layout.STAGED).rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with file_errors(folder, "written", _another_folder()):
        made = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / layout.LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(
                f"{folder}: another run is writing it. Wait, or give another {spelled('out')}."
            ) from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot remove it while it is held; it does no harm
            (folder / layout.LOCK).unlink()
        lock.release()
        if made:
            with suppress(OSError):  # leaves no empty folder behind a run that never began
                folder.rmdir()


def _remove_partials(folder: Path) -> None:
    for partial in folder.glob(f".*{PARTIAL}"):
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink()


def _resuming(folder: Path) -> FolderWriter:
    place = unfinished_run(folder)
    private = reading.private_place(place) if place else None
    if place and private:
        return FolderWriter(folder, place, private)
    overwrite = spelled("overwrite", True)
    if not (folder / layout.WEIGHTS).exists():
        cause = "no run was saved there"
        way_out = f"Start without {spelled('resume', True)}"
    elif (folder / layout.STAGED).exists():
        cause = "it holds the old model, and the run to replace it stopped before its first save"
        way_out = f"Start again with {overwrite}"
    elif reading.private_place(folder) is None:
        cause = f"its {layout.private_folder(folder).name} is missing, or is another model's"
        way_out = f"Put that beside it, or use {spelled('from_model')} to train it further"
    else:
        cause = "it holds a finished model, and no later run was saved"
        way_out = f"Use {spelled('from_model')} to train it further, or {overwrite} to replace it"
    if others := [other for other in _models_beside(folder) if unfinished_run(other)]:
        way_out += f". For the unfinished run beside it, give {spelled('out', str(min(others)))}"
    raise InputError(f"{folder}: nothing to resume; {cause}. {way_out}.")


def _starting(folder: Path, overwrite: bool, progress: Progress) -> FolderWriter:
    private = layout.private_folder(folder)
    _require_ours(folder, private)
    has_model = (folder / layout.WEIGHTS).exists()
    if not overwrite:
        way_out = f"{spelled('overwrite', True)} to replace it, or another {spelled('out')}."
        if unfinished_run(folder):
            raise InputError(
                f"{folder}: already holds an unfinished run. "
                f"Give {spelled('resume', True)} to go on with it, {way_out}"
            )
        if has_model:
            raise InputError(f"{folder}: already holds a model. Give {way_out}")
        if owner := _renamed_owner(folder, private):
            raise InputError(
                f"{private.name} belongs to the model in {owner}. "
                f"Rename it {owner.name}.private, or give {way_out}"
            )
        if (private / layout.METRICS).exists():  # its model was deleted, or moved somewhere else
            run = reading.run_id(private, layout.PRIVATE_MANIFEST)
            kept = move(private, private.with_suffix(f".{run}.private"))
            progress.notice(f"{private.name} was an earlier model's. It is now {kept.name}.")
    if has_model:
        return FolderWriter(folder, folder / layout.STAGED, private / layout.STAGED)
    return FolderWriter(folder, folder, private)


def _require_ours(folder: Path, private: Path) -> None:
    """Refuses to write over another program's files."""
    foreign = []
    if not (folder / layout.MANIFEST).exists():
        foreign += [folder / name for name in layout.FILES if (folder / name).exists()]
    if not os.path.exists(private / layout.PRIVATE_MANIFEST):
        foreign += [private] if os.path.isfile(private) else private.glob("[!.]*")
    if foreign:
        raise InputError(
            f"{foreign[0]}: in the way, and tokenwheel did not write it for this model. "
            + _another_folder()
        )


def _renamed_owner(folder: Path, private: Path) -> Path | None:
    """Returns a model beside `folder` that has left this private folder behind."""
    run = reading.run_id(private, layout.PRIVATE_MANIFEST)
    for other in _models_beside(folder) if run else ():
        if reading.run_id(other, layout.MANIFEST) == run and not reading.private_place(other):
            return other
    return None


def _models_beside(folder: Path) -> list[Path]:
    return [other for other in folder.parent.iterdir() if os.path.exists(other / layout.MANIFEST)]
