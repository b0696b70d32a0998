"""torch in a forked child, such as a worker of multiprocessing.Pool."""

import os
import sys

_inherited_torch = False


def survive_fork() -> None:
    """Call before using torch. In a forked child it is left one thread.

    OpenMP there would wait for ever on the parent's threads, which a child does not have.
    """
    if _inherited_torch and sys.modules["torch"].get_num_threads() > 1:
        sys.modules["torch"].set_num_threads(1)


def _note_fork() -> None:
    global _inherited_torch
    _inherited_torch = "torch" in sys.modules


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
