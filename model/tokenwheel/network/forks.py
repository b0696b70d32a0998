"""Keeps torch from hanging in a forked child process, such as a worker of multiprocessing.Pool."""

import os
import sys

_inherited_torch = False


def survive_fork() -> None:
    """Limits torch to one thread if this process was forked after torch was imported.

    Call it before using torch. Otherwise OpenMP would wait for ever on the parent's threads, which
    a child does not have.
    """
    if _inherited_torch and sys.modules["torch"].get_num_threads() > 1:
        sys.modules["torch"].set_num_threads(1)


def _note_fork() -> None:
    global _inherited_torch
    _inherited_torch = "torch" in sys.modules


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
