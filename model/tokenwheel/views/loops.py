"""Shows the result of `tokenwheel loops` as lines in a terminal, as JSON, or as an HTML page."""

import dataclasses
import json
import re
from collections import Counter
from typing import IO, Any

from tokenwheel.api.loops import Tally, Verdict
from tokenwheel.corpus.logs.account import Account
from tokenwheel.measures.stuck import LAPS
from tokenwheel.progress import counted, without_folder
from tokenwheel.views.escaping import on_one_line, one_line, quoted, shortened
from tokenwheel.views.terminal import percent

LONG_GAP = re.compile(r"\s{25,}")
SHOWN_GAP = 24  # characters of a long run of white space
VISIBLE = str.maketrans(" \t\r\n", "␣⇥↵↵")
IN_PART: dict[str | None, str] = {
    "thinking": " of the thinking",
    "arguments": " of a tool call's arguments",
}


def name(verdict: Verdict, file: str | None) -> str:
    turn = f", answer {verdict.turn}" if verdict.turn > 1 else ""
    return one_line(f"{file + ': ' if file else ''}{verdict.id}{turn}")


def line(verdict: Verdict, with_file: bool) -> str:
    named = name(verdict, verdict.file if with_file else None)
    return f"{named:<16}  {_where(verdict):<20}  {_quotation(verdict)}".rstrip()


def _where(verdict: Verdict) -> str:
    assert verdict.loop
    if verdict.part == "turns":
        return f"across turns, {LAPS} times running"
    if not verdict.loop.phrase:
        return "at its end, where the engine stopped it for repeating"
    return f"from character {verdict.loop.start:,}{IN_PART.get(verdict.part, '')}"


def _quotation(verdict: Verdict) -> str:
    """Returns the start of a loop's repeated text in quotes, followed by "…" if there is more."""
    assert verdict.excerpt
    repeats = verdict.excerpt.repeats
    if repeats.isspace():
        return f"{_visible(repeats)} (white space)"
    start = shortened(repeats)
    return repeats and (quoted(start) if start == repeats else quoted(start[:-1]) + "…")


def _visible(gap: str) -> str:
    return one_line(gap[:SHOWN_GAP].translate(VISIBLE)) + ("…" if len(gap) > SHOWN_GAP else "")


def finding(tally: Tally, account: Account) -> str:
    low, high = tally.interval
    sentences = [
        f"Stuck: {tally.stuck:,} of {counted(tally.count, 'text')}, {_percent(tally.rate)} "
        f"(95% interval {_percent(low)} to {_percent(high)})."
    ]
    if tally.continued:
        later = counted(tally.continued, "later turn")
        sentences.append(f"That includes {later} in which a listed loop goes on.")
    left_out: Counter[str] = Counter()
    for note in account.left_out:
        left_out[note.unit] += note.count
    if left_out:
        sentences.append(
            f"Left out: {', '.join(counted(n, unit) for unit, n in left_out.items())}."
        )
    return " ".join(sentences)


def _percent(rate: float) -> str:
    """Formats a rate with one decimal, or with two if it is close to 0% or 100%."""
    return percent(rate) if 0 < min(rate, 1 - rate) < 0.01 else f"{rate:.1%}"


def as_json(verdict: Verdict) -> str:
    loop = verdict.loop
    return json.dumps(
        {
            "id": verdict.id,
            "file": verdict.file,
            "turn": verdict.turn,
            "stuck": loop is not None,
            "start": loop and loop.start,
            "phrase": loop and loop.phrase,
            "part": verdict.part,
            "length": verdict.length,
        }
    )


def write_json(tally: Tally, account: Account, texts: IO[str], out: IO[str]) -> None:
    """Writes the result of `tokenwheel loops` as JSON: the totals, and an entry for each answer.

    The entries are copied line by line from the file `texts`, since they may not fit in memory.
    """
    totals = {
        "stuck": tally.rate,
        "interval": tally.interval,
        "count": tally.count,
        "judged": account.judged,
        "left_out": [dataclasses.asdict(note) for note in account.left_out],
        "mended": [dataclasses.asdict(note) for note in account.mended],
    }
    out.write(json.dumps(totals).removesuffix("}") + ', "texts": [')
    for number, text in enumerate(texts):
        out.write((", " if number else "") + text.rstrip())
    out.write("]}\n")


def report(tally: Tally, account: Account, with_file: bool, command: str) -> str:
    from tokenwheel.views.html.report import render

    return render(
        "loops.html",
        fragment=False,
        finding=finding(tally, account),
        account=list(account.sentences(without_folder)),
        loops=tally.stuck - tally.continued,
        examples=[_example(verdict, with_file) for verdict in tally.examples],
        command=command,
    )


def _example(verdict: Verdict, with_file: bool) -> dict[str, Any]:
    assert verdict.excerpt
    excerpt = verdict.excerpt
    facts = f"The model was stuck {_where(verdict)}."
    if verdict.part != "turns":
        facts += f" It wrote {counted(verdict.length, 'character')} in all."
    if verdict.later_length:
        later = counted(verdict.later_length, "character")
        facts += f" It then left that part, and wrote {later} that are not shown here."
    elif excerpt.new_words:
        facts += f" Then came {counted(excerpt.new_words, 'new word')}, so it may have recovered."
    elif verdict.part != "turns":
        facts += " No new word came after the loop was found."
    return {
        "name": name(verdict, without_folder(verdict.file) if with_file else None),
        "facts": facts,
        "before": _compact(excerpt.before),
        "repeats": _compact(excerpt.repeats),
        "skipped": excerpt.skipped,
        "ending": _compact(excerpt.ending),
    }


def _compact(text: str) -> str:
    return on_one_line(LONG_GAP.sub(lambda gap: _visible(gap[0]), text))
