"""An explanation in words and tables, which the terminal and the report both show."""

from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from tokenwheel.probes.explanation import TEMPERATURE, Closing, Explanation, Lap, Remedy
from tokenwheel.progress import counted
from tokenwheel.views.comparison.columns import in_a_list
from tokenwheel.views.comparison.examples import around_loop
from tokenwheel.views.escaping import on_one_line, one_line, quoted, safe
from tokenwheel.views.terminal import first_lines, indented, marked, table

FIRST_LAPS = 5  # The table has these, and the last lap.
EXCERPT_CHARACTERS = 220
PHRASE_CHARACTERS = 60


class Section(NamedTuple):
    title: str
    words: str
    rows: list[list[str]] = []
    outcome: str = ""  # It introduces the command and the text.
    command: str = ""
    text: str = ""  # that the model wrote


def heading(result: Explanation) -> str:
    source = f"wrote this with {result.settings}" if result.settings else "was given this text"
    prompt = f"after {_short(result.prompt)}" if result.prompt else "with no prompt"
    return f"{result.model} {source}, {prompt}:"


def sections(result: Explanation) -> list[Section]:
    if not (result.loop and result.closing):
        return [Section("No loop", "The text is not stuck in a loop, so nothing was measured.")]
    return [
        _closing(result.closing, result.laps[0], result.loop.exact),
        _chances(result.laps),
        Section("3. Rut or copying", _cause(result, result.loop.exact)),
        _heads(result),
        _remedy(result.remedy),
    ]


def _short(text: str) -> str:
    return quoted(around_loop(text, None, PHRASE_CHARACTERS)[0])


def _percent(share: float) -> str:
    """It never rounds to none or all, since greedy's chances are just those."""
    if share < 0.001:
        return "<0.1%"
    if share > 0.999:
        return ">99.9%"
    return f"{share:.0%}" if 0.1 <= share <= 0.99 else f"{share:.1%}"


def _closing(closing: Closing, first: Lap, exact: bool) -> Section:
    lap = (
        f"One round of the loop, a lap, is {counted(first.pieces, 'piece')}: {_short(first.text)}."
    )
    if not exact:
        lap = f"Its repeats are not exact, so each {counted(first.pieces, 'piece')} count as a lap."
    others = [f"{quoted(other.piece)} ({_percent(other.share)})" for other in closing.others]
    return Section(
        "1. Where the loop closed",
        f"The text began to repeat {'at' if exact else 'near'} piece {closing.number}, "
        f"{quoted(closing.piece)}, which had {_percent(closing.share)} of the wheel. "
        f"The likeliest others were {in_a_list(others)}. {lap}",
    )


def _chances(laps: list[Lap]) -> Section:
    shown = {n: lap for n, lap in enumerate(laps, 1) if n <= FIRST_LAPS or n == len(laps)}
    greedy = ["100%" if lap.favourites == lap.pieces else "0%" for lap in shown.values()]
    rows = [
        ["lap", *map(str, shown)],
        [f"temperature {TEMPERATURE}", *(_percent(lap.chance) for lap in shown.values())],
        ["greedy", *greedy],
    ]
    return Section(
        "2. The chance of writing each lap whole",
        "Sampling must land on every piece of the lap, so their shares are multiplied. "
        "Greedy is sure to write a lap if every piece is the favourite.",
        rows,
    )


def _cause(result: Explanation, exact: bool) -> str:
    first, *_, last = result.laps
    if not exact:
        return "Mixed. The laps differ from each other, so neither cause can be shown."
    if result.context_needed is None:
        return (
            f"Mixed. Greedy would leave this loop: in lap {len(result.laps)}, the model prefers "
            f"another piece at {last.pieces - last.favourites} of {counted(last.pieces, 'place')}."
        )
    needs = f"Greedy needs to see its last {counted(result.context_needed, 'piece')} to write a lap"
    if result.cause == "rut":
        return (
            f"A rut. {needs}, and a lap has {last.pieces}. So it needs no earlier lap: "
            "the same few words always have the same favourite."
        )
    needs += f", which is more than one lap of {last.pieces}."
    highest = max(lap.share for lap in result.laps[1:])
    shares = f"{first.share:.0%} in lap 1, and up to {highest:.0%} in later laps."
    if result.cause == "copying":
        return f"It is copying itself. {needs} The pieces' average share is {shares}"
    return f"Mixed. {needs} But repeating adds little: the pieces' average share is {shares}"


def _heads(result: Explanation) -> Section:
    title = "4. Which attention heads help it repeat"
    if not result.heads_tried:
        return Section(title, "The heads of this kind of model cannot be switched off.")
    tried = f"{counted(result.heads_tried, 'head')} switched off one at a time"
    if not result.heads:
        return Section(title, f"Of {tried}, none clearly cost the repeats more than lap 1.")
    intact, without, *_ = result.trials
    rows = [["heads off", "lap 1", f"lap {len(intact.shares)}", "text written again"]]
    for trial, note in zip(result.trials, ["none", "", " (at random)"], strict=False):
        shares = f"{trial.shares[0]:.0%}", f"{trial.shares[-1]:.0%}"
        rows.append(
            [",".join(trial.heads) + note, *shares, "stuck" if trial.stuck else "not stuck"]
        )
    outcome = "gets stuck too" if intact.stuck else "gets stuck"
    return Section(
        title,
        f"Of {tried}, {in_a_list(without.heads)} cost the repeats most. The table has the pieces' "
        f"average share. With --without-heads {','.join(without.heads)}, the text below "
        f"{outcome if without.stuck else 'is not stuck'}.",
        rows,
        text=without.text or "(empty)",
    )


def _remedy(remedy: Remedy | None) -> Section:
    title = "5. What to try"
    if remedy is None:
        return Section(
            title,
            "Sampling was tried, alone and with two penalties, and each text was stuck or empty. "
            "Try another prompt, or another model.",
        )
    words = "This command was run, and its text is not stuck."
    return Section(title, words, command=remedy.command, text=remedy.text)


def show_explanation(console: Console, result: Explanation) -> None:
    console.print(one_line(heading(result)))
    start = result.loop.start if result.loop else None
    excerpt = marked(console, *around_loop(result.text or "(empty)", start, EXCERPT_CHARACTERS))
    console.print(indented(first_lines(console, excerpt, 3, indent=2)))
    for section in sections(result):
        console.print("", Text.assemble((f"{section.title}. ", "bold"), section.words), sep="\n")
        if section.rows:
            shown = table(*section.rows[0])
            shown.box = None
            for row in section.rows[1:]:
                shown.add_row(*row)
            console.print(indented(shown))
        if section.command:  # Rich would break the line, and turn its tabs into spaces.
            print(f"  {safe(section.command)}", file=console.file)
        if section.text:
            text = Text(on_one_line(section.text.strip()), "italic")
            console.print(indented(first_lines(console, text, 2, indent=2)))
