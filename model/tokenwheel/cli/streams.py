"""Makes standard output and standard error safe to use when they are pipes or files."""

import errno
import io
import os
import sys
from typing import Any


class _IgnoresWriteErrors(io.FileIO):
    """A file that ignores write errors, so that a closed stderr pipe does not stop the command."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def prepare() -> None:
    """Makes redirected stdout and stderr use UTF-8, and redirected stderr ignore write errors."""
    if isinstance(sys.stderr, io.TextIOWrapper) and not sys.stderr.isatty():
        raw = _IgnoresWriteErrors(sys.stderr.fileno(), "w", closefd=False)
        sys.stderr = io.TextIOWrapper(raw, write_through=True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def is_closed_pipe(error: OSError) -> bool:
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or on_windows


def flush_or_discard_stdout() -> None:
    """Flushes stdout, or redirects it to the null device if the flush fails.

    Without the redirection, Python would flush again at exit and print an error.
    """
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
