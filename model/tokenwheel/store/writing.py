"""Writes a model folder so that, stopped at any moment, it holds a whole model or none.

A run that replaces a model trains inside the private folder. When it ends, one rename makes its
model the folder's READY. Readers then see the new model, while its files are moved into place.
"""

import errno
import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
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
OUR_PARTIALS = "." + 12 * "[0-9a-f-]" + f"*{PARTIAL}"  # matches none that a user would name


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
    places = [layout.staged_model(folder), folder] if _has_own_private(folder) else [folder]
    return next((place for place in places if reading.place_of(place, layout.RESUME)), None)


class FolderWriter:
    """Writes a model for `folder` into `place`, and its private files into `private`."""

    def __init__(self, folder: Path, place: Path, private: Path) -> None:
        self.folder = folder
        self.place = place
        self.private = private

    def describe(
        self, manifest: dict[str, Any], files: dict[str, str], held_out: list[str], seen: SeenText
    ) -> None:
        """Writes all that never changes during a run. `files` are those that transformers reads."""
        _require_ours(self.folder, files)
        with file_errors(self.private, "written", _another_folder()):
            _remove_staged(self.folder)
            for each in (layout.private_folder(self.folder), self.private):
                make_private_folder(each)
            self.place.mkdir(exist_ok=True)
            # An abandoned run may have left these.
            _remove(self.private, layout.RESUME, layout.METRICS)
            _remove(self.place, *_written_by_us(self.place) - {layout.MANIFEST})
        run = secrets.token_hex(8)
        corpus = manifest["corpus"]
        private = {"run": run, "corpus": corpus, "readers_version": layout.READERS_VERSION}
        self._write_private(layout.PRIVATE_MANIFEST, as_json(private))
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
                _remove(self.private, layout.RESUME)
            else:
                _keep_added_files_private(self.place, layout.private_folder(self.folder))
                _move_folder(self.place, self.folder / layout.READY)
                _complete_replacement(self.folder)
            _remove_staged(self.folder)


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
    with tempfile.TemporaryDirectory(PARTIAL, path.stem, path.parent) as scratch:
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
    _move_into_place(private, {layout.RESUME})
    _move_into_place(folder, _written_by_us(folder))


def _move_into_place(folder: Path, old_files: set[str]) -> None:
    """Moves READY's files up. Readers look there first, so they see the new model throughout."""
    ready = folder / layout.READY
    if not os.path.exists(ready):
        return
    _remove(ready, layout.RESUME)
    new_files = [name for name in layout.FILES if (ready / name).exists()]
    if {layout.MANIFEST, layout.PRIVATE_MANIFEST} & set(new_files):  # these move first
        _remove(folder, *old_files - set(new_files))
    for name in new_files:
        move(ready / name, folder / name)
    _remove_work_folder(ready)


def _keep_added_files_private(place: Path, private: Path) -> None:
    """Takes out what the user put beside a staged model, before that moves to the shared folder."""
    kept = private / f"kept-{secrets.token_hex(4)}"
    ours = _written_by_us(place)
    for path in list(place.iterdir()):
        if path.name not in ours:
            os.renames(path, kept / path.name)


def _move_folder(source: Path, target: Path) -> None:
    """Makes `target` appear in one step, also on another disk, as in a mounted folder."""
    try:
        move(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy = target.with_name(f".{secrets.token_hex(6)}{PARTIAL}")
        move(Path(shutil.copytree(source, copy)), target)
        shutil.rmtree(source)


def _written_by_us(folder: Path) -> set[str]:
    """Names the files that training wrote for the folder's model. Any others are the user's."""
    if not (folder / layout.MANIFEST).exists():
        return set()
    names = set(layout.EVERY_MODELS_FILES)
    with suppress(ValueError, KeyError, TypeError):  # a damaged model can be replaced too
        manifest = json.loads((folder / layout.MANIFEST).read_bytes())
        if "base_model" in manifest:
            names.add(layout.GENERATION_CONFIG)
        if manifest["format_version"] < 3:
            names.update(layout.PRIVATE_FILES)
    return names


def _remove(folder: Path, *names: str) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)


def _remove_staged(folder: Path) -> None:
    """Gives up an earlier run that was to replace the folder's model."""
    staged = layout.staged_model(folder)
    for place in (staged, staged.parent, folder / layout.STAGED):
        if place.is_dir():
            _remove_work_folder(place)


