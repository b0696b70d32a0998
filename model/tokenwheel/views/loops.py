"""A scan for loops: as lines for a terminal, as JSON, and as a page."""

import json
from typing import IO, Any

from tokenwheel.api.loops import Tally, Verdict
from tokenwheel.corpus.answers import Label
from tokenwheel.progress import counted, without_folder
from tokenwheel.views.escaping import one_line, quoted

PHRASE = 60  # characters of a phrase that a line shows


def name(label: Label, with_file: bool) -> str:
    file = f"{label.file}: " if with_file else ""
    turn = f", answer {label.turn}" if label.turn > 1 else ""
    return one_line(f"{file}{label.id}{turn}")


def line(verdict: Verdict, with_file: bool) -> str:
    assert verdict.loop
    phrase = verdict.loop.phrase
    shown = phrase if len(phrase) <= PHRASE else phrase[:PHRASE] + "…"
    where = f"from character {verdict.loop.start:,}"
    return f"{name(verdict.label, with_file):<16}  {where:<20}  {quoted(shown)}"


def finding(tally: Tally) -> str:
    low, high = tally.interval
    return (
        f"Stuck: {tally.stuck:,} of {counted(tally.count, 'text')}, {_percent(tally.rate)} "
        f"(95% interval {_percent(low)} to {_percent(high)})."
    )


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"


def as_json(verdict: Verdict) -> str:
    loop = verdict.loop
    return json.dumps(
        {
            "id": verdict.label.id,
            "file": verdict.label.file,
            "turn": verdict.label.turn,
            "stuck": loop is not None,
            "start": loop and loop.start,
            "phrase": loop and loop.phrase,
        }
    )


def write_json(tally: Tally, texts: IO[str], out: IO[str]) -> None:
    """Writes the whole result. `texts` has `as_json` of a verdict on each line."""
    totals = {"stuck": tally.rate, "interval": tally.interval, "count": tally.count}
    out.write(json.dumps(totals).removesuffix("}") + ', "texts": [')
    for number, text in enumerate(texts):
        out.write((", " if number else "") + text.rstrip())
    out.write("]}\n")


def report(tally: Tally, with_file: bool, command: str) -> str:
    from tokenwheel.views.html.report import render

    return render(
        "loops.html",
        fragment=False,
        finding=finding(tally),
        stuck=tally.stuck,
        examples=[_example(verdict, with_file) for verdict in tally.examples],
        command=command,
    )


def _example(verdict: Verdict, with_file: bool) -> dict[str, Any]:
    assert verdict.loop
    file = one_line(verdict.label.file)
    skipped = verdict.loop.found_at - len(verdict.excerpt)
    start = max(0, verdict.loop.start - skipped)
    return {
        "name": name(verdict.label, with_file).replace(file, without_folder(file), 1),
        "loop": verdict.loop,
        "phrase": quoted(verdict.loop.phrase),
        "before": ("…" if skipped else "") + verdict.excerpt[:start],
        "repeats": verdict.excerpt[start:],
    }
