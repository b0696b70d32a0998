"""What a comparison says, in sentences. Each is computed from the data, so it may say "no"."""

from collections import Counter

from tokenwheel.comparison import sweeps
from tokenwheel.comparison.likeness import LIKENESS, differing, distance, is_garbled
from tokenwheel.comparison.recommendation import PLAIN
from tokenwheel.comparison.result import Comparison, Recommendation
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.errors import spelled
from tokenwheel.measures.intervals import ENOUGH_PROMPTS, overlap
from tokenwheel.measures.table import MEASURES
from tokenwheel.progress import counted
from tokenwheel.views.comparison import cure
from tokenwheel.views.comparison.columns import columns_of, figure, in_a_list

WEAK_EVIDENCE = "So few prompts give wide intervals, so this is weak evidence."
NAMED_UNFINISHED = 5
NAMED_PHRASES = 3
MOSTLY_STUCK = 0.25  # a row with this share of stuck texts is never called closest
VERDICTS = {
    "better": "does better than plain temperature",
    "worse": "does worse than plain temperature",
    "no difference": "shows no difference from plain temperature",
    "no overlap": "cannot be set against plain temperature, whose sweep does not reach its variety",
}


def headlines(comparison: Comparison) -> list[str]:
    if comparison.cure:
        return cure.headlines(comparison, comparison.cure)
    found = [_conclusion(comparison), *_sweep_findings(comparison)]
    if comparison.recommendation:
        found.append(_recommendation(comparison, comparison.recommendation))
    return found


def _conclusion(comparison: Comparison) -> str:
    rows = [row for row in comparison.rows if row.name != HUMAN]
    if not rows:
        return "No strategy was measured."
    if all(0 < row.empty == len(row.texts) for row in rows):
        return "Every text is empty, so there is nothing to measure."
    if any(row.accuracy is not None for row in rows):
        sentences = [_accuracy(comparison), _loops(comparison, rows)]
    else:
        sentences = [
            _loops(comparison, rows) or _repeats(comparison, rows),
            _made_up_words(comparison, rows),
            _closest(comparison, rows),
        ]
    return " ".join(filter(None, sentences))


def _loops(comparison: Comparison, rows: list[Row]) -> str:
    if not any(row.stuck for row in rows):
        return ""
    return _most_against_least(comparison, rows, "stuck", "of texts get stuck in a loop")


def _repeats(comparison: Comparison, rows: list[Row]) -> str:
    rows = [row for row in rows if row.rep_4 is not None]
    if not rows:
        return "No strategy has texts long enough to measure their repetition."
    what = f"of 4-{comparison.unit} phrases are repeats"
    return f"No text gets stuck in a loop. {_most_against_least(comparison, rows, 'rep_4', what)}"


def _most_against_least(comparison: Comparison, rows: list[Row], key: str, what: str) -> str:
    """Rubbish never repeats, so it is not held up as the least."""
    human = comparison.row(HUMAN)
    most = max(rows, key=lambda row: getattr(row, key) or 0)
    sensible = [row for row in rows if not is_garbled(row, human)]
    least = min([most, *sensible], key=lambda row: (getattr(row, key) or 0, row.rep_4 or 0))
    against = [f"{figure(least, key)} with {least.name}"] if least is not most else []
    if human and getattr(human, key) is not None:
        against.append(f"{figure(human, key)} in {comparison.reference} text")
    finding = f"With {most.name}, {figure(most, key)} {what}"
    return f"{finding}, against {' and '.join(against)}." if against else f"{finding}."


def _made_up_words(comparison: Comparison, rows: list[Row]) -> str:
    garbled = [row for row in rows if is_garbled(row, comparison.row(HUMAN))]
    if not garbled:
        return ""
    worst = min(garbled, key=lambda row: row.real_words or 0)
    return f"With {worst.name}, only {figure(worst, 'real_words')} of words are real."


def _closest(comparison: Comparison, rows: list[Row]) -> str:
    human = comparison.row(HUMAN)
    if human is None or len(rows) == 1 or comparison.recommendation:
        return ""
    closest = _nearest(rows, human)
    if closest is None:
        return "No row both stays out of loops and keeps to real words."
    measures = in_a_list(
        [MEASURES[key].title for key in LIKENESS if getattr(human, key) is not None]
    )
    finding = f"Closest to {comparison.reference} in {measures} is {closest.name}"
    gaps = _gaps(closest, human, differing(closest, human))
    finding += f", though even that is clearly off: {gaps}." if gaps else "."
    return f"{finding} {WEAK_EVIDENCE}" if len(comparison.prompts) < ENOUGH_PROMPTS else finding


