"""Runs the demo's four steps, and prints them so that they fit on one screen of 45 lines."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from tokenwheel.api import comparison, generation, loading, training
from tokenwheel.comparison.rows import Row
from tokenwheel.comparison.strategies import one_strategy
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.step import Step
from tokenwheel.measures.loops import find_loop
from tokenwheel.probes.segments import describe_step, piece_label
from tokenwheel.protocol import Model
from tokenwheel.store.reading import has_weights
from tokenwheel.store.writing import unfinished_run
from tokenwheel.views.comparison.columns import figure, plain
from tokenwheel.views.comparison.examples import around_loop
from tokenwheel.views.escaping import on_one_line, quoted, safe
from tokenwheel.views.meter import Meter
from tokenwheel.views.terminal import bar, indented, marked, new_console, show_lines, table

PROMPTS = "The cat", "The dog", "Lily saw a", "Tom wanted to", "The little bird", "Ben had a"
TOKENS = 400
GREEDY_LINES = 4
SAMPLED_LINES = 2
SENSIBLE = "temperature=0.8,top_p=0.9"
# Each strategy's title, what it does, and how many samples are shown.
SAMPLED = {
    SENSIBLE: ("temperature 0.8, top-p 0.9", "spins a wheel of likely pieces (two texts)", 2),
    "top_k=40": ("top-k 40", "spins among the 40 likeliest", 1),
    "temperature=1.5": ("temperature 1.5", "gives unlikely pieces far more room", 1),
}
MAX_WIDTH = 100
BAR_WIDTH = 22
SHOWN_TOKENS = 3
LAST_WORDS = 4
COLUMNS = "rep_4", "stuck", "real_words"


class QuietMeter(Meter):
    """A meter that shows only the progress bar, and prints no notices or samples."""

    def notice(self, text: str) -> None:
        pass

    def sample(self, text: str) -> None:
        pass


def show_demo(folder: Path, recipe: dict[str, Any], device: str | None, started: float) -> None:
    console = new_console()
    console.width = min(console.width, MAX_WIDTH)
    model = _train_or_load(console, folder, recipe, device, started)
    greedy = {prompt: _greedy_steps(model, prompt) for prompt in PROMPTS}
    # The sooner the detector finds a loop, the more obvious that loop is to a reader.
    prompt = min(greedy, key=lambda prompt: _characters_to_find_loop(greedy[prompt]))
    _show_strategies(console, model, prompt, greedy[prompt], recipe["seed"])
    _show_closing_wheel(console, model, prompt, greedy[prompt])
    _show_measures(console, model, recipe["seed"])


def _train_or_load(
    console: Console, folder: Path, recipe: dict[str, Any], device: str | None, started: float
) -> Model:
    _heading(console, f"1. A small GPT learns from model-written stories, in {folder}")
    resume = bool(unfinished_run(folder))
    if has_weights(folder) and not resume:
        note = "It is trained already. Delete that folder to watch it learn again."
        console.print(indented(note))
        return loading.load(folder, device=device)
    how: dict[str, Any] = {"resume": True} if resume else recipe
    with QuietMeter() as meter:
        trained = training.train(out=folder, device=device, progress=meter, _started=started, **how)
    model = loading.load(folder, device=device)
    early = trained.samples[0]
    (late,) = generation.generate(model, "", one_strategy(SENSIBLE)[1], seed=recipe["seed"])
    for step, text in (early["step"], early["text"]), (trained.kept_step, late.text):
        line = Text.assemble((f"step {step:>5,}:", "cyan"), " ", on_one_line(text.strip()))
        show_lines(console, line, 1)
    return model


def _sampling(spec: str) -> Sampling:
    """Parses a decoding strategy, and bans the end-of-text token so the text has time to loop."""
    return one_strategy(spec)[1].changed(min_new_tokens=TOKENS)


def _greedy_steps(model: Model, prompt: str) -> list[Step]:
    return list(generation.stream(model, prompt, _sampling("greedy"), max_new_tokens=TOKENS))


def _text_of(steps: list[Step]) -> str:
    return "".join(step.text for step in steps)


def _characters_to_find_loop(steps: list[Step]) -> float:
    loop = find_loop(_text_of(steps), cut_off=True)
    return loop.found_at if loop else math.inf


def _show_strategies(
    console: Console, model: Model, prompt: str, greedy: list[Step], seed: int
) -> None:
    def show(title: str, meaning: str, texts: list[str], lines: int) -> None:
        console.print(Text.assemble((title, "bold"), f" {meaning}:"))
        for text in texts:
            loop = find_loop(text, cut_off=True)
            excerpt = around_loop(text, loop.start if loop else None, lines * console.width)
            written = marked(console, *excerpt)
            show_lines(console, Text.assemble((prompt, "cyan"), written), lines)

    picked = f"picked from {len(PROMPTS)} prompts, to show a loop"
    _heading(console, f'\n2. It continues "{prompt}" ({picked})')
    show("greedy", "always takes the likeliest piece", [_text_of(greedy)], GREEDY_LINES)
    for spec, (title, meaning, count) in SAMPLED.items():
        samples = generation.generate(
            model, prompt, _sampling(spec), seed=seed, samples=count, max_new_tokens=TOKENS
        )
        show(title, meaning, [sample.text for sample in samples], SAMPLED_LINES)


def _show_closing_wheel(console: Console, model: Model, prompt: str, greedy: list[Step]) -> None:
    """Prints the likeliest tokens at the step where the greedy text begins to repeat itself."""
    loop = find_loop(_text_of(greedy), cut_off=True)
    closing = 0
    if loop is None:
        _heading(console, "\n3. Greedy did not loop this time. Its first wheel")
    else:
        ends = itertools.accumulate(len(step.text) for step in greedy)
        closing = sum(end <= loop.start for end in ends)
        words = re.findall(r"\s*\S+\s*", prompt + _text_of(greedy[:closing]))
        ending = quoted("…" + on_one_line("".join(words[-LAST_WORDS:])))
        _heading(console, f"\n3. The wheel where greedy's loop closes, after {ending}")
    segments = describe_step(model, greedy[closing]).segments[:SHOWN_TOKENS]
    probabilities = {quoted(segment.piece): segment.plain_share for segment in segments}
    probabilities["all the others"] = 1 - sum(probabilities.values())
    # End-of-text is banned here, so the token that greedy took is not always the likeliest.
    taken = quoted(piece_label(model, greedy[closing].token_id))
    for name, probability in probabilities.items():
        remark = " ← greedy takes this, every time" if name == taken else ""
        line = f"{name:<15} {probability:4.0%} {bar(probability, BAR_WIDTH)}{remark}"
        console.print(indented(line))


def _show_measures(console: Console, model: Model, seed: int) -> None:
    strategies = {"greedy": _sampling("greedy")}
    strategies |= {title: _sampling(spec) for spec, (title, _, _) in SAMPLED.items()}
    with QuietMeter() as meter:
        result = comparison.compare(
            model, strategy=strategies.values(), max_new_tokens=TOKENS, seed=seed, progress=meter
        )
    _heading(
        console,
        f"\n4. Measured on {len(result.prompts)} prompts. Each strategy must write {TOKENS} tokens "
        "a text,\n   since one that stops early has less room to loop",
    )
    shown = table("", *(plain(key, result).title for key in COLUMNS))
    shown.box = None
    shown.padding = 0, 3
    titles = "corpus (model-written, shorter)", *strategies
    for row, title in zip(result.rows, titles, strict=True):
        row.name = title
        shown.add_row(title, *(figure(row, key) for key in COLUMNS))
    console.print(indented(shown))
    _heading(console, "\n" + conclusion(result.rows[1:]))


def conclusion(rows: Sequence[Row]) -> str:
    looping = max(rows, key=lambda row: row.stuck or 0)
    wild = max(rows, key=_made_up_word_rate)
    best = min(rows, key=lambda row: (row.stuck or 0) + _made_up_word_rate(row))
    return (
        f"{looping.name.capitalize()} loops in {figure(looping, 'stuck')} of its texts, and "
        f"{wild.name} makes up {_made_up_word_rate(wild):.1%} of its words. "
        f"Adding up both faults, none beats {best.name}."
    )


def _made_up_word_rate(row: Row) -> float:
    return 1 - (row.real_words or 0)


def _heading(console: Console, text: str) -> None:
    console.print(safe(text), style="bold")
