"""The training loop, and the ways in which it can be cut short."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tokenwheel.errors import InputError, Interrupted, first_line
from tokenwheel.training.monitor import Monitor
from tokenwheel.training.schedule import Clock
from tokenwheel.training.state import TrainState
from tokenwheel.training.step import train_step


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Lists Ctrl-C and SIGTERM, so that they can wait for the end of a step, where all is whole."""
    signals: list[int] = []
    earlier = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            earlier[number] = signal.signal(number, lambda heard, _: signals.append(heard))
    try:
        yield signals
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def run_steps(
    state: TrainState, clock: Clock | None, monitor: Monitor | None, signals: list[int]
) -> None:
    """Trains until the clock runs out. Only the leader has a clock and a monitor."""
    position = state.position
    group = state.group
    while position.fraction < 1:
        earlier_fraction = position.fraction
        with _saving_if_a_process_is_lost(state, monitor):
            if not math.isfinite(train_step(state)):
                raise _diverged(position.step, monitor)
            position.fraction = clock.fraction(position.step) if clock else 0
            position.fraction, stopping = group.all_reduce(position.fraction, len(signals))
        if monitor:
            monitor.after_step(earlier_fraction)
        if stopping and position.fraction < 1:
            place = _save(monitor, resumable=True)
            raise Interrupted(signals[0] if signals else signal.SIGTERM, place)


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
        if state.group.size == 1:
            raise
        _save(monitor, resumable=True)
        raise InputError(
            f"Lost touch with another process at step {state.position.step:,} "
            f"({first_line(error)[-120:]}). Run the same command with --resume."
        ) from error


def _diverged(step: int, monitor: Monitor | None) -> InputError:
    place = _save(monitor, resumable=False)
    kept = f" The last good weights are in {place}." if place else ""
    return InputError(
        f"The loss became NaN at step {step + 1:,}.{kept} "
        "Train again with --overwrite and a lower --learning-rate."
    )
