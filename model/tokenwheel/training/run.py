"""One run from text to a finished folder."""

import time
from contextlib import ExitStack

from tokenwheel.network.devices import choose_device, torch_defaults
from tokenwheel.progress import SILENT, Progress
from tokenwheel.store.writing import claim
from tokenwheel.tokens.token_file import open_tokens
from tokenwheel.training import report, sizing
from tokenwheel.training.checkpoint import Checkpoint
from tokenwheel.training.distributed import ProcessGroup, join
from tokenwheel.training.job import Job
from tokenwheel.training.loop import deferred_signals, run_steps
from tokenwheel.training.monitor import Monitor
from tokenwheel.training.preparation import prepare_new, prepare_resumed
from tokenwheel.training.report import Trained as Trained
from tokenwheel.training.run_setup import Setup
from tokenwheel.training.schedule import Clock
from tokenwheel.training.state import TrainState

LATE = 1.1  # times the minutes asked for


def train(job: Job, progress: Progress) -> Trained:
    with torch_defaults(), join(choose_device(job.device)) as group:
        return _train_in(group, job, progress if group.is_leader else SILENT)


def _train_in(group: ProcessGroup, job: Job, progress: Progress) -> Trained:
    with ExitStack() as held:
        writer = None

        def prepare() -> tuple[Setup, Checkpoint | None]:
            nonlocal writer
            writer = held.enter_context(claim(job.folder, job.resume, job.overwrite))
            if job.resume:
                return prepare_resumed(job, writer, progress)
            return prepare_new(job, group, writer, progress)

        setup, saved = group.from_leader(prepare)
        tokens = open_tokens(group.share_tokens(setup.token_file))
        learner = setup.origin.learner(setup.plan, setup.tokenizer, tokens, group.device)
        state = TrainState(learner, setup.plan, tokens, group)
        if saved:
            saved.restore(state)

        monitor = None
        if writer:
            monitor = Monitor(setup, state, writer, progress, job.started)
            if setup.inputs.from_model is not None and not saved:
                monitor.check()  # the model that we began with is the one to beat
            report.introduce(monitor)
        clock = _clock(job, monitor) if monitor else None
        with deferred_signals() as signals:
            with learner.own_threads():
                run_steps(state, clock, monitor, signals)
            return group.from_leader(lambda: _finish(monitor, clock))


def _clock(job: Job, monitor: Monitor) -> Clock:
    setup = monitor.setup
    state = monitor.state
    plan = setup.plan
    done = state.position.fraction
    now = time.monotonic()
    last_step = sizing.last_step(plan, len(state.tokens))
    if plan.minutes is None:
        return Clock(last_step, None, done, now)
    spent = state.position.seconds + now - job.started
    seconds = sizing.training_seconds(plan.minutes, spent, done)
    if spent + seconds > LATE * 60 * plan.minutes and not job.resume:
        monitor.progress.notice(
            f"Getting ready took {spent:.0f} s, so this run will end late. "
            "Give more --minutes, or less text with --max-bytes."
        )
    # The last scoring reads the held-out text once, at a third of the cost of training on it.
    scoring = seconds * monitor.validation.tokens / 3 / (setup.expected_steps * plan.step_tokens)
    deadline = now + max(seconds / 2, seconds - scoring - monitor.cadence.closing_seconds)
    return Clock(last_step, deadline, done, now)


def _finish(monitor: Monitor | None, clock: Clock | None) -> Trained:
    assert monitor is not None
    assert clock is not None
    stopped_early = clock.deadline is not None and time.monotonic() < clock.deadline - 1
    monitor.save(monitor.state.best, resumable=False)
    monitor.writer.finish()
    return report.conclude(monitor, stopped_early)
