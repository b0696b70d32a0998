"""The demo in the terminal. All of it fits one screen of 45 lines."""

import re
from collections.abc import Mapping, Sequence

from rich.text import Text

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.measures.loops import find_loop
from tokenwheel.probes.segments import WheelView
from tokenwheel.views.comparison.columns import figure
from tokenwheel.views.meter import Meter
from tokenwheel.views.terminal import bar, indented, marked, new_console, quoted, safe, table

MAX_WIDTH = 100
BAR_WIDTH = 22
SHOWN_PIECES = 3
LAST_WORDS = 4
COLUMNS = {"rep_4": "repeated phrases", "stuck": "loops", "real_words": "real words"}


class QuietMeter(Meter):
    """Shows the bar, and nothing that would stay on the screen."""

    def notice(self, text: str) -> None:
        pass

    def sample(self, text: str) -> None:
        pass


class DemoView:
    def __init__(self) -> None:
        self.console = new_console()
        self.console.width = min(self.console.width, MAX_WIDTH)

    def heading(self, text: str) -> None:
        self.console.print(safe(text), style="bold")

    def note(self, text: str) -> None:
        self.console.print(indented(text))

    def strategy(self, title: str, meaning: str) -> None:
        self.console.print(Text.assemble((title, "bold"), f" {meaning}:"))

    def closing(self, text: str) -> None:
        last_words = re.findall(r"\s*\S+\s*", text)[-LAST_WORDS:]
        ending = "".join(last_words).replace("\n", "↵")
        self.heading(f"\n3. The wheel where greedy's loop closes, after {quoted('…' + ending)}")

    def sample(self, label: str, text: str) -> None:
        self._cut_to(1, Text.assemble((label, "cyan"), " ", marked(self.console, text.strip(), [])))

    def continuation(self, prompt: str, text: str, lines: int) -> None:
        """Shows a text, with any loop marked."""
        loop = find_loop(text)
        marks = [(loop.start, len(text))] if loop else []
        self._cut_to(lines, Text.assemble((prompt, "cyan"), marked(self.console, text, marks)))

    def _cut_to(self, count: int, text: Text) -> None:
        lines = text.wrap(self.console, self.console.width - len("  …⟧"))
        shown = Text("\n").join(lines[:count])
        if len(lines) > count:
            shown.rstrip()
            shown.append("…⟧" if "⟦" in shown.plain else "…")
        self.console.print(indented(shown))

    def wheel(self, view: WheelView) -> None:
        segments = view.segments[:SHOWN_PIECES]
        shares = {quoted(segment.piece): segment.plain_share for segment in segments}
        shares["all the others"] = 1 - sum(shares.values())
        for rank, (name, share) in enumerate(shares.items()):
            remark = "" if rank else " ← greedy takes this, every time"
            self.note(f"{name:<15} {share:4.0%} {bar(share, BAR_WIDTH)}{remark}")

    def measures(self, result: Comparison, titles: Mapping[str, str]) -> None:
        shown = table("", *COLUMNS.values())
        shown.box = None
        shown.padding = 0, 3
        for row in result.rows:
            title = "corpus (model-written)" if row.name == HUMAN else titles[row.name]
            shown.add_row(title, *(figure(row, key) for key in COLUMNS))
        self.console.print(indented(shown))


def conclusion(rows: Sequence[Row], titles: Mapping[str, str]) -> str:
    """Names the row that loops most, the one that spells worst, and the best balance."""
    looping = max(rows, key=lambda row: row.stuck or 0)
    wild = max(rows, key=_made_up)
    best = min(rows, key=lambda row: (row.stuck or 0) + _made_up(row))
    return (
        f"{titles[looping.name].capitalize()} loops in {looping.stuck or 0:.0%} of its texts and "
        f"{titles[wild.name]} makes up {_made_up(wild):.0%} of its words; "
        f"the best balance is {titles[best.name]}."
    )


def _made_up(row: Row) -> float:
    return 1 - (row.real_words or 0)
