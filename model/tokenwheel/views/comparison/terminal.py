"""Prints a comparison in the terminal."""

from rich.console import Console, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN
from tokenwheel.measures.table import Measure
from tokenwheel.views.comparison import caveats, columns, examples, findings
from tokenwheel.views.comparison.columns import Table, figure, interval
from tokenwheel.views.escaping import on_one_line, one_line
from tokenwheel.views.terminal import first_lines, indented, marked, table

SCREEN_LINES = 42  # this leaves room for a few notices on a screen of 45 lines
PROMPT_LINES = 2
EXAMPLE_LINES = 2
TYPED_PROMPT_LINES = 4  # with a single prompt, the examples are the main result
FEWEST_EXAMPLES = 3
LABEL_WIDTH = 36


def show_comparison(console: Console, comparison: Comparison, all_measures: bool = False) -> None:
    comparison = comparison.with_rewinding()
    results = _all_measures(comparison) if all_measures else _summary(comparison)
    results += map(one_line, caveats.caveats(comparison))
    for headline in findings.headlines(comparison):
        results += ["", Text(one_line(headline), "bold")]
    room = SCREEN_LINES
    if not all_measures:
        room -= sum(len(console.render_lines(each)) or 1 for each in results)
    _show_examples(console, comparison, room)
    for each in results:
        console.print(each)
    if comparison.recommendation and comparison.recommendation.engines:
        console.print(
            "", one_line(f"{comparison.recommendation.flags} in other programs:"), sep="\n"
        )
        for engine, text in comparison.recommendation.engines.items():
            console.print(one_line(f"  {engine}:"))
            for line in text.splitlines():
                console.print(one_line(f"    {line}"), soft_wrap=True)


def _show_examples(console: Console, comparison: Comparison, room: int) -> None:
    found = examples.examples_of(comparison)
    if not found.texts:
        return
    heading = Text.assemble((f"{one_line(found.heading)}: ", "bold"), on_one_line(found.prompt))
    heading = first_lines(console, heading, PROMPT_LINES)
    console.print(heading)
    room -= len(heading.split()) + 1
    most = TYPED_PROMPT_LINES if len(comparison.prompts) == 1 else EXAMPLE_LINES
    # Labels that name a model are long, and leave too little of a single line.
    least = EXAMPLE_LINES if len(comparison.models) > 1 else 1
    lines = min(max(least, room // len(found.texts)), most)
    texts = found.texts[: max(room // lines, FEWEST_EXAMPLES)]
    grid = RichTable.grid(padding=(0, 2))
    label_width = min(LABEL_WIDTH, max(len(label) for label, _ in texts))
    grid.add_column(style="cyan", width=label_width, overflow="fold")
    text_width = console.width - label_width - 2
    for label, text in texts:
        excerpt = marked(console, *text.excerpt(lines * text_width))
        grid.add_row(one_line(label), first_lines(console, excerpt, lines, label_width + 2))
    console.print(grid, "")


def _summary(comparison: Comparison) -> list[RenderableType]:
    summary = columns.summary_of(comparison)
    titles = [column.title for column in summary.columns]
    shown = _new_table(comparison, titles)
    for row in summary.rows:
        cells = [figure(row, column.key) for column in summary.columns]
        names = map(one_line, columns.names(row, comparison))
        shown.add_row(*names, *cells, style="cyan" if row.name == HUMAN else "")
    return [one_line(caveats.setup_line(comparison)), shown, *_meanings(summary.columns)]


def _all_measures(comparison: Comparison) -> list[RenderableType]:
    shown = _divergences(comparison)
    for row in comparison.rows:
        if note := caveats.loop_note(row):
            shown.append(Text(one_line(f"{columns.label(row, comparison)}. {note}"), "dim"))
    shown += ["", one_line(caveats.setup_line(comparison)), ""]
    tables = columns.tables_of(comparison)
    for each in tables:
        if len(tables) > 1:
            shown.append(Text(one_line(each.caption), "bold"))
        shown += [_table_with_intervals(comparison, each), ""]
    shown.append(Text("Under each figure is its 95% interval.", "dim"))
    return [*shown, *_meanings(columns.columns_of(comparison)), *caveats.on_full_tables(comparison)]


def _meanings(measures: list[Measure]) -> list[RenderableType]:
    return [Text(f"{column.title}: {column.meaning}.", "dim") for column in measures]


def _table_with_intervals(comparison: Comparison, each: Table) -> RenderableType:
    shown = _new_table(comparison, [column.title.replace(" ", "\n") for column in each.columns])
    for row in each.rows:
        keys = [column.key for column in each.columns]
        cells = [Text.assemble(figure(row, key), "\n", (interval(row, key), "dim")) for key in keys]
        names = (one_line(name).replace(", ", ",\n") for name in columns.names(row, comparison))
        shown.add_row(*names, *cells, style="cyan" if row.name == HUMAN else "")
    return shown


def _new_table(comparison: Comparison, titles: list[str]) -> RichTable:
    names = columns.name_titles(comparison)
    return table(*names, *titles, left=range(len(names)))


def _divergences(comparison: Comparison) -> list[RenderableType]:
    """Returns lines that show where each strategy's samples of the first prompt begin to differ."""
    shown: list[RenderableType] = []
    for row in comparison.rows:
        texts = [each.text for each in examples.texts_by_prompt(row).get(0, [])]
        if len(texts) < 2:
            continue
        name = one_line(columns.label(row, comparison))
        if len(set(texts)) == 1:
            shown.append(f"{name}. All {len(texts)} samples of the first prompt give one answer.")
            continue
        shared = row.shared_tokens
        mean = "" if shared is None else f" On average, samples share {shared:.1f} tokens."
        shown.append(f"{name}.{mean} Where those of the first prompt part (┃):")
        for number, (before, after) in enumerate(examples.divergences(texts), 1):
            parts = (on_one_line(before), "dim"), ("┃", "bold red"), on_one_line(after)
            shown.append(indented(Text.assemble(f"{number} ", *parts)))
    return shown
