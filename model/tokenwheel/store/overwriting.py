"""Replaces a model for --overwrite, so that a kill at any moment leaves the old or the new one.

A model is several files, and a file system can replace only one at a time. The folder itself cannot
be swapped, because it may hold the user's own files or be a mount point. So there are three steps:

1. The run trains in NAME.private/.staged, with the model in its subfolder `model`. NAME is not
   touched, so it can still be shared.
2. `commit` renames that subfolder to NAME/.ready. From this one rename on, readers see the new
   model: they look in .ready first, and they find its private files by the run id in its manifest.
3. `complete` moves the new files to their usual places, and deletes the old ones. Readers see the
   same model throughout. If a kill interrupts this step, the next `train` repeats it.
"""

import errno
import os
import secrets
import shutil
from pathlib import Path

from tokenwheel.atomic import PARTIAL, move
from tokenwheel.cache import make_private_folder
from tokenwheel.store import layout, reading


def commit(folder: Path) -> None:
    """Makes the staged model the folder's current model, in one rename."""
    staged = layout.staged_model(folder)
    ours = reading.files_from_training(staged)
    kept = layout.private_folder(folder) / _name_for_kept_files()
    for path in list(staged.iterdir()):
        if path.name not in ours:  # The user put it there, so it must not reach the shared folder.
            os.renames(path, kept / path.name)
    _move_folder(staged, folder / layout.READY)


def complete(folder: Path) -> None:
    """Moves a new model's files from .ready to their usual places, if any are waiting there."""
    private = layout.private_folder(folder)
    if reading.private_place(folder) == private / layout.STAGED:
        move(private / layout.STAGED, private / layout.READY)
    _move_out_of_ready(private, old_files={layout.RESUME})
    # This comes last, because NAME/.ready is the sign that the replacement is not complete.
    _move_out_of_ready(folder, old_files=reading.files_from_training(folder))


def discard_staged_run(folder: Path) -> None:
    """Deletes the staging folders that a training run with --overwrite has left behind."""
    staged = layout.staged_model(folder)
    for place in (staged, staged.parent, folder / layout.STAGED):
        if place.is_dir():
            _remove_work_folder(place)


def move_legacy_staged_run(folder: Path) -> None:
    """Moves a resumable run from NAME/.staged, where earlier releases kept it, to NAME.private."""
    legacy = folder / layout.STAGED
    staged = layout.staged_model(folder)
    if reading.place_of(legacy, layout.RESUME) and not staged.exists():
        make_private_folder(layout.private_folder(folder))
        make_private_folder(staged.parent)
        _move_folder(legacy, staged)


def remove_files(folder: Path, *names: str) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)


def _move_out_of_ready(folder: Path, old_files: set[str]) -> None:
    """Moves the files in `folder`/.ready into `folder`, and deletes the remaining `old_files`."""
    ready = folder / layout.READY
    if not os.path.exists(ready):
        return
    remove_files(ready, layout.RESUME)
    new_files = [name for name in layout.FILES if (ready / name).exists()]
    # The manifest moves first. If it has gone, an interrupted call has deleted the old files
    # already, and the files that now have their names are the new model's.
    if layout.MANIFEST in new_files or layout.PRIVATE_MANIFEST in new_files:
        remove_files(folder, *old_files.difference(new_files))
    for name in new_files:
        move(ready / name, folder / name)
    _remove_work_folder(ready)


def _move_folder(source: Path, target: Path) -> None:
    """Moves a folder so that `target` appears in one step, even if it is on another disk."""
    try:
        move(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy = target.with_name(f".{secrets.token_hex(6)}{PARTIAL}")
        shutil.copytree(source, copy)
        move(copy, target)
        shutil.rmtree(source)


def _remove_work_folder(place: Path) -> None:
    """Deletes a temporary folder, or renames it if the user has put their own files in it."""
    remove_files(place, *layout.FILES)
    if any(place.iterdir()):
        move(place, place.with_name(_name_for_kept_files()))
    else:
        place.rmdir()


def _name_for_kept_files() -> str:
    return f"kept-{secrets.token_hex(4)}"
