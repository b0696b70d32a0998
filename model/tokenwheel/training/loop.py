"""The training loop. It stops early on a signal, a NaN loss or the failure of another process."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast

import torch

from tokenwheel.errors import InputError, Interrupted, first_line, spelled
from tokenwheel.network.devices import enough_memory, torch_defaults
from tokenwheel.progress import SILENT, Progress, Recorder
from tokenwheel.store.writing import claim
from tokenwheel.training import report
from tokenwheel.training.distributed import ProcessGroup, join
from tokenwheel.training.monitor import Monitor
from tokenwheel.training.preparation import prepare_new, prepare_resumed
from tokenwheel.training.run import Run
from tokenwheel.training.settings import RunSettings
from tokenwheel.training.state import TrainState
from tokenwheel.training.step import train_step


def train(settings: RunSettings, progress: Progress) -> report.Trained:
    """Prepares or resumes a run, trains until it ends, and returns its summary."""
    way_out = f"Raise {spelled('accumulate')}, or lower {spelled('context')}."
    with torch_defaults(), enough_memory("Training", way_out), join(settings.device) as group:
        return _train_in(group, settings, progress if group.is_leader else SILENT)


def _train_in(group: ProcessGroup, settings: RunSettings, progress: Progress) -> report.Trained:
    # This is a separate function so that its variables are freed before `join` ends.
    recorder = Recorder(progress)
    with ExitStack() as stack:
        writer = None

        def prepare() -> Run:
            nonlocal writer
            claimed = claim(settings.folder, settings.resume, settings.overwrite, recorder)
            writer = stack.enter_context(claimed)
            if settings.resume:
                return prepare_resumed(settings, writer, recorder)
            return prepare_new(settings, group, writer, recorder)

        run = group.from_leader(prepare)
        state = run.start(group)
        monitor = Monitor(run, state, writer, recorder) if writer else None
        if monitor:
            report.introduce(monitor)
            monitor.start_clock()
        with _deferred_signals() as signals:
            with state.learner.own_threads():
                _run_steps(state, monitor, signals)
            return group.from_leader(
                lambda: report.conclude(cast(Monitor, monitor), recorder.notices)
            )


def _run_steps(state: TrainState, monitor: Monitor | None, signals: list[int]) -> None:
    """Takes steps until the run ends or a signal arrives. Only the leader has a monitor."""
    position = state.position
    while position.fraction < 1:
        earlier_fraction = position.fraction
        with _saving_if_a_process_is_lost(state, monitor):
            if not math.isfinite(train_step(state)):
                raise _divergence_error(position.step, monitor)
            # The others give 0, so the sum passes the leader's fraction on to them.
            position.fraction = monitor.clock.fraction(position.step) if monitor else 0
            position.fraction, stopping = state.group.all_reduce(position.fraction, len(signals))
        if monitor:
            monitor.after_step(earlier_fraction)
        if stopping and position.fraction < 1:
            place = _save(monitor, resumable=True)
            raise Interrupted(signals[0] if signals else signal.SIGTERM, place)


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collects SIGINT and SIGTERM in a list, so that the loop can stop and save between steps."""
    signals: list[int] = []
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            earlier[number] = signal.signal(number, lambda received, _: signals.append(received))
    try:
        yield signals
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _save(monitor: Monitor | None, resumable: bool) -> Path | None:
    if monitor is None:
        return None
    monitor.save_between_checks(resumable)
    return monitor.writer.place


@contextmanager
def _saving_if_a_process_is_lost(state: TrainState, monitor: Monitor | None) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if state.group.size == 1 or isinstance(error, torch.OutOfMemoryError):
            raise
        _save(monitor, resumable=True)
        raise InputError(
            f"Lost touch with another process at step {state.position.step:,} "
            f"({first_line(error)[-120:]}). Run the same command with {spelled('resume', True)}."
        ) from error


def _divergence_error(step: int, monitor: Monitor | None) -> InputError:
    """Saves the last good weights, and returns the error to raise for a loss of NaN."""
    place = _save(monitor, resumable=False)
    kept = f" The last good weights are in {place}." if place else ""
    return InputError(
        f"The loss became NaN at step {step + 1:,}.{kept} "
        f"Train again with {spelled('overwrite', True)} and a lower {spelled('learning_rate')}."
    )