def _nearest(rows: list[Row], human: Row) -> Row | None:
    sensible = [row for row in rows if not is_garbled(row, human)]
    fit = [row for row in sensible if (row.stuck or 0) < MOSTLY_STUCK]
    return min(fit, key=lambda row: distance(row, human), default=None)


def _gaps(row: Row, other: Row, keys: list[str]) -> str:
    titles = {key: MEASURES[key].title for key in keys if key in MEASURES}
    return in_a_list(
        [
            f"{title} {figure(row, key)} against {figure(other, key)}"
            for key, title in titles.items()
        ]
    )


def _accuracy(comparison: Comparison) -> str:
    rows = [row for row in comparison.rows if row.name != HUMAN and row.accuracy is not None]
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
    if overlap(best.intervals.get(key), worst.intervals.get(key)):
        return finding + ", but these prompts cannot tell the rows apart."
    return finding + f", against {figure(worst, key)} with {worst.name}."


def _sweep_findings(comparison: Comparison) -> list[str]:
    if not (keys := sweeps.quality_and_variety(comparison)):
        return []
    quality, variety = (MEASURES[key].title for key in keys)
    return [
        f"In {quality} at the same {variety}, the sweep of {name} {VERDICTS[verdict]}."
        for name, verdict in sweeps.against_temperature(comparison).items()
    ]


def _recommendation(comparison: Comparison, found: Recommendation) -> str:
    goal = "most accurate" if found.by_accuracy else f"nearest to {comparison.reference}"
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
            sentences.append(
                f"Confirmed {others}: it is not clearly off the {comparison.reference} row."
            )
        else:
            gaps = _gaps(chosen, human, found.differs or differing(chosen, human))
            sentences.append(
                f"Not confirmed {others}: it differs from the {comparison.reference} row, "
                f"with {gaps}."
            )
        nearest = _nearest([row for row in comparison.rows if row.seeds], human)
        if nearest and distance(nearest, human) < distance(chosen, human):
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
        return f"To see its cost in variety, give {spelled('samples')}."
    return f"Its cost in variety, beside {PLAIN}: {_gaps(chosen, plain, known[:2])}."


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
    """How many of a row's texts are stuck, in which part, and on what."""
    loops = [loop for loop in row.loops if loop]
    if not loops:
        return ""
    note = f"Stuck: {len(loops)} of {counted(len(row.loops), 'text')}"
    if row.thinking:
        in_thinking = sum(loop.part == "thinking" for loop in loops)
        note += f", {in_thinking} in the thinking and {len(loops) - in_thinking} in the answer"
    counts = Counter(_short(loop.phrase) for loop in loops if loop.phrase)
    phrases = ", ".join(f"“{text}” ({count})" for text, count in counts.most_common(NAMED_PHRASES))
    return f"{note}. Commonest: {phrases}." if phrases else f"{note}."


def _short(text: str, limit: int = 40) -> str:
    text = text.replace("\n", "↵").strip(" ") or "␣"
    return text if len(text) <= limit else text[: limit - 1] + "…"


def caveats(comparison: Comparison) -> list[str]:
    found = list(comparison.notices)
    rows = comparison.rows

    def tell(lead: str, counts: list[int], advice: str = "") -> None:
        pairs = zip(counts, rows, strict=True)
        if parts := [f"{n} of {comparison.shown_name(row)}" for n, row in pairs if n > 0]:
            found.append(f"{lead}: {'; '.join(parts)}.{advice}")

    tell("Empty texts", [row.empty for row in rows])
    answered = sum(map(bool, comparison.answers))
    if 0 < answered < len(comparison.prompts):
        found.append(f"Accuracy rests on the {counted(answered, 'prompt')} with an answer.")
    if all(row.accuracy is None for row in rows):
        short = [row.too_short.get("rep_4", 0) - row.empty for row in rows]
        advice = ""
        if comparison.unit == "word" and 2 * sum(short) > sum(len(row.texts) for row in rows):
            advice = f" For short texts, or unspaced scripts, give {spelled('unit', 'token')}."
        tell("Too short for rep_4, and left out", short, advice)
    unscored = [row.too_short.get("perplexity", 0) for row in rows]
    tell("Left out of perplexity, as the server did not score them", unscored)
    if comparison.samples > 1 and any(c.title == "distinct_2" for c in columns_of(comparison)):
        found.append(
            "distinct_2 and self-BLEU pool all the samples, so those of one prompt count against "
            "each other."
        )
    if len({len(row.texts) for row in rows}) > 1:
        found.append("distinct_2 and self-BLEU compare only between rows with equally many texts.")
    if names := comparison.unfinished[:NAMED_UNFINISHED]:
        if more := len(comparison.unfinished) - len(names):
            names.append(f"and {more} more")
        found.append(f"Not finished: {'; '.join(names)}.")
    return found
