"""The kernels' helper threads. They are Python's own, so they are the same on every system, and
no second OpenMP runtime meets torch's. c/threads.c shares the work out."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_THREADS = 64

_helpers: dict[ctypes.CDLL, list[threading.Event]] = {}  # setting an event wakes its thread
_lent: list[int] = []  # torch's threads, while the kernels use them


def thread_count() -> int:
    """The number of threads: as many as torch uses, or would use if it were imported."""
    if _lent:
        return min(MAX_THREADS, _lent[0])
    if get_num_threads := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return min(MAX_THREADS, int(get_num_threads()))
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(MAX_THREADS, int(asked) if asked.isdecimal() and int(asked) else _cores())


def _cores() -> int:
    cores = _physical_cores()
    return min(cores, len(os.sched_getaffinity(0))) if sys.platform == "linux" else cores


@functools.cache  # it reads files, for as long as several tokens take
def _physical_cores() -> int:
    import psutil

    return psutil.cpu_count(logical=False) or 1


@contextmanager
def single_threaded_torch() -> Iterator[None]:
    """Within this, torch runs on one thread and the kernels on all.

    torch's idle threads spin for milliseconds, on the very cores that the kernels need next.
    """
    import torch

    count = _lent[0] if _lent else torch.get_num_threads()
    _lent.append(count)
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(count)
        _lent.pop()


def prepare(library: ctypes.CDLL) -> None:
    """Gives a library no helpers yet, and the system's way to yield a core."""
    if sys.platform == "win32":
        library.reset_threads(ctypes.windll.kernel32.SwitchToThread)
    else:
        library.reset_threads(ctypes.CDLL(None).sched_yield)
    _helpers[library] = []


def wake(library: ctypes.CDLL, count: int) -> None:
    """Sends `count` helpers into the library, where they look for work."""
    alarms = _helpers[library]
    while len(alarms) < count:
        alarm = threading.Event()
        try:
            threading.Thread(
                target=_help, args=(library, alarm), name="tokenwheel helper", daemon=True
            ).start()
        except RuntimeError:  # no more threads are allowed, so the caller does their share
            break
        alarms.append(alarm)
    for alarm in alarms[:count]:
        if not alarm.is_set():
            alarm.set()


def _help(library: ctypes.CDLL, alarm: threading.Event) -> None:
    while alarm.wait():
        alarm.clear()
        library.help()


def _after_fork() -> None:
    """Forgets the helpers: a child has none of its parent's threads."""
    for library in _helpers:
        prepare(library)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_after_fork)
