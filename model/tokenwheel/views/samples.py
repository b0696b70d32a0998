"""Samples in the terminal as they are written. Both views pass each step on."""

import sys
from collections import defaultdict
from collections.abc import Iterator

from tokenwheel.decoding.step import Step
from tokenwheel.language_model import Model
from tokenwheel.views.terminal import new_console, safe

TRACED_CHARACTERS = 50
BOLD, PLAIN = "\x1b[1m", "\x1b[0m"


def streamed(steps: Iterator[Step], prompt: str, samples: int) -> Iterator[Step]:
    """One sample at a time; later ones wait their turn. Only a terminal is shown the prompt."""
    lead = BOLD + safe(prompt) + PLAIN if sys.stdout.isatty() and prompt else ""
    waiting: dict[int, list[str]] = {}
    finished = set()
    turn = 0
    for step in steps:
        if step.sample not in waiting:
            waiting[step.sample] = [_heading(step) if samples > 1 else "", lead]
        waiting[step.sample].append(safe(step.text))
        if step.finish_reason:
            waiting[step.sample].append("\n")
            finished.add(step.sample)
        while waiting.get(turn):
            print(end="".join(waiting[turn]), flush=True)
            waiting[turn] = []
            if turn in finished:
                turn += 1
        yield step


def _heading(step: Step) -> str:
    gap = "\n" if step.sample else ""
    return f"{gap}--- sample {step.sample + 1}, seed {step.seed} ---\n"


def traced(steps: Iterator[Step], model: Model, prompt: str, samples: int) -> Iterator[Step]:
    from tokenwheel.analysis.segments import describe_step
    from tokenwheel.views.wheels import show_beams, show_step

    console = new_console()
    texts = defaultdict[int, list[str]](list)
    for step in steps:
        so_far = texts[step.sample]
        title = f"Step {len(so_far) + 1}"
        if samples > 1:
            title += f" of sample {step.sample + 1}"
        view = describe_step(model, step)
        if view.beams:
            show_beams(console, title, view.beams)
        else:
            before = prompt[-TRACED_CHARACTERS:] + "".join(so_far[-TRACED_CHARACTERS:])
            show_step(console, title, before[-TRACED_CHARACTERS:], view, step.token_id)
        so_far.append(step.text)
        if step.finish_reason:
            print((_heading(step) if samples > 1 else "") + safe("".join(so_far)))
        yield step
