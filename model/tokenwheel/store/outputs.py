"""No output may replace a file that the same command reads, or one of a model's."""

import os
from pathlib import Path

from tokenwheel.atomic import check_writable
from tokenwheel.errors import InputError
from tokenwheel.store import layout

# Those of a pretrained model's folder, whatever their names.
MODEL_SUFFIXES = {".safetensors", ".bin", ".json", ".jinja", ".model", ".txt"}


def check_output(path: Path, *others: object) -> None:
    """`others` are the files that the command also reads or writes."""
    if any(other and _same_file(path, str(other)) for other in others):
        raise InputError(f"{path}: this command also reads or writes it. Choose another name.")
    if _belongs_to_a_model(path.absolute()) or _belongs_to_a_model(Path(os.path.realpath(path))):
        raise InputError(f"{path}: this is one of a model's own files. Choose another name.")
    check_writable(path)


def _same_file(path: Path, other: str) -> bool:
    if os.path.exists(path) and os.path.exists(other):
        return os.path.samefile(path, other)
    return os.path.realpath(path) == os.path.realpath(other)


def _belongs_to_a_model(path: Path) -> bool:
    if not any(os.path.exists(path.parent / name) for name in (layout.MANIFEST, layout.CONFIG)):
        return False
    if path.name.lower() in layout.FILES:
        return True
    return os.path.exists(path) and path.suffix.lower() in MODEL_SUFFIXES
