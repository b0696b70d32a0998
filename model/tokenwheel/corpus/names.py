"""Expands each DATA argument (a file, folder, glob or built-in corpus) into a list of sources."""

import errno
import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tokenwheel.corpus import builtin
from tokenwheel.corpus.files import STDIN, Source
from tokenwheel.corpus.notices import Notices
from tokenwheel.corpus.records.tables import HUB_PREFIX, data_set_parts
from tokenwheel.errors import InputError

SENTENCE_WORDS = 8  # a missing path with this many words is more likely pasted text
MODEL_MARKERS = "tokenwheel.json", "tokenwheel-private.json"  # training on "." must not read runs/
MAX_SHOWN = 40  # characters of an argument that a message quotes
NAME_BYTES = 200  # file systems allow 255, and a run adds suffixes such as ".private"


def corpus_name(data: Sequence[Source]) -> str:
    """Returns a default name for the model's folder, made from the first DATA argument."""
    if known := builtin.name_of(data[0] if data else builtin.DEFAULT):
        return known
    if data[0] == STDIN:
        return "stdin"
    path = Path(str(data[0]).removeprefix(HUB_PREFIX))
    while not os.path.exists(path) and glob.has_magic(str(path)):
        path = path.parent
    name = Path(os.path.abspath(path)).name
    stem = name if os.path.isdir(path) else Path(re.sub(r"(?i)\.gz$", "", name)).stem
    plain = re.sub(r"[^\w.-]+", "-", stem).encode()[:NAME_BYTES].decode(errors="ignore")
    return plain.strip(".-") or "model"


def expand(name: Source, notices: Notices) -> Iterator[tuple[Source, bool]]:
    """Expands a DATA argument, such as a folder or a glob, into the sources to read.

    Yields (source, whether the user named that source directly).
    """
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"DATA cannot be a {type(name).__name__}. Give the path of a file.")
    if name == STDIN or builtin.name_of(name):
        yield name, True
    elif os.path.isdir(name):
        yield from _walk(Path(name), notices)
    elif os.path.exists(name):
        yield Path(name), True
    elif str(name).startswith(HUB_PREFIX):
        yield str(name), True
    elif matches := glob_matches(str(name)):
        for path in matches:
            if _is_model_folder(path) or _is_model_folder(path.parent):
                notices.skip(path, "part of a model.")
            elif os.path.isdir(path):
                yield from _walk(path, notices)
            else:
                yield path, False
    else:
        raise _not_found(str(name))


def files_named(name: str) -> Iterator[Source]:
    """Yields every local file that a DATA argument may refer to. It downloads nothing."""
    if name.startswith(HUB_PREFIX) and not os.path.exists(name):
        name = data_set_parts(name)[0]
    for path in [Path(name)] if os.path.exists(name) else glob_matches(name):
        if os.path.isdir(path):
            yield from (file for file, _ in _walk(path, Notices()))
        else:
            yield path


def _not_found(name: str) -> InputError:
    try:
        os.stat(name)
        code = errno.ENOENT
    except OSError as error:
        code = error.errno or errno.ENOENT
    except ValueError:  # the name has a character that no path can have, such as NUL
        code = errno.ENAMETOOLONG
    wordy = len(name.split()) >= SENTENCE_WORDS and os.sep not in name
    if "\n" in name or wordy or code == errno.ENAMETOOLONG:
        return InputError(
            f"{name[:MAX_SHOWN]!r}…: this is text, not a path, or else no such file exists. "
            "Save the text in a file, and name that."
        )
    if code in (errno.ENOENT, errno.ENOTDIR):
        return InputError(f"{name}: no such file or folder. Check the path.")
    return InputError(f"{name}: cannot be reached ({os.strerror(code)}). Check its folders.")


def glob_matches(name: str) -> list[Path]:
    if not name or "\n" in name or "\0" in name:
        return []
    pattern = Path(os.path.expanduser(name))
    # Folders that exist are taken literally, as "notes [2024]" is in "notes [2024]/*.txt".
    root = next((parent for parent in pattern.parents if os.path.isdir(parent)), Path())
    try:
        matches = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)
    except RecursionError as error:
        raise InputError(
            f"{name[:MAX_SHOWN]}: the folders are nested too deeply for a pattern. Name the folder."
        ) from error
    return sorted(root / match for match in matches)


def _walk(top: Path, notices: Notices) -> Iterator[tuple[Source, bool]]:
    path = top
    try:
        # A stack, since folders may be deeper than Python can recurse.
        waiting = sorted(top.iterdir(), reverse=True)
        while waiting:
            path = waiting.pop()
            if path.name.startswith("."):
                notices.skip(path, "hidden.")
            elif path.is_file():
                yield path, False
            elif path.is_symlink() or not path.is_dir():
                notices.skip(path, "a link or special file.")
            elif _is_model_folder(path):
                notices.skip(path, "a model folder.")
            else:
                waiting += sorted(path.iterdir(), reverse=True)
    except OSError as error:
        problem = f"{path}: cannot be listed ({error.strerror}). Check its permissions."
        if error.errno == errno.ENAMETOOLONG:
            problem = f"{top}: its folders are nested deeper than a path can name. Move them up."
        raise InputError(problem) from error


def _is_model_folder(folder: Path) -> bool:
    return any(os.path.exists(folder / marker) for marker in MODEL_MARKERS)
