"""What a comparison says, in sentences. Each is computed from the data, so it may say "no"."""

from tokenwheel.comparison import sweeps
from tokenwheel.comparison.recommendation import PLAIN, differing, distance
from tokenwheel.comparison.result import Comparison, Recommendation
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.measures.intervals import overlap
from tokenwheel.measures.table import BY_KEY
from tokenwheel.progress import counted
from tokenwheel.views.comparison.columns import Column, columns_of

ENOUGH_PROMPTS = 20
WEAK_EVIDENCE = "So few prompts give wide intervals, so this is weak evidence."
NAMED_UNFINISHED = 5
VERDICTS = {
    "better": "does better than plain temperature",
    "worse": "does worse than plain temperature",
    "no difference": "shows no difference from plain temperature",
    "no overlap": "cannot be set against plain temperature, whose sweep does not reach its variety",
}


def figure(row: Row, key: str) -> str:
    return Column(BY_KEY[key]).value(row)


def headlines(comparison: Comparison) -> list[str]:
    found = [_accuracy(comparison) or _repetition(comparison), *sweep_findings(comparison)]
    if comparison.recommendation:
        found.append(_recommendation(comparison, comparison.recommendation))
    return found


def _repetition(comparison: Comparison) -> str:
    human = comparison.row(HUMAN)
    rows = [row for row in comparison.rows if row is not human and row.rep_4 is not None]
    if not rows:
        if all(row.empty == len(row.texts) for row in comparison.rows if row is not human):
            return "Every text is empty, so there is nothing to measure."
        return "No strategy has texts long enough to measure their repetition."
    most = max(rows, key=lambda row: row.rep_4 or 0)
    least = min(rows, key=lambda row: row.rep_4 or 0)
    finding = (
        f"With {most.name}, {figure(most, 'rep_4')} of 4-{comparison.unit} phrases are repeats"
    )
    against = [f"{figure(least, 'rep_4')} with {least.name}"] if least is not most else []
    if human and human.rep_4 is not None:
        against.append(f"{figure(human, 'rep_4')} in human text")
    finding += f", against {' and '.join(against)}." if against else "."
    if human and len(rows) > 1 and not comparison.recommendation:
        closest = min(rows, key=lambda row: distance(row, human))
        measures = "repetition and perplexity" if human.perplexity else "repetition"
        finding += f" Closest to human in {measures} is {closest.name}"
        gaps = _gaps(closest, human, differing(closest, human))
        finding += f", though even that is clearly off: {gaps}." if gaps else "."
        if len(comparison.prompts) < ENOUGH_PROMPTS:
            finding += f" {WEAK_EVIDENCE}"
    return finding


def _gaps(row: Row, human: Row, keys: list[str]) -> str:
    return " and ".join(f"{key} {figure(row, key)} against {figure(human, key)}" for key in keys)


def _accuracy(comparison: Comparison) -> str:
    rows = [row for row in comparison.rows if row.name != HUMAN and row.accuracy is not None]
    if not rows:
        return ""
    finding = _best_of(rows, "accuracy", "With one try")
    if comparison.samples > 1 and (tried := [row for row in rows if row.pass_at_k is not None]):
        finding += " " + _best_of(tried, "pass_at_k", f"With {comparison.samples} tries")
    return finding


def _best_of(rows: list[Row], key: str, lead: str) -> str:
    best = max(rows, key=lambda row: getattr(row, key))
    worst = min(rows, key=lambda row: getattr(row, key))
    if not getattr(best, key):
        return f"{lead}, no row gets any answer right."
    finding = f"{lead}, {best.name} gets {figure(best, key)} right"
    if len(rows) == 1:
        return finding + "."
    if overlap(best.intervals[key], worst.intervals[key]):
        return finding + ", but these prompts cannot tell the rows apart."
    return finding + f", against {figure(worst, key)} with {worst.name}."


def sweep_findings(comparison: Comparison) -> list[str]:
    if not (keys := sweeps.quality_and_variety(comparison)):
        return []
    quality, variety = (BY_KEY[key].title for key in keys)
    return [
        f"In {quality} at the same {variety}, the sweep of {name} {VERDICTS[verdict]}."
        for name, verdict in sweeps.against_temperature(comparison).items()
    ]


