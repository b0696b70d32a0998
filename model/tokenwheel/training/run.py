"""One run from text to a finished folder."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

from tokenwheel.network.devices import choose_device
from tokenwheel.progress import SILENT, Progress, counted
from tokenwheel.store.writing import FolderWriter, claim
from tokenwheel.text.overlap import copied_share
from tokenwheel.text.token_file import open_tokens
from tokenwheel.training import sizing
from tokenwheel.training.checkpoints import Checkpoints
from tokenwheel.training.job import Job
from tokenwheel.training.loop import run_steps, signals_noted
from tokenwheel.training.preparation import Prepared, prepare_new, prepare_resumed
from tokenwheel.training.schedule import Clock
from tokenwheel.training.team import Team, join
from tokenwheel.training.trainer import Position, Trainer
from tokenwheel.training.validation import Validation

LEAK_WARNING = 0.1  # ordinary prose and verse stay well under this share
COPY_SAMPLES, COPY_TOKENS = 16, 128
CLOSING_SECONDS = 0.5  # to save, and for the process to end


@dataclass(frozen=True)
class Trained:
    """`copied` is the share of sampled text that stands in the training text."""

    folder: str
    parameters: int
    steps: int
    seconds: float
    bits_per_byte: float
    passes: float
    copied: float


def train(job: Job, progress: Progress) -> Trained:
    with join(choose_device(job.device)) as team:
        return _train_in(team, job, progress if team.leads else SILENT)


def _train_in(team: Team, job: Job, progress: Progress) -> Trained:
    with ExitStack() as held:
        writers: list[FolderWriter] = []

        def prepare() -> Prepared:
            writers.append(held.enter_context(claim(job.folder, job.resume, job.overwrite)))
            if job.resume:
                return prepare_resumed(job, writers[0], progress)
            return prepare_new(job, team, writers[0], progress)

        ready = team.from_leader(prepare)
        tokens = open_tokens(team.share_tokens(ready.token_file_name))
        trainer = Trainer(ready.plan, ready.tokenizer, tokens, team, ready.start)
        if ready.saved_state:
            trainer.position = Position(**ready.notes["position"])
            for name, tensor in trainer.state().items():
                tensor.copy_(ready.saved_state.pop(name))

        checkpoints = None
        if team.leads:
            validation = Validation(ready.held_out, ready.tokenizer, ready.plan.context)
            checkpoints = Checkpoints(
                trainer, ready.tokenizer, validation, writers[0], ready.notes, progress, job.started
            )
            _introduce(checkpoints, ready)
        clock = _clock(job, trainer, ready, progress)
        with signals_noted() as heard:
            run_steps(trainer, clock, checkpoints, heard)
            return team.from_leader(lambda: _finish(job, checkpoints, clock))


def _introduce(checkpoints: Checkpoints, ready: Prepared) -> None:
    trainer, plan, progress = checkpoints.trainer, ready.plan, checkpoints.progress
    if leaked := _copied(checkpoints, checkpoints.validation.encoded, LEAK_WARNING):
        progress.notice(
            f"Warning: {leaked:.0%} of the held-out text also stands in the training text, "
            "so bits per byte will flatter the model. Remove repeats for a fair figure."
        )
    engine = "C kernels" if trainer.objective.kernel else "torch"
    processes = f", {trainer.team.size} processes" if trainer.team.size > 1 else ""
    resuming = f" Resuming at step {trainer.position.step:,}." if trainer.position.step else ""
    progress.notice(
        f"Model: {counted(plan.layers, 'layer')} × {plan.width} wide, context {plan.context}, "
        f"{plan.pieces:,} pieces; seed {plan.seed}; {trainer.team.device} ({engine}{processes})."
        + resuming
    )
    if ready.start:  # the model that we began with is the one to beat
        checkpoints.check()


def _copied(checkpoints: Checkpoints, texts: list[list[int]], least: float = 0) -> float:
    validation = checkpoints.validation
    share = copied_share(
        texts,
        checkpoints.trainer.tokens,
        validation.end_of_text,
        validation.size / validation.tokens,
    )
    return share if share >= least else 0.0


def _clock(job: Job, trainer: Trainer, ready: Prepared, progress: Progress) -> Clock:
    plan, at, now = trainer.plan, trainer.position, time.monotonic()
    last_step = sizing.last_step(plan, len(trainer.tokens))
    if plan.minutes is None:
        return Clock(last_step, None, at.fraction, now)
    spent = at.seconds + now - job.started
    seconds = sizing.training_seconds(plan.minutes, spent, at.fraction)
    if spent + seconds > 66 * plan.minutes and not job.resume:
        progress.notice(
            f"Getting ready took {spent:.0f} s, so this run will end late. "
            "Give more --minutes, or less text with --max-bytes."
        )
    # The last scoring reads the held-out text once, at a third of the cost of training on it.
    held_out_tokens = sum(map(len, ready.held_out)) / sizing.BYTES_PER_TOKEN
    scoring = seconds * held_out_tokens / 3 / (ready.notes["expected_steps"] * plan.step_tokens)
    return Clock(
        last_step, now + max(seconds / 2, seconds - scoring - CLOSING_SECONDS), at.fraction, now
    )


def _finish(job: Job, checkpoints: Checkpoints | None, clock: Clock) -> Trained:
    assert checkpoints is not None
    trainer, at, progress = checkpoints.trainer, checkpoints.trainer.position, checkpoints.progress
    stopped_early = clock.deadline is not None and time.monotonic() < clock.deadline - 1
    checkpoints.save(trainer.best, resumable=False)
    checkpoints.writer.finish()
    passes = at.step * trainer.plan.step_tokens / len(trainer.tokens)
    if stopped_early:
        progress.notice(
            f"Stopped early, after {passes:.0f} passes over the text: more would only teach the "
            "model to recite it. It needs more text rather than more time."
        )
    if at.best_step < at.step:
        progress.notice(f"Kept the weights of step {at.best_step:,}: later ones did no better.")
    samples = checkpoints.samples(trainer.best, COPY_SAMPLES, COPY_TOKENS)
    return Trained(
        folder=str(job.folder),
        parameters=sum(weight.numel() for weight in trainer.best.parameters()),
        steps=at.step,
        bits_per_byte=checkpoints.validation.bits_per_byte(trainer.best),
        passes=passes,
        copied=_copied(checkpoints, [sample.token_ids for sample in samples]),
        seconds=time.monotonic() - checkpoints.started,
    )
