"""What a run tells the user before its first step and after its last."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenwheel.display import Reported
from tokenwheel.tokens.overlap import copied_share
from tokenwheel.training.monitor import Monitor

LEAK_WARNING = 0.1  # ordinary prose and verse stay well under this share
ENOUGH_BYTES = 60_000  # to learn words from
LIST_ITEM_BYTES = 40  # documents shorter than this, on average, are names or titles


@dataclass(frozen=True, repr=False)
class Trained(Reported):
    """`copied` is the share of sampled text that stands in the training text."""

    folder: str
    parameters: int
    steps: int
    seconds: float
    bits_per_byte: float
    passes: float
    copied: float
    too_little_text: bool = False  # to learn words from, so that fine-tuning would do better
    curve: list[dict[str, Any]] = field(default_factory=list, hash=False)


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
    if state.position.curve and not state.position.step:
        start = state.position.curve[0].bits_per_byte
        monitor.progress.notice(f"Held-out text before training: {start:.3f} bits per byte.")


def conclude(monitor: Monitor, stopped_early: bool) -> Trained:
    state = monitor.state
    position = state.position
    passes = position.step * state.plan.step_tokens / len(state.tokens)
    if stopped_early:
        monitor.progress.notice(
            f"Stopped early, after {passes:.0f} passes over the text: more would only teach the "
            "model to recite it. It needs more text rather than more time."
        )
    if position.best_step == 0:
        monitor.progress.notice(
            "Kept the weights that the run began with: training did no better on the held-out "
            "text. Try more --minutes, or a lower --learning-rate."
        )
    elif position.best_step < position.step:
        monitor.progress.notice(
            f"Kept the weights of step {position.best_step:,}: later ones did no better."
        )
    cadence = monitor.cadence
    samples = monitor.validation.samples(
        state.best, len(position.curve), cadence.last_samples, cadence.last_sample_tokens
    )
    return Trained(
        folder=str(monitor.writer.folder),
        parameters=state.learner.parameters(),
        steps=position.step,
        bits_per_byte=monitor.final_score(),
        passes=passes,
        copied=_copied_share(monitor, [sample.token_ids for sample in samples]),
        curve=_curve(monitor),
        seconds=monitor.seconds(),
        too_little_text=_has_too_little_text(monitor),
    )


def _has_too_little_text(monitor: Monitor) -> bool:
    """Whether a new model had too little prose to learn words from. A list of names needs less."""
    validation = monitor.validation
    training_bytes = len(monitor.state.tokens) * validation.size / validation.tokens
    is_list = validation.size < LIST_ITEM_BYTES * len(validation.documents)
    is_new = monitor.setup.inputs.from_model is None
    return is_new and not is_list and training_bytes < ENOUGH_BYTES


def _curve(monitor: Monitor) -> list[dict[str, Any]]:
    """The checks, with the training loss in the held-out text's unit too."""
    validation = monitor.validation
    bits_per_nat = validation.tokens / validation.size / math.log(2)  # a token's → a byte's
    return [
        dataclasses.asdict(point)
        | {"training_bits_per_byte": point.loss and point.loss * bits_per_nat}
        for point in monitor.state.position.curve
    ]


def _copied_share(monitor: Monitor, texts: Sequence[Sequence[int]]) -> float:
    validation = monitor.validation
    bytes_per_token = validation.size / validation.tokens
    return copied_share(texts, monitor.state.tokens, validation.end_of_text, bytes_per_token)