def _recommendation(comparison: Comparison, found: Recommendation) -> str:
    goal = "most accurate" if found.by_accuracy else "nearest to human"
    sentences = [
        f"Recommended: {found.flags} (the {goal} of {len(found.tried)} settings on "
        f"{counted(found.search_prompts, 'prompt')})."
    ]
    others = f"on {len(comparison.prompts)} others"
    chosen = comparison.row(found.name)
    human = comparison.row(HUMAN)
    if chosen and found.by_accuracy:
        if found.confirmed:
            sentences.append(f"Confirmed {others}: no row is clearly more accurate.")
        else:
            sentences.append(f"Not confirmed {others}: another row is clearly more accurate.")
        sentences.append(_cost_in_variety(comparison, chosen))
    elif chosen and human:
        if found.confirmed:
            keys = " and ".join(key for key in ("rep_4", "perplexity") if key in human.intervals)
            sentences.append(f"Confirmed {others}: its intervals overlap the human ones in {keys}.")
        else:
            gaps = _gaps(chosen, human, found.differs or differing(chosen, human))
            sentences.append(f"Not confirmed {others}: it differs from the human row, with {gaps}.")
        nearest = min(
            (row for row in comparison.rows if row.seeds), key=lambda r: distance(r, human)
        )
        if distance(nearest, human) < distance(chosen, human):
            sentences.append(f"On these, {nearest.name} came nearer.")
    if found.confirmed and len(comparison.prompts) < ENOUGH_PROMPTS:
        sentences.append(WEAK_EVIDENCE)
    return " ".join(filter(None, sentences))


def _cost_in_variety(comparison: Comparison, chosen: Row) -> str:
    plain = comparison.row(PLAIN)
    if plain is None or plain.name == chosen.name:
        return "It is the plain wheel, so it costs no variety."
    keys = ["distinct_samples"] if comparison.samples > 1 else []
    keys += ["distinct_2", "entropy"]
    known = [key for key in keys if None not in (getattr(chosen, key), getattr(plain, key))]
    if not known:
        return "To see its cost in variety, give --samples."
    costs = (f"{BY_KEY[k].title} {figure(chosen, k)} against {figure(plain, k)}" for k in known[:2])
    return f"Its cost in variety, beside {PLAIN}: {' and '.join(costs)}."


def setting(comparison: Comparison) -> str:
    if not comparison.prompts:
        counts = (f"{row.name}: {counted(len(row.texts), 'text')}" for row in comparison.rows)
        return ", ".join(counts) + "."
    samples = f" × {comparison.samples} samples" if comparison.samples > 1 else ""
    return (
        f"{comparison.model}: {counted(len(comparison.prompts), 'prompt')}{samples}, "
        f"up to {comparison.max_new_tokens} new tokens, seed {comparison.seed}."
    )


def loop_note(row: Row) -> str:
    """Where a row's loops start and what they say; failing loops, what it repeats most."""
    if row.looping_phrases and row.loop_start is not None:
        phrases = ", ".join(f"“{_short(text)}” ({count})" for text, count in row.looping_phrases)
        return f"Exact loops start at token {row.loop_start:.0f} on average. Commonest: {phrases}."
    phrases = ", ".join(f"“{_short(text)}” ({n})" for text, n in row.repeated_phrases if n > 2)
    return f"Most repeated: {phrases}." if phrases else ""


def _short(text: str, limit: int = 40) -> str:
    text = text.replace("\n", "↵").strip(" ") or "␣"
    return text if len(text) <= limit else text[: limit - 1] + "…"


def caveats(comparison: Comparison) -> list[str]:
    found = list(comparison.notices)
    rows = comparison.rows
    if empty := [f"{row.empty} of {row.name}" for row in rows if row.empty]:
        found.append(f"Empty texts: {'; '.join(empty)}.")
    answered = sum(map(bool, comparison.answers))
    if 0 < answered < len(comparison.prompts):
        found.append(f"Accuracy rests on the {counted(answered, 'prompt')} with an answer.")
    short = {row.name: row.too_short.get("rep_4", 0) - row.empty for row in rows}
    if any(short.values()) and all(row.accuracy is None for row in rows):
        counts = "; ".join(f"{count} of {name}" for name, count in short.items() if count)
        found.append(f"Too short for rep_4, and left out: {counts}.")
        if (
            2 * sum(short.values()) > sum(len(row.texts) for row in rows)
            and comparison.unit == "word"
        ):
            found[-1] += " For short texts, or a script without spaces, give --unit token."
    if unscored := [f"{n} of {row.name}" for row in rows if (n := row.too_short.get("perplexity"))]:
        found.append(
            f"Left out of perplexity, as the server did not score them: {'; '.join(unscored)}."
        )
    if comparison.samples > 1 and any(c.title == "distinct_2" for c in columns_of(comparison)):
        found.append(
            "distinct_2 and self-BLEU pool all the samples, so those of one prompt count against "
            "each other."
        )
    if len({len(row.texts) for row in rows}) > 1:
        found.append("distinct_2 and self-BLEU compare only between rows with equally many texts.")
    if comparison.unfinished:
        named = "; ".join(comparison.unfinished[:NAMED_UNFINISHED])
        more = len(comparison.unfinished) - NAMED_UNFINISHED
        found.append(
            f"Stopped before: {named}; and {more} more."
            if more > 0
            else f"Stopped before: {named}."
        )
    return found
