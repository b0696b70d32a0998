"""The console, tables, bars and number formats that the terminal views share."""

import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tokenwheel.views.escaping import on_one_line

PIPE_WIDTH = 110
REPEAT_STYLE = "bold black on yellow"
EIGHTHS = " ▏▎▍▌▋▊▉"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with status 1, but a closed pipe is no failure.


def new_console() -> Console:
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    return _Console(markup=False, emoji=False, highlight=False, width=width)


def table(*headers: str, left: Iterable[int] = (0,)) -> Table:
    """Returns an empty table. Columns are aligned right, except those whose index is in `left`."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        made.add_column(header, justify="left" if index in left else "right", overflow="fold")
    return made


def indented(text: RenderableType) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)


def first_lines(console: Console, text: Text, count: int, indent: int = 0) -> Text:
    """Wraps a text to the console's width, and returns the first `count` lines.

    If lines were dropped, the result ends in "…", plus "⟧" if it contains an opening "⟦".
    """
    lines = text.wrap(console, console.width - indent - len("…⟧"))
    shown = Text("\n").join(lines[:count])
    if len(lines) > count:
        shown.rstrip()
        shown.append("…⟧" if "⟦" in shown.plain else "…")
    return shown


def show_lines(console: Console, text: Text, count: int) -> None:
    console.print(indented(first_lines(console, text, count, indent=2)))


def bar(fraction: float, width: int) -> str:
    whole, eighths = divmod(round(fraction * width * 8), 8)
    return "█" * whole + EIGHTHS[eighths].strip()


def percent(fraction: float) -> str:
    return "<0.01%" if 0 < fraction < 0.00005 else f"{fraction:.2%}"


def whole_percent(fraction: float) -> str:
    """Formats a fraction as a whole percentage, using 0% and 100% only where they are exact."""
    if 0 < fraction <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= fraction < 1 else f"{fraction:.0%}"


def marked(console: Console, text: str, start: int | None) -> Text:
    """Returns a text on one line, with everything from the index `start` onwards highlighted.

    If the console has no colour, that part is put in ⟦brackets⟧ instead.
    """
    loop = "" if start is None else on_one_line(text[start:])
    if loop and (console.no_color or not console.color_system):
        loop = f"⟦{loop}⟧"
    return Text.assemble(on_one_line(text[:start]), (loop, REPEAT_STYLE))
