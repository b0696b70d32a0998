"""The helper threads of the C kernels, among which c/threads.c divides the work.

They are Python threads, so they work the same on every system. A second OpenMP runtime beside
torch's could abort the process on macOS.
"""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_THREADS = 64

_helpers: dict[ctypes.CDLL, list[threading.Event]] = {}  # setting an event wakes its thread
_saved_counts: list[int] = []  # torch's thread count before each `single_threaded_torch`


def thread_count() -> int:
    """Returns how many threads the kernels use, which follows torch's number of threads.

    If torch is not imported, the number is OMP_NUM_THREADS or else the number of cores.
    """
    if _saved_counts:
        return min(MAX_THREADS, _saved_counts[0])
    if get_num_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return min(MAX_THREADS, int(get_num_threads()))
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(MAX_THREADS, int(asked) if asked.isdecimal() and int(asked) else _cores())


def _cores() -> int:
    cores = _physical_cores()
    return min(cores, len(os.sched_getaffinity(0))) if sys.platform == "linux" else cores


@functools.cache  # psutil reads files, which takes as long as generating several tokens
def _physical_cores() -> int:
    import psutil

    return psutil.cpu_count(logical=False) or 1


@contextmanager
def single_threaded_torch() -> Iterator[None]:
    """Context manager that limits torch to one thread, while the kernels keep the full number.

    After each operation, torch's idle threads busy-wait for milliseconds on the cores that the
    kernels need.
    """
    import torch

    count = _saved_counts[0] if _saved_counts else torch.get_num_threads()
    _saved_counts.append(count)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(count)
        _saved_counts.pop()


def prepare(library: ctypes.CDLL) -> None:
    """Empties a C library's thread pool, and tells the library how to yield the processor."""
    if sys.platform == "win32":
        library.reset_threads(ctypes.windll.kernel32.SwitchToThread)
    else:
        library.reset_threads(ctypes.CDLL(None).sched_yield)
    _helpers[library] = []


def wake(library: ctypes.CDLL, count: int) -> None:
    """Wakes `count` helper threads for the library, and starts any that do not exist yet."""
    events = _helpers[library]
    while len(events) < count:
        event = threading.Event()
        try:
            threading.Thread(
                target=_help, args=(library, event), name="tokenwheel helper", daemon=True
            ).start()
        except RuntimeError:  # no more threads are allowed, so the caller does their work
            break
        events.append(event)
    for event in events[:count]:
        if not event.is_set():
            event.set()


def _help(library: ctypes.CDLL, event: threading.Event) -> None:
    while event.wait():
        event.clear()
        library.help()


def _after_fork() -> None:
    """Resets the thread pools in a forked child, which has none of its parent's threads."""
    for library in _helpers:
        prepare(library)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
