"""Prints the results of `reinforce` and `calibrate` in the terminal."""

from rich.console import Console
from rich.text import Text

from tokenwheel.probes.calibration import Calibration
from tokenwheel.probes.reinforcement import Reinforcement
from tokenwheel.progress import counted
from tokenwheel.views import findings
from tokenwheel.views.escaping import on_one_line, one_line
from tokenwheel.views.terminal import bar, table, whole_percent

DIAGRAM_WIDTH = 30


def show_reinforcement(console: Console, result: Reinforcement) -> None:
    sentences = counted(len(result.sentences), "sentence")
    first = on_one_line(result.sentences[0])
    console.print(one_line(f"{result.model}: repeating {sentences}, such as “{first}”"), "")
    control = "fresh control", "the mean probability with a fresh sentence in each place"
    mean, *others = findings.COPY_COLUMNS.values()
    columns = mean, control, *others
    titles = (title.replace(" ", "\n") for title, _ in columns)
    shown = table("copy", "", *titles, left=(0, 1))
    for copy, fresh in zip(result.copies, result.control, strict=True):
        figures = [getattr(copy, key) for key in findings.COPY_COLUMNS]
        figures.insert(1, fresh.probability)
        shown.add_row(str(copy.number), bar(copy.probability, 8), *map(whole_percent, figures))
    console.print(shown, "")
    for title, meaning in columns:
        console.print(f"{title}: {meaning}.", style="dim")
    console.print(findings.reinforcement_finding(result), style="bold")


def show_calibration(console: Console, result: Calibration) -> None:
    title = (
        f"{result.model}, {result.task}: a bar shows how often it was right, and ┃ how sure it was."
    )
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
