"""Checks a large log for loops in worker processes, and keeps the results in order."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from tokenwheel.api.loops import Verdict, judge
from tokenwheel.corpus.logs.log import Entry, Log
from tokenwheel.errors import InputError
from tokenwheel.kernels.threads import thread_count

SMALL_LOG = 500_000  # Characters. Judging this many takes less time than starting a process.
MAX_WORKERS = 12  # The reading process cannot keep more of them busy.
BATCH_BYTES = 200_000
BATCHES_PER_WORKER = 3  # No more are read ahead, so memory does not grow with the log.


def scan(log: Log) -> Iterator[Verdict]:
    workers = min(thread_count(), MAX_WORKERS)
    entries = log.entries()
    length = 0
    for entry in entries:
        for verdict in judge(entry):
            length += verdict.length
            yield verdict
        if length > SMALL_LOG and workers > 1:
            try:
                yield from _judge_in_parallel(entries, workers)
            except BrokenProcessPool:
                raise InputError(
                    "A process of the scan was killed, perhaps for lack of memory. "
                    "To scan with a single process, set OMP_NUM_THREADS=1."
                ) from None
    log.conclude()


def _judge_in_parallel(entries: Iterator[Entry], workers: int) -> Iterator[Verdict]:
    waiting: deque[Future[list[Verdict]]] = deque()
    with _start_pool(workers) as pool:
        for batch in _pickled_batches(entries):
            waiting.append(pool.submit(_judge_batch, batch))
            if len(waiting) > BATCHES_PER_WORKER * workers:
                yield from waiting.popleft().result()
        for future in waiting:
            yield from future.result()


def _pickled_batches(entries: Iterator[Entry]) -> Iterator[list[bytes]]:
    """Yields the log's entries in pickled batches, to be sent to the worker processes.

    An entry is pickled as soon as it is read, because reading a later record can modify its turns.
    """
    batch: list[bytes] = []
    size = 0
    for entry in entries:
        batch.append(pickle.dumps(entry))
        size += len(batch[-1])
        if size > BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    yield batch


def _judge_batch(batch: list[bytes]) -> list[Verdict]:
    return [verdict for pickled in batch for verdict in judge(pickle.loads(pickled))]


def _start_pool(workers: int) -> ProcessPoolExecutor:
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    if sys.platform != "win32":
        # The workers inherit this mask. Ctrl-C would otherwise print a traceback while they start.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        for _ in range(workers):
            pool.submit(_judge_batch, [])
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    return pool


def _start_worker() -> None:
    """Makes a worker ignore Ctrl-C, which the parent handles, and exit if the parent dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
