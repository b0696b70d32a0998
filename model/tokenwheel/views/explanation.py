"""Puts the result of `explain` into words and tables, for both the terminal and the report.

A lap is one repetition of the loop's phrase.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from tokenwheel.probes.explanation import (
    EVERY_SIZE_UP_TO,
    TEMPERATURE,
    Closing,
    Explanation,
    Lap,
    Remedy,
    Repeat,
)
from tokenwheel.probes.reinforcement import CLEAR_RISE
from tokenwheel.progress import counted
from tokenwheel.views.comparison.columns import in_a_list
from tokenwheel.views.comparison.examples import around_loop
from tokenwheel.views.escaping import on_one_line, one_line, quoted, safe, shortened
from tokenwheel.views.terminal import indented, marked, show_lines, table

FIRST_LAPS = 5  # The table shows this many laps, and then the last one.
EXCERPT_CHARACTERS = 220
# The detector's start may skip a space or a full stop, so offsets this close count as the same.
SAME_PLACE = 4
SMALL_GAIN = f"less than {100 * CLEAR_RISE:.0f} points"


class Section(NamedTuple):
    """One section of an explanation. The fields are shown in order, and empty ones are skipped."""

    title: str
    words: str
    rows: Sequence[list[str]] = ()  # a table, with its header first
    outcome: str = ""  # a sentence after the table
    command: str = ""
    text: str = ""  # an example that the model wrote


def heading(result: Explanation) -> str:
    source = f"wrote this with {result.settings}" if result.settings else "was given this text"
    prompt = f"after {quoted(shortened(result.prompt))}" if result.prompt else "with no prompt"
    return f"{result.model} {source}, {prompt}:"


def sections(result: Explanation) -> list[Section]:
    if not (result.loop and result.closing):
        return [Section("No loop was found", "So nothing was measured.")]
    return [
        _closing(result.closing, result.laps[0], result.loop),
        _chances(result.laps),
        Section("3. Rut or copying", _cause(result, result.loop.exact)),
        _heads(result),
        _remedy(result.remedy),
    ]


def _percent(probability: float) -> str:
    """Formats a probability as a percentage with two significant digits, never as 0% or 100%."""
    if probability < 0.000001:
        return "<0.0001%"
    return ">99%" if probability > 0.99 else f"{100 * probability:.2g}%"


def _closing(closing: Closing, first: Lap, loop: Repeat) -> Section:
    """Returns the section about the token at which the text began to repeat itself."""
    size = counted(first.pieces, "piece")
    lap = f"A lap is one round of the loop. Lap 1 is {quoted(shortened(first.text))} ({size})."
    if not loop.exact:
        lap = f"No long exact repeat was found, so the loop is cut into even laps of {size}."
    others = [f"{quoted(other.piece)} ({_percent(other.share)})" for other in closing.others]
    words = (
        f"{lap} The words of lap 2 begin at piece {closing.number}, {quoted(closing.piece)}, which "
        f"had {_percent(closing.share)} of the wheel at temperature 1. The likeliest others were "
        f"{in_a_list(others)}."
    )
    if abs(loop.start - loop.repeats_from) > SAME_PLACE:
        words += (
            f" Lap 2 begins at character {loop.start:,}. The `loops` command also counts near "
            f"repeats, so it marks this text from character {loop.repeats_from:,}."
        )
    return Section("1. Where the loop closed", words)


def _chances(laps: list[Lap]) -> Section:
    shown = {n: lap for n, lap in enumerate(laps, 1) if n <= FIRST_LAPS or n == len(laps)}
    greedy = ["100%" if lap.favourites == lap.pieces else "0%" for lap in shown.values()]
    rows = [
        ["lap", *(str(n) if n <= FIRST_LAPS + 1 else f"… {n}" for n in shown)],
        [f"temperature {TEMPERATURE}", *(_percent(lap.chance) for lap in shown.values())],
        ["greedy", *greedy],
    ]
    return Section(
        "2. The chance of each lap",
        "This is the chance of writing all of a lap, given the text before it. Greedy writes it if "
        "every piece is the favourite. No penalty or bias is counted.",
        rows,
    )


def _cause(result: Explanation, exact: bool) -> str:
    """Returns sentences that explain why the model keeps looping.

    Either the last few tokens are enough to sustain the loop, or the model copies an earlier
    repetition. The cause may also be mixed or unclear.
    """
    last = result.laps[-1]
    lap = f"lap {len(result.laps)}"
    if not exact:
        return "The cause is unclear, because the test needs laps that repeat exactly."
    if result.context_needed is None:
        return (
            f"The cause is unclear. Greedy would not write {lap}, because that has "
            f"{counted(last.pieces - last.favourites, 'piece')} that the model did not rank first."
        )
    about = "about " if result.context_needed > EVERY_SIZE_UP_TO else ""
    needs = (
        f"To write {lap}, which has {counted(last.pieces, 'piece')}, greedy needs to see "
        f"{about}the last {counted(result.context_needed, 'piece')} at each step."
    )
    if result.cause == "rut":
        return (
            f"It is a rut, where the last few words are enough to bring the same ones again. "
            f"{needs} That is no more than one lap, so it need not copy an earlier one."
        )
    if result.cause == "copying":
        return f"It is copying itself. {needs} That is more than one lap. {_gain(result)}"
    return (
        f"The cause is mixed. {needs} That is more than one lap, so the earlier text changes a "
        f"favourite. Yet it adds {SMALL_GAIN} to the lap's mean share."
    )


def _gain(result: Explanation) -> str:
    return (
        f"At temperature 1, the last lap's pieces have a mean share of "
        f"{_percent(result.laps[-1].share)}. If the model sees only one lap, they have "
        f"{_percent(result.share_alone or 0)}."
    )


def _heads(result: Explanation) -> Section:
    title = "4. The attention heads"
    if not result.earlier_laps_help:
        verdict = f"The earlier laps add {SMALL_GAIN}, so no head was tested."
        return Section(title, f"{_gain(result)} {verdict}")
    if not result.heads_tried:
        return Section(title, "This model has no heads that can be switched off.")
    tried = f"{result.heads_tried} of the heads were switched off in turn."
    if not result.heads:
        return Section(title, f"{tried} None of them clearly helps the repeats more than lap 1.")
    intact, without, *_ = result.trials
    rows = [["heads off", "mean share, lap 1", f"lap {len(intact.shares)}", "a new text is"]]
    for trial, note in zip(result.trials, ["none", "", " (at random)"], strict=False):
        shares = _percent(trial.shares[0]), _percent(trial.shares[-1])
        verdict = "stuck" if trial.stuck else "not stuck"
        rows.append([",".join(trial.heads) + note, *shares, verdict])
    words = (
        f"{tried} The second row is without the {counted(len(without.heads), 'head')} that "
        f"mattered most. It is a sign of copying if lap {len(intact.shares)} falls more than lap 1."
    )
    if not intact.stuck:
        return Section(title, words, rows, "Even with these heads on, it did not loop again.")
    verdict = "is still stuck" if without.stuck else "is not stuck"
    outcome = f"With --without-heads {','.join(without.heads)} added, the text {verdict}:"
    return Section(title, words, rows, outcome, text=without.text.strip() or "(empty)")


def _remedy(remedy: Remedy | None) -> Section:
    title = "5. What to try"
    if remedy is None:
        tried = "Each sampling setting that was tried gave a stuck or empty text."
        return Section(title, f"{tried} Try another prompt, or another model.")
    words = "This command was run once, and its text is not stuck:"
    return Section(title, words, command=remedy.command, text=remedy.text.strip())


def show_explanation(console: Console, result: Explanation) -> None:
    console.print(one_line(heading(result)))
    start = result.loop.start if result.loop else None
    excerpt = marked(console, *around_loop(result.text or "(empty)", start, EXCERPT_CHARACTERS))
    show_lines(console, excerpt, 3)
    for section in sections(result):
        console.print("", Text.assemble((f"{section.title}. ", "bold"), section.words), sep="\n")
        if section.rows:
            shown = table(*section.rows[0])
            shown.box = None
            shown.padding = 0, 0, 0, 2
            for row in section.rows[1:]:
                shown.add_row(*row)
            console.print(indented(shown))
        if section.outcome:
            console.print(section.outcome)
        if section.command:  # Rich would break the line, and turn its tabs into spaces.
            print(f"  {safe(section.command)}", file=console.file)
        if section.text:
            show_lines(console, Text(on_one_line(section.text), "italic"), 2)
