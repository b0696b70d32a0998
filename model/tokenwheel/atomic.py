"""Writes files atomically, so that a crash leaves either the old content or the new."""

import os
import platform
import secrets
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tokenwheel.errors import InputError, file_errors

PARTIAL = ".partial"
# A temporary file's name has the machine as well as the process id, since a folder may be shared.
MACHINE = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
WAY_OUT = "Free some space, or choose another place."
# On Windows a file cannot be moved or replaced while a virus scanner, or a reader, has it open.
RETRY_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3) if sys.platform == "win32" else ()


def move(source: Path, target: Path) -> Path:
    """Renames a file or folder atomically, replacing any file at `target`."""
    for seconds in RETRY_SECONDS:
        try:
            return source.replace(target)
        except PermissionError:
            time.sleep(seconds)
    return source.replace(target)


@contextmanager
def replacing(path: Path, way_out: str = WAY_OUT) -> Iterator[Path]:
    """Yields a temporary path to write to. When the block ends, that file replaces `path`.

    If writing fails, `path` is unchanged, and the InputError ends with the advice in `way_out`.
    """
    _remove_abandoned(path.parent)
    partial = _partial_beside(path)
    with file_errors(path, "written", way_out):
        try:
            yield partial
            with open(partial, "r+b") as file:
                os.fsync(file.fileno())
            move(partial, path)
        finally:
            partial.unlink(missing_ok=True)


def _partial_beside(path: Path) -> Path:
    return path.with_name(f".{MACHINE}-{os.getpid()}-{secrets.token_hex(4)}{PARTIAL}")


def _remove_abandoned(folder: Path) -> None:
    """Removes the temporary files of processes that were killed while they wrote."""
    with suppress(OSError, ValueError):  # They may belong to another user.
        for partial in folder.glob(f".{MACHINE}-*-*{PARTIAL}"):
            import psutil  # seldom needed, and slow to import

            if not psutil.pid_exists(int(partial.name.split("-")[1])):
                partial.unlink()


def write_whole(path: Path, content: bytes | str, way_out: str = WAY_OUT) -> None:
    with replacing(path, way_out) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def check_writable(path: Path) -> None:
    """Raises InputError if no file can be written at `path`. It creates the parent folders.

    Commands call this first, so that they do not fail only after their long work.
    """
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is a folder or a device. Name a file.")
    with file_errors(path, "written", "Choose another place."):
        path.parent.mkdir(parents=True, exist_ok=True)
        probe = _partial_beside(path)
        probe.touch()
        probe.unlink()
