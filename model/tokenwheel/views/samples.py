"""Samples in the terminal as they are written. Both views pass each step on."""

import sys
from collections import defaultdict
from collections.abc import Iterator

from tokenwheel.analysis.segments import describe_step
from tokenwheel.decoding.loop import Step
from tokenwheel.language_model import Model
from tokenwheel.views.terminal import new_console, safe
from tokenwheel.views.wheels import show_step

TRACED_CHARACTERS = 50
BOLD, PLAIN = "\x1b[1m", "\x1b[0m"


def streamed(steps: Iterator[Step], prompt: str, samples: int) -> Iterator[Step]:
    """One sample at a time; later ones wait their turn. Only a terminal is shown the prompt."""
    lead = BOLD + safe(prompt) + PLAIN if sys.stdout.isatty() and prompt else ""
    waiting: dict[int, list[str]] = {}
    finished, turn = set(), 0
    for step in steps:
        if step.sample not in waiting:
            waiting[step.sample] = [_heading(step) if samples > 1 else "", lead]
        waiting[step.sample].append(safe(step.text) + "\n" * bool(step.finish_reason))
        if step.finish_reason:
            finished.add(step.sample)
        while waiting.get(turn):
            print(end="".join(waiting[turn]), flush=True)
            waiting[turn] = []
            turn += turn in finished
        yield step


def _heading(step: Step) -> str:
    return "\n" * (step.sample > 0) + f"--- sample {step.sample + 1}, seed {step.seed} ---\n"


def traced(steps: Iterator[Step], model: Model, prompt: str, samples: int) -> Iterator[Step]:
    console, texts = new_console(), defaultdict[int, list[str]](list)
    for step in steps:
        so_far = texts[step.sample]
        before = (prompt[-TRACED_CHARACTERS:] + "".join(so_far[-TRACED_CHARACTERS:]))[
            -TRACED_CHARACTERS:
        ]
        title = f"Step {len(so_far) + 1}" + f" of sample {step.sample + 1}" * (samples > 1)
        show_step(console, title, before, describe_step(model, step), step.token_id)
        so_far.append(step.text)
        if step.finish_reason:
            print((_heading(step) if samples > 1 else "") + safe("".join(so_far)))
        yield step