def _remove_work_folder(place: Path) -> None:
    """If the user has put files of their own in it, it stays under another name."""
    _remove(place, *layout.FILES)
    if any(place.iterdir()):
        move(place, place.with_name(f"kept-{secrets.token_hex(4)}"))
    else:
        place.rmdir()


@contextmanager
def claim(
    folder: Path, resume: bool, overwrite: bool, progress: Progress = SILENT
) -> Iterator[FolderWriter]:
    """Holds the folder against other runs, having checked that this run may write it."""
    with _locked(folder):
        with file_errors(folder, "written", _another_folder()):
            _recover(folder)
            writer = _resuming(folder) if resume else _starting(folder, overwrite, progress)
        yield writer


def _recover(folder: Path) -> None:
    """Tidies up after a run that was stopped."""
    staged = layout.staged_model(folder)
    private = layout.private_folder(folder)
    released = folder / layout.STAGED  # where earlier releases staged the model
    for place in (folder, private, staged.parent, staged, released):
        for partial in place.glob(OUR_PARTIALS):
            if partial.is_dir():
                shutil.rmtree(partial)
            else:
                partial.unlink()
    _complete_replacement(folder)
    if reading.place_of(released, layout.RESUME) and not staged.exists():
        make_private_folder(private)
        make_private_folder(staged.parent)
        _move_folder(released, staged)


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


def _resuming(folder: Path) -> FolderWriter:
    place = unfinished_run(folder)
    private = reading.private_place(place) if place else None
    if place and private:
        return FolderWriter(folder, place, private)
    overwrite = spelled("overwrite", True)
    if layout.staged_model(folder).exists() and not _has_own_private(folder):
        cause = "a run was stopped there, but the model that it was to replace is gone"
        way_out = "Put that model back"
    elif not (folder / layout.WEIGHTS).exists():
        cause = "no run was saved there"
        way_out = f"Start without {spelled('resume', True)}"
    elif layout.staged_model(folder).exists():
        cause = "it holds the old model, and the run to replace it stopped before its first save"
        way_out = f"Start again with {overwrite}"
    elif reading.private_place(folder) is None:
        cause = f"its {layout.private_folder(folder).name} is missing, or is another model's"
        way_out = f"Put that beside it, or use {spelled('from_model')} to train it further"
    else:
        cause = "it holds a finished model, and no later run was saved"
        way_out = f"Use {spelled('from_model')} to train it further, or {overwrite} to replace it"
    beside = (other for other in folder.parent.iterdir() if os.path.exists(other / layout.MANIFEST))
    if others := [other for other in beside if unfinished_run(other)]:
        way_out += f". For the unfinished run beside it, give {spelled('out', str(min(others)))}"
    raise InputError(f"{folder}: nothing to resume; {cause}. {way_out}.")


def _starting(folder: Path, overwrite: bool, progress: Progress) -> FolderWriter:
    private = layout.private_folder(folder)
    _require_ours(folder, layout.EVERY_MODELS_FILES)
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
    if os.path.isdir(private) and any(private.iterdir()) and not _has_own_private(folder):
        kept = move(private, private.with_suffix(f".{secrets.token_hex(4)}.private"))
        progress.notice(
            f"{private.name} belongs to a model that is no longer here, so it is now {kept.name}. "
            "If you moved that model to NAME, move this folder to NAME.private."
        )
    if has_model:
        return FolderWriter(folder, layout.staged_model(folder), private / layout.STAGED)
    return FolderWriter(folder, folder, private)


def _has_own_private(folder: Path) -> bool:
    """Whether NAME.private can be this model's, and not that of one which was here before."""
    owner = reading.run_id(layout.private_folder(folder), layout.PRIVATE_MANIFEST)
    return reading.is_ours(folder) and owner in (None, reading.run_id(folder, layout.MANIFEST))


def _require_ours(folder: Path, names: Iterable[str]) -> None:
    """Refuses to write these files, or the private folder, over what training did not write."""
    private = layout.private_folder(folder)
    not_ours = [folder / name for name in sorted(set(names) - _written_by_us(folder))]
    foreign = [path for path in not_ours if path.exists()]
    if not os.path.exists(private / layout.PRIVATE_MANIFEST):
        foreign += [private] if os.path.isfile(private) else private.glob("[!.]*")
    if foreign:
        raise InputError(
            f"{foreign[0]}: in the way, and tokenwheel did not write it for this model. "
            f"Move it, or give another {spelled('out')}."
        )
