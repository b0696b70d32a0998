"""The comparison, reinforcement and calibration in the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from tokenwheel.analysis.calibration import Calibration
from tokenwheel.analysis.comparison import Comparison
from tokenwheel.analysis.reinforcement import Reinforcement
from tokenwheel.analysis.rows import HUMAN, Row
from tokenwheel.progress import counted
from tokenwheel.views import findings
from tokenwheel.views.measures import columns_of, partings, row_title, texts_for
from tokenwheel.views.terminal import bar, marked, marking_key, one_line, safe, table

EXAMPLE_CHARACTERS = 300
DIAGRAM_WIDTH = 30


def indented(text: Text | str) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)


def show_comparison(console: Console, comparison: Comparison, examples: bool = True) -> None:
    if examples:
        _show_examples(console, comparison)
    console.print(one_line(findings.comparison_setting(comparison)), "\n", sep="")
    columns = columns_of(comparison)
    shown = table(
        "strategy" if comparison.prompts else "texts",
        *(c.title.replace(" ", "\n") for c in columns),
    )
    for row in comparison.rows:
        cells = [Text.assemble(c.value(row), "\n", (c.interval(row), "dim")) for c in columns]
        name = one_line(row_title(row)).replace(",", ",\n")
        shown.add_row(name, *cells, style="cyan" if row.name == HUMAN else "")
    console.print(shown, "")
    legend = [
        "Under each figure is its 95% interval.",
        *(f"{c.title}: {c.meaning}." for c in columns),
    ]
    console.print("\n".join(legend), style="dim")
    for caveat in findings.comparison_caveats(comparison):
        console.print(one_line(caveat))
    console.print("\n" + one_line(findings.comparison_finding(comparison)), style="bold")
    if comparison.recommendation:
        console.print(one_line(findings.recommendation_finding(comparison)), style="bold")


def _show_examples(console: Console, comparison: Comparison) -> None:
    if comparison.prompts:
        console.print(
            Text.assemble(
                ("The first prompt: ", "bold"), marked(console, comparison.prompts[0], [])
            )
        )
    console.print(marking_key(console), "")
    for row in comparison.rows:
        console.print(one_line(row_title(row)), style="bold")
        texts = texts_for(row, 0)
        for text, marks in texts[:1]:
            cut = text[:EXAMPLE_CHARACTERS] + "…" * (len(text) > EXAMPLE_CHARACTERS)
            console.print(indented(marked(console, cut, marks)))
        if len(texts) > 1:
            _show_partings(console, row, [text for text, _ in texts])
        if note := findings.loop_note(row):
            console.print(indented(Text(one_line(note), "dim")))
        console.print()


def _show_partings(console: Console, row: Row, texts: Sequence[str]) -> None:
    if len(set(texts)) == 1:
        console.print(indented(f"All {len(texts)} samples are the same."))
        return
    mean = (
        f"; over all prompts, after {row.shared_tokens:.1f} tokens"
        if row.shared_tokens is not None
        else ""
    )
    console.print(indented(f"Where its samples part (┃){mean}:"))
    for number, (before, after) in enumerate(partings(texts), 1):
        line = Text.assemble(f"  {number} ", (safe(before), "dim"), ("┃", "bold red"), safe(after))
        line.plain = line.plain.replace("\n", "↵")
        console.print(indented(line))


def show_reinforcement(console: Console, result: Reinforcement) -> None:
    console.print(
        one_line(
            f"{result.model}: repeating {counted(len(result.sentences), 'sentence')}, "
            f"such as “{result.sentences[0]}”"
        ),
        "",
    )
    shown = table(
        "copy", "mean\nprob.", "", "fresh\ncontrol", "pieces\nfavourite", "whole\nsentence",
        "first piece\nprob.", "first piece\nfavourite", left=(0, 2),
    )  # fmt: skip
    for copy, control in zip(result.copies, result.control, strict=True):
        shown.add_row(
            str(copy.number),
            f"{copy.probability:.2f}",
            bar(copy.probability, 12),
            f"{control.probability:.2f}",
            f"{copy.favourite_rate:.0%}",
            f"{copy.whole_rate:.0%}",
            f"{copy.first_probability:.2f}",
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
    console.print(
        one_line(
            f"{result.model}, {result.task}: the bar is how often it was right, ┃ what it said."
        ),
        "",
    )
    shown = table("0%" + "100%".rjust(DIAGRAM_WIDTH - 1), "the favourite", left=(0, 1))
    for each in result.bins_before:
        cells = list(bar(each.right, DIAGRAM_WIDTH).ljust(DIAGRAM_WIDTH + 1))
        at = round(each.said * DIAGRAM_WIDTH)
        line = Text.assemble(
            ("".join(cells[:at]), "blue"), ("┃", "bold"), ("".join(cells[at + 1 :]), "blue")
        )
        shown.add_row(line, findings.bin_in_words(each))
    console.print(shown, "")
    console.print(findings.calibration_finding(result), style="bold")
    console.print(*findings.calibration_details(result), sep="\n")
