"""Where downloads and token files are kept. All of it is safe to delete."""

import os
from pathlib import Path

import platformdirs

from tokenwheel.errors import file_errors

WAY_OUT = "Set TOKENWHEEL_CACHE to a folder that you can write to, on a disk with free space."


def cache_folder(name: str) -> Path:
    root = os.environ.get("TOKENWHEEL_CACHE") or platformdirs.user_cache_dir("tokenwheel")
    folder = Path(root, name)
    with file_errors(folder, "made", WAY_OUT):
        folder.mkdir(parents=True, exist_ok=True)
    return folder
