"""What a run tells the user before its first step and after its last."""

import math
import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from tokenwheel.comparison.prompts import LIST_ITEM_BYTES
from tokenwheel.corpus.reading import Reading
from tokenwheel.display import Reported
from tokenwheel.errors import spelled
from tokenwheel.probes.novelty import MUCH_LEAKED, copied_fraction
from tokenwheel.training.lora.planner import NOT_FOR_LORA
from tokenwheel.training.monitor import Monitor
from tokenwheel.training.run import Run
from tokenwheel.training.settings import ENOUGH_BYTES

WARNING = "Warning: "
LIST_LINE_BYTES = 20  # a list has shorter lines than this on average, and verse has longer ones
LAST_SAMPLES = 16, 128  # the number and length of the samples in which copying is measured
PRETRAINED_LAST_SAMPLES = 4, 40


@dataclass(frozen=True, repr=False)
class Trained(Reported):
    """The summary of a finished training run, which `train` returns."""

    folder: str
    parameters: int
    steps: int
    seconds: float
    bits_per_byte: float
    passes: float
    copied: float  # the fraction of the sampled text that occurs in the training text
    too_little_text: bool = False  # the corpus is so small that fine-tuning would do better
    needs_lines: bool = False  # the text is a list, but was not read a line at a time
    curve: list[dict[str, Any]] = field(default_factory=list, hash=False)
    seed: int = 0
    timed: bool = False  # its schedule followed the clock, so it cannot be repeated exactly
    kept_step: int = 0  # the step whose weights had the lowest held-out loss
    unigram_bits_per_byte: float = 8.0  # the entropy of the held-out text's byte frequencies
    leaked: float = 0.0  # the fraction of the held-out text that occurs in the training text
    warnings: list[str] = field(default_factory=list, hash=False)
    samples: list[dict[str, Any]] = field(default_factory=list, hash=False)  # `step` and `text`
    arguments: dict[str, Any] = field(default_factory=dict, hash=False)  # to repeat the run with


def introduce(monitor: Monitor) -> None:
    """Shows the user a description of the model and any warnings, before training starts.

    For fine-tuning, it also measures and shows the initial model's held-out loss.
    """
    run = monitor.run
    group = monitor.state.group
    notice = monitor.progress.notice
    if run.leaked >= MUCH_LEAKED:
        notice(
            f"{WARNING}{run.leaked:.0%} of the held-out text also stands in the training text, "
            "so bits per byte will flatter the model. Remove repeats for a fair figure."
        )
    if gaps := run.seen.gaps():
        notice(f"{WARNING}the record of the training text is full, so {'; '.join(gaps)}.")
    learner = monitor.state.learner
    engine = learner.engine
    if group.size > 1:
        engine += f", {group.size} processes"
    line = f"Model: {learner.description}; seed {run.plan.seed}; {group.device} ({engine})."
    if run.position.step:
        line += f" Resuming at step {run.position.step:,}."
    notice(line)
    if run.settings.from_model is not None and not run.settings.resume:
        monitor.check()  # so that the run keeps the starting weights unless it improves on them
        for check in run.position.curve:
            notice(f"Held-out text before training: {check.bits_per_byte:.3f} bits per byte.")


def conclude(monitor: Monitor, notices: list[str]) -> Trained:
    """Saves the best weights as the finished model, and returns the summary of the run."""
    run = monitor.run
    state = monitor.state
    position = run.position
    notice = monitor.progress.notice
    deadline = monitor.clock.deadline
    stopped_early = deadline is not None and time.monotonic() < deadline - 1
    monitor.save(state.best, resumable=False)
    monitor.writer.finish()

    passes = position.tokens / len(state.tokens)
    if stopped_early:
        notice(
            f"Stopped early, after {passes:.1f} passes over the text. To use all of the time, give "
            f"more text, or raise {spelled('max_passes')}."
        )
    if position.best_step == 0:
        notice(
            f"{WARNING}kept the weights that the run began with, since training did no better on "
            f"the held-out text. Try more {spelled('minutes')}, or a lower "
            f"{spelled('learning_rate')}."
        )
    elif position.best_step < position.step:
        notice(f"Kept the weights of step {position.best_step:,}: later ones did no better.")
    count, length = PRETRAINED_LAST_SAMPLES if run.plan.lora_rank else LAST_SAMPLES
    samples = monitor.validation.samples(state.best, len(position.curve), count, length)
    texts = [sample.text for sample in samples]
    copied = sum(len(text) * copied_fraction(run.seen, "", text) for text in texts)
    return Trained(
        folder=str(monitor.writer.folder),
        parameters=state.learner.parameters,
        steps=position.step,
        bits_per_byte=monitor.final_score(),
        passes=passes,
        copied=copied / max(1, sum(map(len, texts))),
        curve=_curve(monitor),
        seconds=monitor.seconds(),
        too_little_text=_has_too_little_text(monitor),
        needs_lines=_needs_lines(run),
        seed=run.plan.seed,
        timed=run.plan.minutes is not None,
        kept_step=position.best_step,
        unigram_bits_per_byte=_byte_entropy("".join(run.held_out).encode()),
        leaked=run.leaked,
        warnings=[text for text in notices if text.startswith(WARNING)],
        samples=[*position.samples, {"step": position.best_step, "text": texts[0]}],
        arguments=_arguments(run),
    )


def _byte_entropy(text: bytes) -> float:
    frequencies = [count / len(text) for count in Counter(text).values()]
    return -sum(frequency * math.log2(frequency) for frequency in frequencies)


def _has_too_little_text(monitor: Monitor) -> bool:
    """Returns whether a new model had too little prose to learn words from."""
    validation = monitor.validation
    training_bytes = len(monitor.state.tokens) * validation.size / validation.tokens
    is_list = validation.size < LIST_ITEM_BYTES * len(validation.documents)
    is_list = is_list or _needs_lines(monitor.run)
    is_new = monitor.run.settings.from_model is None
    return is_new and not is_list and training_bytes < ENOUGH_BYTES  # a list needs less text


def _needs_lines(run: Run) -> bool:
    """Returns whether the corpus looks like a list of short items, such as names, one to a line.

    The result is false if the user has already said how to split the corpus into documents.
    """
    reading = run.settings.reading
    if reading.separator or reading.asks_for_records:
        return False
    lines = [line for text in run.held_out for line in text.splitlines() if line.strip()]
    size = sum(len(line.encode()) for line in lines)
    return len(lines) > 2 * len(run.held_out) and size < LIST_LINE_BYTES * len(lines)


def _curve(monitor: Monitor) -> list[dict[str, Any]]:
    converted = monitor.validation.in_bits_per_byte
    return [
        asdict(point) | {"training_bits_per_byte": point.loss and converted(point.loss)}
        for point in monitor.state.position.curve
    ]


def _arguments(run: Run) -> dict[str, Any]:
    """Returns the keyword arguments of `train` that would repeat this run."""
    settings = run.settings
    recipe = settings.recipe.specified() | {"seed": run.plan.seed}
    if run.plan.minutes:  # timing would choose another plan, so the whole plan is spelled out
        recipe = asdict(run.plan) | dict.fromkeys(["minutes", "max_passes"])
        recipe["steps"] = run.position.step
        if settings.tokenizer or settings.from_model:
            del recipe["pieces"]
        if run.plan.lora_rank:
            recipe |= dict.fromkeys(NOT_FOR_LORA)
    defaults = Reading().model_dump(mode="json")
    arguments = settings.inputs() | recipe
    return {name: value for name, value in arguments.items() if value != defaults.get(name)}
