"""Checks that a command's output will not overwrite an input, or any file of another kind."""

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
HTML = ".html", ".htm"


def check_output(path: Path, *others: object, suffixes: tuple[str, ...] = HTML) -> None:
    """Raises InputError if the output `path` is unwritable, or if writing it would lose data.

    `others` are the files, folders or glob patterns that the same command also reads or writes. An
    existing file is replaced only if it has one of the output's `suffixes`.
    """
    if any(other and names_file(str(other), path) for other in others):
        raise InputError(f"{path}: this command also reads or writes it. Choose another name.")
    if _belongs_to_a_model(path.absolute()) or _belongs_to_a_model(Path(os.path.realpath(path))):
        raise InputError(f"{path}: this is one of a model's own files. Choose another name.")
    check_writable(path)
    # In `train --report story.txt`, the user has forgotten the report's name.
    if path.is_file() and path.stat().st_size and path.suffix.lower() not in suffixes:
        raise InputError(
            f"{path}: the output would replace this file, which is not a {suffixes[0]} file. "
            f"Give the output a name of its own, such as out{suffixes[0]}."
        )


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
