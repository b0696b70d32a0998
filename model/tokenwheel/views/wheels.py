"""Wheels in the terminal: typed scores, and the trace of a generation."""

from rich.console import Console

from tokenwheel.analysis.segments import TypedWheel, WheelView
from tokenwheel.progress import counted
from tokenwheel.views.terminal import bar, one_line, percent, quoted, table

BAR_WIDTH = 16


def show_typed(console: Console, typed: TypedWheel) -> None:
    temperature = typed.settings.temperature
    exponent = f"(x − {typed.subtracted:.4g})" if typed.subtracted else "x"
    columns = {"piece": [one_line(s.piece) for s in typed.segments]}
    columns["score"] = [f"{s.score:g}" for s in typed.segments]
    if typed.total is not None:
        columns[f"x = score ÷ {temperature:g}"] = [f"{s.scaled:.5g}" for s in typed.segments]
        columns[f"e^{exponent}"] = [f"{s.weight:.5g}" for s in typed.segments]
        if typed.settings.named().keys() - {"temperature"}:
            uncut = [percent((s.weight or 0) / typed.total) for s in typed.segments]
            columns[f"÷ {typed.total:.5g}"] = uncut
    underflows = [s.weight == 0 for s in typed.segments]
    columns["share"] = [
        percent(s.share) if s.share or tiny else "cut"
        for s, tiny in zip(typed.segments, underflows, strict=True)
    ]
    if typed.spins:
        columns["spins"] = [f"{s.count:,}" for s in typed.segments]
    columns[""] = [bar(s.share, BAR_WIDTH) for s in typed.segments]
    shown = table(*columns, left=(0, len(columns) - 1))
    for cells in zip(*columns.values(), strict=True):
        shown.add_row(*cells)
    console.print(shown)
    if typed.settings.greedy:
        console.print("Greedy gives the whole wheel to the highest score.")
    elif typed.total is not None:
        rescaled = " What is not cut is rescaled to 100%." * (
            len(typed.settings.named().keys() - {"temperature"}) > 0
        )
        console.print(f"Each share is e^{exponent} ÷ their sum, {typed.total:.5g}.{rescaled}")
    if typed.spins:
        console.print(f"{counted(typed.spins, 'spin')}, with --seed {typed.seed}.")


def show_step(console: Console, title: str, before: str, view: WheelView, chosen: int) -> None:
    console.print(f"{title}, after {quoted(before)}", style="bold")
    shown = table("", "piece", "score", "plain", "after settings", "", left=(0, 1, 5))
    for s in view.segments:
        shown.add_row(
            "→" if s.id == chosen else " ",
            quoted(s.piece),
            f"{s.score:.2f}",
            percent(s.plain_share),
            percent(s.share) if s.share else "cut",
            bar(s.share, BAR_WIDTH),
            style="bold green" if s.id == chosen else "" if s.share else "dim",
        )
    if tail := view.tail if view.tail.count else None:
        shares = percent(tail.plain_share), percent(tail.share), bar(tail.share, BAR_WIDTH)
        shown.add_row("", f"{tail.count:,} more", "", *shares)
    if view.cut.count:
        shown.add_row(
            "",
            f"{view.cut.count:,} more cut",
            "",
            percent(view.cut.plain_share),
            "cut",
            style="dim",
        )
    console.print(shown, "")
