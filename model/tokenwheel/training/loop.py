"""The training loop, and the ways in which it can be cut short."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tokenwheel.errors import InputError, Interrupted, first_line
from tokenwheel.training.checkpoints import Checkpoints
from tokenwheel.training.schedule import Clock
from tokenwheel.training.trainer import Trainer


@contextmanager
def signals_noted() -> Iterator[list[int]]:
    """Ctrl-C and SIGTERM wait for the end of the step, where the state is whole."""
    heard: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    earlier = {n: signal.signal(n, lambda number, _: heard.append(number)) for n in numbers}
    try:
        yield heard
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def run_steps(
    trainer: Trainer, clock: Clock, checkpoints: Checkpoints | None, heard: list[int]
) -> None:
    """Only the leader has `checkpoints`, and only its clock counts."""
    at, team = trainer.position, trainer.team
    while at.fraction < 1:
        try:
            own_loss = trainer.measure()
            loss, fraction, stopping = team.total(
                own_loss, clock.fraction(at.step + 1) if team.leads else 0, len(heard)
            )
        except RuntimeError as error:
            if team.size == 1:
                raise
            if checkpoints:
                checkpoints.save_now(resumable=True)
            raise InputError(
                f"Lost touch with another process at step {at.step:,} "
                f"({first_line(error)[-120:]}). Run the same command with --resume."
            ) from error
        if not math.isfinite(loss):
            raise _diverged(at.step, checkpoints)
        trainer.learn(loss)
        earlier, at.fraction = at.fraction, fraction
        if checkpoints:
            checkpoints.after_step(earlier)
        if stopping and at.fraction < 1:
            if checkpoints:
                checkpoints.save_now(resumable=True)
            place = checkpoints.writer.place if checkpoints else None
            raise Interrupted(heard[0] if heard else signal.SIGTERM, place)


def _diverged(step: int, checkpoints: Checkpoints | None) -> InputError:
    kept = ""
    if checkpoints:
        checkpoints.save_now(resumable=False)
        kept = f" The last good weights are in {checkpoints.writer.place}."
    return InputError(
        f"The loss became NaN at step {step + 1:,}.{kept} "
        "Train again with --overwrite and a lower --learning-rate."
    )
