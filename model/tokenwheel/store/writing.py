"""Writes a model's two folders during training. `claim` gives a run its `FolderWriter`.

Each file is replaced atomically, and the weights are written last. So a run that is killed leaves
a whole model or none yet. overwriting.py explains how a run replaces an existing model.
"""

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
from tokenwheel.store import layout, overwriting, reading
from tokenwheel.tokens.seen import SeenText
from tokenwheel.tokens.tokenizer import Tokenizer

LARGE_BYTES = 100_000_000  # Tensors of this size are saved without a second copy in memory.
# The corpus's hashes stay private, because they would let someone confirm a guess at its text.
PUBLIC_CORPUS_KEYS = "bytes", "documents"
# This glob matches our temporary files, and no name that a user would choose.
TEMPORARY_FILES = "." + 12 * "[0-9a-f-]" + f"*{PARTIAL}"


def as_json(content: dict[str, Any]) -> str:
    return json.dumps(content, indent=2) + "\n"


def _jsonl(records: Sequence[dict[str, Any]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def _another_folder() -> str:
    return f"Choose another folder with {spelled('out')}."


def unfinished_run(folder: Path) -> Path | None:
    """Returns where an interrupted training run saved its model, or None if no run can be resumed.

    The result is `folder` itself, or the staging folder if the run was started with --overwrite.
    """
    if (folder / layout.READY).exists():  # The run has ended, and only its files have yet to move.
        return None
    places = [layout.staged_model(folder), folder] if _owns_private_folder(folder) else [folder]
    return next((place for place in places if reading.place_of(place, layout.RESUME)), None)


class FolderWriter:
    """Writes the files of one training run.

    `folder` is the one that the user named. The model goes into `place`, and the files that reveal
    the corpus go into `private`. Those are NAME and NAME.private, unless the run is replacing a
    model. In that case they are staging folders, and `finish` moves their files into place.
    """

    def __init__(self, folder: Path, place: Path, private: Path) -> None:
        self.folder = folder
        self.place = place
        self.private = private

    def describe(
        self, manifest: dict[str, Any], files: dict[str, str], held_out: list[str], seen: SeenText
    ) -> None:
        """Writes the files that stay the same throughout a training run, such as the manifest.

        `files` maps the names of further files to their contents.
        """
        _refuse_users_files(self.folder, files)
        with file_errors(self.private, "written", _another_folder()):
            overwriting.discard_staged_run(self.folder)
            for each in (layout.private_folder(self.folder), self.private):
                make_private_folder(each)
            self.place.mkdir(exist_ok=True)
            # An abandoned run may have left these.
            overwriting.remove_files(self.private, layout.RESUME, layout.METRICS)
            leftovers = reading.files_from_training(self.place) - {layout.MANIFEST}
            overwriting.remove_files(self.place, *leftovers)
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
        """Saves a transformers model through its own method, which renames some of the weights."""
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
        """Marks the training run as finished. With --overwrite, the new model replaces the old."""
        with file_errors(self.folder, "written", "Run the command again."):
            if self.place == self.folder:
                overwriting.remove_files(self.private, layout.RESUME)
            else:
                overwriting.commit(self.folder)
                overwriting.complete(self.folder)
            overwriting.discard_staged_run(self.folder)


def _save_tensors(
    path: Path, tensors: dict[str, Tensor], tokenizer: Tokenizer, **metadata: str
) -> None:
    metadata[layout.TOKENIZER_KEY] = layout.tokenizer_sha256(tokenizer.pieces)
    on_cpu = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    with replacing(path) as partial:
        if sum(tensor.nbytes for tensor in on_cpu.values()) < LARGE_BYTES:
            partial.write_bytes(safetensors.torch.save(on_cpu, metadata))
        else:
            with _scratch_for(partial) as saved:
                safetensors.torch.save_file(on_cpu, saved, metadata)
        _sort_metadata(partial)


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """Yields a path in a temporary folder, and afterwards moves the file written there to `path`.

    safetensors makes a temporary file of its own beside the one that it writes. If a kill leaves
    that behind, it is inside a folder that the next run recognises and deletes.
    """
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
    """Sorts the metadata in a safetensors file's header, in place.

    safetensors writes the keys in a random order, so equal weights would have different checksums.
    """
    with open(path, "r+b") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
        header["__metadata__"] = dict(sorted(header["__metadata__"].items()))
        in_order = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
        assert len(in_order) <= length
        file.seek(8)
        file.write(in_order.ljust(length))


def finish_replacement(folder: Path) -> None:
    """Finishes moving a new model's files into `folder`, if --overwrite was interrupted.

    Until then some of the files are in the subfolder .ready, where transformers does not look.
    """
    if (folder / layout.READY).exists():
        with _locked(folder), file_errors(folder, "written", "Copy the folder, and open that."):
            overwriting.complete(folder)


@contextmanager
def claim(
    folder: Path, resume: bool, overwrite: bool, progress: Progress = SILENT
) -> Iterator[FolderWriter]:
    """Locks the folder for one training run, and yields the writer for that run."""
    with _locked(folder):
        with file_errors(folder, "written", _another_folder()):
            _recover(folder)
            if resume:
                writer = _writer_to_resume(folder)
            else:
                writer = _writer_for_new_run(folder, overwrite, progress)
        yield writer


def _recover(folder: Path) -> None:
    """Cleans up after a killed training run: deletes temporary files and completes --overwrite."""
    staged = layout.staged_model(folder)
    private = layout.private_folder(folder)
    for place in (folder, private, staged.parent, staged, folder / layout.STAGED):
        for partial in place.glob(TEMPORARY_FILES):
            if partial.is_dir():
                shutil.rmtree(partial)
            else:
                partial.unlink()
    overwriting.complete(folder)
    overwriting.move_legacy_staged_run(folder)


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
        with suppress(OSError):  # Windows cannot remove a held lock. Leaving the file is harmless.
            (folder / layout.LOCK).unlink()
        lock.release()
        if made:
            with suppress(OSError):  # This succeeds only if the run wrote nothing.
                folder.rmdir()


def _writer_to_resume(folder: Path) -> FolderWriter:
    place = unfinished_run(folder)
    private = reading.private_place(place) if place else None
    if place and private:
        return FolderWriter(folder, place, private)
    resume = spelled("resume", True)
    overwrite = spelled("overwrite", True)
    if layout.staged_model(folder).exists() and not _owns_private_folder(folder):
        cause = "a run was stopped there, but the model that it was to replace is gone"
        way_out = "Put that model back"
    elif not (folder / layout.WEIGHTS).exists():
        cause = "no run was saved there"
        way_out = f"Name the run's folder with {spelled('out')}, or start without {resume}"
    elif layout.staged_model(folder).exists():
        cause = "it holds the old model, and the run to replace it stopped before its first save"
        way_out = f"Start again with {overwrite}"
    elif reading.private_place(folder) is None:
        cause = f"its {layout.private_folder(folder).name} is missing, or is another model's"
        way_out = f"Put that beside it, or use {spelled('from_model')} to train it further"
    else:
        cause = "it holds a finished model, and no later run was saved"
        way_out = f"Use {spelled('from_model')} to train it further, or {overwrite} to replace it"
    raise InputError(f"{folder}: nothing to resume; {cause}. {way_out}.")


def _writer_for_new_run(folder: Path, overwrite: bool, progress: Progress) -> FolderWriter:
    """Returns the writer for a new run, which uses staging folders if `folder` has a model."""
    private = layout.private_folder(folder)
    _refuse_users_files(folder, layout.EVERY_MODELS_FILES)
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
    if os.path.isdir(private) and any(private.iterdir()) and not _owns_private_folder(folder):
        kept = move(private, private.with_suffix(f".{secrets.token_hex(4)}.private"))
        progress.notice(
            f"{private.name} belongs to a model that is no longer here, so it is now {kept.name}. "
            "If you moved that model to NAME, move this folder to NAME.private."
        )
    if has_model:
        return FolderWriter(folder, layout.staged_model(folder), private / layout.STAGED)
    return FolderWriter(folder, folder, private)


def _owns_private_folder(folder: Path) -> bool:
    """Returns True if `folder` has our manifest and its private folder is not another model's."""
    owner = reading.run_id(layout.private_folder(folder), layout.PRIVATE_MANIFEST)
    return reading.is_ours(folder) and owner in (None, reading.run_id(folder, layout.MANIFEST))


def _refuse_users_files(folder: Path, names: Iterable[str]) -> None:
    """Raises InputError if training would overwrite a file that tokenwheel did not write.

    It checks the files `names` in `folder`, and also the model's private folder.
    """
    private = layout.private_folder(folder)
    not_ours = [folder / name for name in sorted(set(names) - reading.files_from_training(folder))]
    foreign = [path for path in not_ours if path.exists()]
    if not os.path.exists(private / layout.PRIVATE_MANIFEST):
        foreign += [private] if os.path.isfile(private) else private.glob("[!.]*")
    if foreign:
        raise InputError(
            f"{foreign[0]}: in the way, and tokenwheel did not write it for this model. "
            f"Move it, or give another {spelled('out')}."
        )
