"""What every terminal view shares."""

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
        raise BrokenPipeError  # rich would exit with an error; a reader that leaves is none


def new_console() -> Console:
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    return _Console(markup=False, emoji=False, highlight=False, width=width)


def table(*headers: str, left: Iterable[int] = (0,)) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        made.add_column(header, justify="left" if index in left else "right", overflow="fold")
    return made


def indented(text: RenderableType) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)


def first_lines(console: Console, text: Text, count: int, indent: int = 0) -> Text:
    """Returns a text's first lines, and closes a bracket that they open."""
    lines = text.wrap(console, console.width - indent - len("…⟧"))
    shown = Text("\n").join(lines[:count])
    if len(lines) > count:
        shown.rstrip()
        shown.append("…⟧" if "⟦" in shown.plain else "…")
    return shown


def bar(share: float, width: int) -> str:
    whole, eighths = divmod(round(share * width * 8), 8)
    return "█" * whole + EIGHTHS[eighths].strip()


def percent(share: float) -> str:
    return "<0.01%" if 0 < share < 0.00005 else f"{share:.2%}"


def whole_percent(share: float) -> str:
    """Never rounds a few to none, or most to all."""
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def marked(console: Console, text: str, start: int | None) -> Text:
    """On one line, in colour from `start` on; where there is no colour, in ⟦brackets⟧."""
    loop = "" if start is None else on_one_line(text[start:])
    if loop and (console.no_color or not console.color_system):
        loop = f"⟦{loop}⟧"
    return Text.assemble(on_one_line(text[:start]), (loop, REPEAT_STYLE))
