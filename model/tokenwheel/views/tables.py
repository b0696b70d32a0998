"""Reinforcement and calibration in the terminal."""

from rich.console import Console
from rich.text import Text

from tokenwheel.probes.calibration import Calibration
from tokenwheel.probes.reinforcement import Reinforcement
from tokenwheel.progress import counted
from tokenwheel.views import findings
from tokenwheel.views.escaping import on_one_line, one_line
from tokenwheel.views.terminal import bar, table

DIAGRAM_WIDTH = 30


def show_reinforcement(console: Console, result: Reinforcement) -> None:
    sentences = counted(len(result.sentences), "sentence")
    first = on_one_line(result.sentences[0])
    console.print(one_line(f"{result.model}: repeating {sentences}, such as “{first}”"), "")
    shown = table(
        "copy", "mean\nprob.", "", "fresh\ncontrol", "pieces\nfavourite", "whole\nsentence",
        "first piece\nprob.", "first piece\nfavourite", left=(0, 2),
    )  # fmt: skip
    for copy, control in zip(result.copies, result.control, strict=True):
        shown.add_row(
            str(copy.number),
            f"{copy.probability:.0%}",
            bar(copy.probability, 12),
            f"{control.probability:.0%}",
            f"{copy.favourite_rate:.0%}",
            f"{copy.whole_rate:.0%}",
            f"{copy.first_probability:.0%}",
            f"{copy.first_favourite_rate:.0%}",
        )
    console.print(shown, "")
    console.print(
        "fresh control: the mean probability with a new sentence in each place.\n"
        "favourite: how often the piece that came was the model's first choice.\n"
        "Greedy is trapped once the whole sentence, its first piece too, is the favourite.",
        style="dim",
    )
    console.print(findings.reinforcement_finding(result), style="bold")


def show_calibration(console: Console, result: Calibration) -> None:
    title = f"{result.model}, {result.task}: the bar is how often it was right, ┃ what it said."
    console.print(one_line(title), "")
    shown = table("0%" + "100%".rjust(DIAGRAM_WIDTH - 1), "the favourite", left=(0, 1))
    for each in result.bins_before:
        right = bar(each.right, DIAGRAM_WIDTH).ljust(DIAGRAM_WIDTH + 1)
        said = round(each.said * DIAGRAM_WIDTH)
        line = Text.assemble((right[:said], "blue"), ("┃", "bold"), (right[said + 1 :], "blue"))
        shown.add_row(line, findings.bin_in_words(each))
    console.print(shown, "")
    console.print(findings.calibration_finding(result), style="bold")
    console.print(*findings.calibration_details(result), sep="\n")
