"""What a run tells the user before its first step and after its last."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokenwheel.text.overlap import copied_share
from tokenwheel.training.monitor import Monitor

LEAK_WARNING = 0.1  # ordinary prose and verse stay well under this share
COPY_SAMPLES = 16
COPY_TOKENS = 128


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


def introduce(monitor: Monitor) -> None:
    state = monitor.state
    leaked = _copied_share(monitor, monitor.validation.documents)
    if leaked >= LEAK_WARNING:
        monitor.progress.notice(
            f"Warning: {leaked:.0%} of the held-out text also stands in the training text, "
            "so bits per byte will flatter the model. Remove repeats for a fair figure."
        )
    engine = state.learner.engine()
    if state.group.size > 1:
        engine += f", {state.group.size} processes"
    line = f"Model: {state.learner.describe()}; seed {state.plan.seed}; "
    line += f"{state.group.device} ({engine})."
    if state.position.step:
        line += f" Resuming at step {state.position.step:,}."
    monitor.progress.notice(line)


def conclude(monitor: Monitor, stopped_early: bool) -> Trained:
    state = monitor.state
    position = state.position
    passes = position.step * state.plan.step_tokens / len(state.tokens)
    if stopped_early:
        monitor.progress.notice(
            f"Stopped early, after {passes:.0f} passes over the text: more would only teach the "
            "model to recite it. It needs more text rather than more time."
        )
    if position.best_step < position.step:
        monitor.progress.notice(
            f"Kept the weights of step {position.best_step:,}: later ones did no better."
        )
    samples = monitor.validation.samples(state.best, len(position.curve), COPY_SAMPLES, COPY_TOKENS)
    return Trained(
        folder=str(monitor.writer.folder),
        parameters=sum(weight.numel() for weight in state.best.parameters()),
        steps=position.step,
        bits_per_byte=monitor.validation.bits_per_byte(state.best),
        passes=passes,
        copied=_copied_share(monitor, [sample.token_ids for sample in samples]),
        seconds=monitor.seconds(),
    )


def _copied_share(monitor: Monitor, texts: Sequence[Sequence[int]]) -> float:
    validation = monitor.validation
    bytes_per_token = validation.size / validation.tokens
    return copied_share(texts, monitor.state.tokens, validation.end_of_text, bytes_per_token)
