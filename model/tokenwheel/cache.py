"""Locates the cache for downloads, token files and timings. All of it is safe to delete."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from tokenwheel.errors import file_errors

WAY_OUT = "Set TOKENWHEEL_CACHE to a folder that you can write to, on a disk with free space."


def cache_folder(name: str, private: bool = False) -> Path:
    """Returns the cache's subfolder `name`, creating it. A `private` one is for its owner only."""
    root = os.environ.get("TOKENWHEEL_CACHE") or platformdirs.user_cache_dir("tokenwheel")
    folder = Path(root, name)
    with file_errors(folder, "made", WAY_OUT):
        if private:
            make_private_folder(folder)
        else:
            folder.mkdir(parents=True, exist_ok=True)
    return folder


def make_private_folder(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)  # Windows applies a mode only on creation.
    keep_private(folder)


def keep_private(path: Path) -> None:
    """Restricts a file or folder to its owner, if the file system supports permissions."""
    with suppress(OSError):
        path.chmod(0o700 if path.is_dir() else 0o600)
