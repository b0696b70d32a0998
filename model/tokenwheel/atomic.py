"""Files that are replaced whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokenwheel.errors import InputError, file_errors

PARTIAL = ".partial"
WAY_OUT = "Free some space, or choose another place."


@contextmanager
def replacing(path: Path, way_out: str = WAY_OUT) -> Iterator[Path]:
    """Yields a temporary path, whose file takes `path`'s place once it is whole and on disk."""
    partial = path.with_name(f".{secrets.token_hex(6)}{PARTIAL}")
    with file_errors(path, "written", way_out):
        try:
            yield partial
            with open(partial, "r+b") as file:
                os.fsync(file.fileno())
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | str, way_out: str = WAY_OUT) -> None:
    with replacing(path, way_out) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def check_writable(path: Path) -> None:
    """For a result that takes long to make: find out first."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is a folder or a device. Name a file.")
    with file_errors(path, "written", "Choose another place."):
        path.parent.mkdir(parents=True, exist_ok=True)
        probe = path.with_name(f".{secrets.token_hex(6)}{PARTIAL}")
        probe.touch()
        probe.unlink()
