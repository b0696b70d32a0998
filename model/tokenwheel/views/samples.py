"""Prints the samples of `generate` in the terminal while they are being written."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import Sample
from tokenwheel.decoding.step import Step
from tokenwheel.probes.laps import is_stuck
from tokenwheel.probes.novelty import recited_spans
from tokenwheel.progress import counted
from tokenwheel.protocol import Model, Seen
from tokenwheel.views.escaping import safe

TRACED_CHARACTERS = 50
BOLD = "\x1b[1m"
RECITED = "\x1b[4;35m"  # underlined magenta
PLAIN = "\x1b[0m"
HELD_CHARACTERS = 64
SHOWN_AT_ONCE = 8  # characters
NAMED_SAMPLES = 10
SENSIBLE_TEMPERATURE = 0.8


class _Highlighter:
    """Colours the passages of one sample that are copied from the training text.

    A passage is recognised only once enough of it is written, so the newest text is held back.
    """

    def __init__(self, seen: Seen, prompt: str) -> None:
        self.seen = seen
        self.prompt = prompt
        self.text = ""
        self.shown = 0

    def push(self, step: Step) -> str:
        """Adds a step's text, and returns the text that can now be printed, with its colours."""
        self.text += step.text
        ended = step.finish_reason is not None
        end = len(self.text) if ended else len(self.text) - HELD_CHARACTERS
        if end < self.shown + (0 if ended else SHOWN_AT_ONCE):
            return ""
        first = max(0, self.shown - HELD_CHARACTERS)
        spans = recited_spans(self.seen, self.prompt, self.text[first:], ended and not first)
        recited = {first + at for start, stop in spans for at in range(start, stop)}
        parts = []
        for is_recited, run in itertools.groupby(range(self.shown, end), recited.__contains__):
            part = safe("".join(self.text[at] for at in run))
            parts.append(RECITED + part + PLAIN if is_recited else part)
        self.shown = end
        return "".join(parts)


def streamed(
    steps: Iterator[Step], model: Model, prompt: str, samples: int, plain: bool
) -> Iterator[Step]:
    """Prints the text of each step as it arrives, and yields the steps unchanged.

    The steps of a batch are interleaved, so a sample is buffered until those before it have ended.
    """
    decorated = sys.stdout.isatty()
    lead = BOLD + safe(prompt) + PLAIN if decorated and prompt else ""
    waiting: dict[int, list[str]] = {}
    highlighters: dict[int, _Highlighter] = {}
    finished = set()
    turn = 0
    for step in steps:
        if step.sample not in waiting:
            waiting[step.sample] = [_heading(step) if samples > 1 and not plain else "", lead]
            if decorated and model.seen:
                highlighters[step.sample] = _Highlighter(model.seen, prompt)
        highlighter = highlighters.get(step.sample)
        waiting[step.sample].append(highlighter.push(step) if highlighter else safe(step.text))
        if step.finish_reason:
            waiting[step.sample].append("\n")
            finished.add(step.sample)
        while waiting.get(turn):
            print(end="".join(waiting[turn]), flush=True)
            waiting[turn] = []
            if turn in finished:
                turn += 1
        yield step


def notices(samples: Sequence[Sample], sampling: Sampling) -> list[str]:
    found = []
    if empty := sum(not sample.text.strip() for sample in samples):
        found.append(
            f"Empty samples: {empty} of {len(samples)}."
            if len(samples) > 1
            else "The text is empty."
        )
    has_no_room = any(not each.text and each.finish_reason == "length" for each in samples)
    if sampling.token_healing and has_no_room:
        found.append("Token healing used up --max-new-tokens before any new text. Raise it.")
    numbered = list(enumerate(samples, 1))
    if looped := [str(number) for number, each in numbered if is_stuck(each)]:
        finding = f"{_subject(looped, samples)} got stuck in a loop."
        found.append(f"{finding} `tokenwheel explain` shows why. {_advice(sampling)}")
    if rewound := [str(number) for number, each in numbered if each.rewinds]:
        rewinds = counted(sum(each.rewinds for each in samples), "rewind")
        found.append(f"{_subject(rewound, samples)} began to loop, which led to {rewinds}.")
    if copied := [f"{number} ({each.copied:.0%})" for number, each in numbered if each.copied]:
        found.append(
            f"Recited from the training text: sample {_listed(copied)}. "
            "--only-new leaves such samples out."
        )
    return found


def _subject(numbers: Sequence[str], samples: Sequence[Sample]) -> str:
    """Returns the words that name some samples in a message, such as "Samples 1, 3".

    If only one sample was generated, the words are "The text".
    """
    return f"Sample{'s' * (len(numbers) > 1)} {_listed(numbers)}" if samples[1:] else "The text"


def _advice(sampling: Sampling) -> str:
    if sampling.deterministic or sampling.temperature < SENSIBLE_TEMPERATURE:
        return f"Try these settings instead: --temperature {SENSIBLE_TEMPERATURE} --top-p 0.9"
    if not sampling.rewind:
        return "Try adding --rewind"
    return f"Try --temperature {sampling.temperature + 0.2:g}"


def _listed(names: Sequence[str]) -> str:
    more = len(names) - NAMED_SAMPLES
    return ", ".join(names[:NAMED_SAMPLES]) + (f", and {more} more" if more > 0 else "")


def _heading(step: Step) -> str:
    gap = "\n" if step.sample else ""
    return f"{gap}--- sample {step.sample + 1}, seed {step.seed} ---\n"


def traced(
    steps: Iterator[Step], model: Model, prompt: Sequence[int], samples: int
) -> Iterator[Step]:
    """Prints the distribution of each step, for --trace, and yields the steps unchanged."""
    from tokenwheel.probes.segments import describe_step
    from tokenwheel.views.terminal import new_console
    from tokenwheel.views.wheels import show_beams, show_step

    console = new_console()
    texts = defaultdict[int, list[str]](list)
    ids = defaultdict[int, list[int]](lambda: list(prompt))
    for step in steps:
        so_far = texts[step.sample]
        title = f"Step {len(so_far) + 1}"
        if samples > 1:
            title += f" of sample {step.sample + 1}"
        view = describe_step(model, step)
        if view.beams:
            show_beams(console, title, view.beams)
        else:
            before = model.decode(ids[step.sample][-2 * TRACED_CHARACTERS :])
            show_step(console, title, before[-TRACED_CHARACTERS:], view, step.token_id)
        so_far.append(step.text)
        ids[step.sample].append(step.token_id)
        if step.finish_reason:
            print((_heading(step) if samples > 1 else "") + safe("".join(so_far)))
        yield step
