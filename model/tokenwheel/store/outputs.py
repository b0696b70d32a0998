"""Checks that a command's output will not overwrite one of its inputs, or a model's file."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from tokenwheel.atomic import check_writable
from tokenwheel.corpus.files import STDIN
from tokenwheel.corpus.names import MODEL_MARKERS, files_named
from tokenwheel.errors import InputError
from tokenwheel.store import layout

# In a model's folder, any existing file with one of these suffixes counts as part of the model.
MODEL_SUFFIXES = {".safetensors", ".bin", ".json", ".jinja", ".model", ".txt"}


def check_output(path: Path, *others: object) -> None:
    """Raises InputError if the output `path` is unwritable, a model's file, or among `others`.

    `others` are the files, folders or glob patterns that the same command also reads or writes.
    """
    if any(other and names_file(str(other), path) for other in others):
        raise InputError(f"{path}: this command also reads or writes it. Choose another name.")
    if _belongs_to_a_model(path.absolute()) or _belongs_to_a_model(Path(os.path.realpath(path))):
        raise InputError(f"{path}: this is one of a model's own files. Choose another name.")
    check_writable(path)


def names_file(name: str, path: Path) -> bool:
    """Returns whether the command-line argument `name` refers to the file at `path`.

    `name` may be a path, a glob pattern, or "-" for standard input.
    """
    if not os.path.exists(path):
        return os.path.realpath(path) == os.path.realpath(name)
    if name == STDIN:
        with suppress(OSError, ValueError):  # Standard input may be closed, or not be a file.
            return os.path.samestat(os.fstat(sys.stdin.fileno()), os.stat(path))
        return False
    return any(os.path.exists(file) and os.path.samefile(file, path) for file in files_named(name))


def _belongs_to_a_model(path: Path) -> bool:
    if not any(os.path.exists(path.parent / name) for name in (*MODEL_MARKERS, layout.CONFIG)):
        return False
    if path.name.lower() in layout.FILES:
        return True
    return os.path.exists(path) and path.suffix.lower() in MODEL_SUFFIXES
