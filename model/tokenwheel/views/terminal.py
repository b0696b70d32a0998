"""What every terminal view shares. Other people's text goes through `safe` on its way out."""

import re
import sys
from collections.abc import Iterable

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

# Control characters but tab and line end, and those that reorder or break what follows.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
PIPE_WIDTH = 110
REPEAT_STYLE = "bold black on yellow"
EIGHTHS = " ▏▎▍▌▋▊▉"


def safe(text: str) -> str:
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return safe(text).replace("\n", "\\n").replace("\t", "\\t")


def quoted(piece: str) -> str:
    """Quotes show a piece's spaces."""
    return f"'{one_line(piece)}'" if '"' in piece else f'"{one_line(piece)}"'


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


def bar(share: float, width: int) -> str:
    whole, eighths = divmod(round(share * width * 8), 8)
    return "█" * whole + EIGHTHS[eighths].strip()


def percent(share: float) -> str:
    return "<0.01%" if 0 < share < 0.00005 else f"{share:.2%}"


def on_one_line(text: str) -> str:
    """For prose, where an arrow reads better than an escape."""
    return safe(text).replace("\n", "↵")


def marked(console: Console, text: str, start: int | None) -> Text:
    """On one line, in colour from `start` on; where there is no colour, in ⟦brackets⟧."""
    loop = "" if start is None else on_one_line(text[start:])
    if loop and (console.no_color or not console.color_system):
        loop = f"⟦{loop}⟧"
    return Text.assemble(on_one_line(text[:start]), (loop, REPEAT_STYLE))
