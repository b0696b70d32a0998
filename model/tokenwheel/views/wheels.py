"""Prints next-token distributions as tables, for `wheel` and for `generate --trace`."""

import math
from collections.abc import Sequence

from rich.console import Console

from tokenwheel.probes.segments import BeamView, Segment, WheelView
from tokenwheel.probes.typed_wheel import TypedWheel
from tokenwheel.progress import counted
from tokenwheel.views.escaping import one_line, quoted
from tokenwheel.views.terminal import bar, percent, table

BAR_WIDTH = 16


def show_typed(console: Console, typed: TypedWheel) -> None:
    """Prints the table of the `wheel` command, with a column for each step of the softmax."""
    temperature = typed.settings.temperature
    exponent = f"(x − {typed.subtracted:.4g})" if typed.subtracted else "x"
    reshaped = bool(typed.settings.specified().keys() - {"temperature", "order"})
    columns = {"piece": [one_line(s.piece) for s in typed.segments]}
    columns["score"] = [f"{s.score:.15g}" for s in typed.segments]
    if typed.total is not None:
        columns[f"x = score ÷ {temperature:g}"] = [f"{s.scaled:.5g}" for s in typed.segments]
        columns[f"e^{exponent}"] = [f"{s.weight:.5g}" for s in typed.segments]
        if reshaped:
            columns[f"÷ {typed.total:.5g}"] = [percent(s.uncut_share or 0) for s in typed.segments]
    columns["share"] = ["cut" if s.cut_by else percent(s.share) for s in typed.segments]
    if typed.spins:
        columns["spins"] = [f"{s.count:,}" for s in typed.segments]
    columns[""] = [_bar_or_cause(s) for s in typed.segments]
    shown = table(*columns, left=(0, len(columns) - 1))
    for cells in zip(*columns.values(), strict=True):
        shown.add_row(*cells)
    console.print(shown)
    if typed.settings.greedy:
        console.print("Greedy gives the whole wheel to the highest score.")
    elif typed.total is not None:
        rescaled = " What is not cut is rescaled to 100%." if reshaped else ""
        console.print(f"Each share is e^{exponent} ÷ their sum, {typed.total:.5g}.{rescaled}")
    tail = typed.segments[-1]
    if 0 < tail.kept < tail.pieces:
        console.print(f"The cuts leave {tail.kept:,} of the tail's {tail.pieces:,} pieces.")
    if typed.spins:
        console.print(f"{counted(typed.spins, 'spin')}, with --seed {typed.seed}.")


def _bar_or_cause(segment: Segment) -> str:
    moves = ", ".join(f"{change:+.2f} by {name}" for name, change in segment.moved_by.items())
    if segment.cut_by:
        return one_line(f"by {segment.cut_by}, after {moves}" if moves else f"by {segment.cut_by}")
    return f"{bar(segment.share, BAR_WIDTH)} {moves}".rstrip()


def show_step(console: Console, title: str, before: str, view: WheelView, chosen: int) -> None:
    """Prints the likeliest tokens at one step of generation.

    Each token's probability is shown both before and after the sampling settings are applied.
    """
    console.print(f"{title}, after {quoted(before)}", style="bold")
    shown = table("", "piece", "score", "plain", "after settings", "", left=(0, 1, 5))
    for segment in view.segments:
        style = "dim" if segment.cut_by else ""
        shown.add_row(
            "→" if segment.id == chosen else " ",
            quoted(segment.piece),
            f"{segment.score:.2f}",
            percent(segment.plain_share),
            "cut" if segment.cut_by else percent(segment.share),
            _bar_or_cause(segment),
            style="bold green" if segment.id == chosen else style,
        )
    if view.tail.count:
        shares = percent(view.tail.plain_share), percent(view.tail.share)
        shown.add_row("", f"{view.tail.count:,} more", "", *shares, bar(view.tail.share, BAR_WIDTH))
    for name, group in view.cut_by.items():
        cells = f"{group.count:,} more cut", "", percent(group.plain_share), "cut"
        shown.add_row("", *cells, one_line(f"by {name}"), style="dim")
    console.print(shown, "")


def show_beams(console: Console, title: str, beams: Sequence[BeamView]) -> None:
    console.print(f"{title}: the likeliest texts so far (→ leads to the sample)", style="bold")
    shown = table("", "beam", "log probability", "against the best", "", left=(0, 1, 4))
    for beam in beams:
        odds = math.exp(beam.log_probability - beams[0].log_probability)
        shown.add_row(
            "→" if beam.wins else " ",
            quoted(beam.text) + (" ends" if beam.ended else ""),
            f"{beam.log_probability:.2f}",
            percent(odds),
            bar(odds, BAR_WIDTH),
            style="bold green" if beam.wins else "",
        )
    console.print(shown, "")
