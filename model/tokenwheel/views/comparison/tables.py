"""The comparison in the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.views.comparison import columns, cure, findings
from tokenwheel.views.comparison.columns import ShownText, Table, figure, interval
from tokenwheel.views.escaping import on_one_line, one_line
from tokenwheel.views.terminal import indented, marked, table

EXAMPLE_CHARACTERS = 300
BEFORE_LOOP = 120  # characters that are shown before a loop that starts late


def show_comparison(console: Console, comparison: Comparison) -> None:
    if comparison.cure:
        _show_cured_example(console, comparison)
    else:
        _show_examples(console, comparison)
    console.print(one_line(findings.setting(comparison)), "\n", sep="")
    tables = columns.tables_of(comparison)
    for each in tables:
        if len(tables) > 1:
            console.print(one_line(each.caption), style="bold")
        _show_table(console, comparison, each)
    console.print("Under each figure is its 95% interval.", style="dim")
    for column in columns.columns_of(comparison):
        console.print(f"{column.title}: {column.meaning}.", style="dim")
    for caveat in findings.caveats(comparison):
        console.print(one_line(caveat))
    console.print()
    for headline in findings.headlines(comparison):
        console.print(one_line(headline), style="bold")
    if comparison.recommendation and comparison.recommendation.engines:
        console.print("\nThe same wheel elsewhere:")
        for engine, text in comparison.recommendation.engines.items():
            console.print(one_line(f"  {engine}:"))
            for line in text.splitlines():
                console.print(one_line(f"    {line}"), soft_wrap=True)


def _show_table(console: Console, comparison: Comparison, each: Table) -> None:
    titles = (column.title.replace(" ", "\n") for column in each.columns)
    shown = table("strategy" if comparison.prompts else "texts", *titles)
    for row in each.rows:
        keys = [column.key for column in each.columns]
        cells = [Text.assemble(figure(row, key), "\n", (interval(row, key), "dim")) for key in keys]
        name = ",\n".join(map(one_line, columns.title_parts(row, comparison)))
        name = name.replace(" (recommended)", "\n(recommended)")
        shown.add_row(name, *cells, style="cyan" if row.name == HUMAN else "")
    console.print(shown, "")


def _show_examples(console: Console, comparison: Comparison) -> None:
    if comparison.prompts:
        prompt = on_one_line(comparison.prompts[0])
        console.print(Text.assemble(("The first prompt: ", "bold"), prompt))
    key = marked(console, "marked", 0)
    console.print(Text.assemble("A text that is stuck is ", key, " from where it repeats."), "")
    for row in comparison.rows:
        console.print(one_line(columns.row_title(row, comparison)), style="bold")
        by_prompt = columns.texts_by_prompt(row)
        texts = by_prompt.get(0) or by_prompt.get(-1, [])[:1]
        if texts:
            _show_text(console, texts[0])
        if len(texts) > 1:
            _show_partings(console, row, [each.text for each in texts])
        if note := findings.loop_note(row):
            console.print(indented(Text(one_line(note), "dim")))
        console.print()


def _show_cured_example(console: Console, comparison: Comparison) -> None:
    if example := cure.example(comparison):
        prompt, texts = example
        console.print(Text.assemble(("A prompt that looped: ", "bold"), on_one_line(prompt)))
        for when, (row, text) in zip(("Before", "After"), texts, strict=False):
            console.print(one_line(f"{when}, with {row.name}"), style="bold")
            _show_text(console, text)
        if note := findings.loop_note(comparison.rows[0]):
            console.print(one_line(note), style="dim")
        console.print()


def _show_text(console: Console, shown: ShownText) -> None:
    if shown.thinking:
        thinking = _excerpt(console, shown.thinking, shown.loop_start("thinking"))
        console.print(indented(Text.assemble(("(thinking) ", "dim"), thinking)))
    if shown.text:
        console.print(indented(_excerpt(console, shown.text, shown.loop_start("answer"))))
    else:
        console.print(indented(Text("(no answer)" if shown.thinking else "(empty)", "dim")))


def _excerpt(console: Console, text: str, loop_start: int | None) -> Text:
    """The text's start, or if a loop begins beyond that, the place where it does."""
    first = 0
    if loop_start and loop_start > EXAMPLE_CHARACTERS - BEFORE_LOOP:
        first = loop_start - BEFORE_LOOP
    last = first + EXAMPLE_CHARACTERS
    part = marked(console, text[first:last], loop_start and loop_start - first)
    return Text.assemble("…" if first else "", part, "…" if last < len(text) else "")


def _show_partings(console: Console, row: Row, texts: Sequence[str]) -> None:
    if len(set(texts)) == 1:
        console.print(indented(f"All {len(texts)} samples are the same."))
        return
    shared = row.shared_tokens
    mean = "" if shared is None else f"; over all prompts, after {shared:.1f} tokens"
    console.print(indented(f"Where its samples part (┃){mean}:"))
    for number, (before, after) in enumerate(columns.partings(texts), 1):
        parts = (on_one_line(before), "dim"), ("┃", "bold red"), on_one_line(after)
        console.print(indented(Text.assemble(f"  {number} ", *parts)))
