"""A comparison's conclusion, in sentences. Each is computed from the figures."""

from tokenwheel.comparison import likeness, sweeps
from tokenwheel.comparison.recommendation import PLAIN
from tokenwheel.comparison.result import Comparison, Recommendation
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.errors import spelled
from tokenwheel.measures.intervals import ENOUGH_PROMPTS, overlap
from tokenwheel.progress import counted
from tokenwheel.views.comparison import cure
from tokenwheel.views.comparison.columns import figure, in_a_list, label, main_measure, plain

WEAK_EVIDENCE = "So few prompts are weak evidence."
VERDICTS = {
    "better": "does better than plain temperature",
    "worse": "does worse than plain temperature",
    "no difference": "shows no difference from plain temperature",
    "no overlap": "cannot be set against plain temperature, whose sweep does not reach its variety",
}
# What follows a figure of each main measure in a sentence.
CLAUSES = {
    "accuracy": "of texts are right",
    "stuck": "of texts get stuck in a loop",
    "rep_4": "of phrases are repeats",
    "distinct_texts": "of items are different",
}


def headlines(comparison: Comparison) -> list[str]:
    if comparison.cure:
        return cure.headlines(comparison, comparison.cure)
    found = [" ".join(filter(None, _conclusion(comparison)))]
    if any(row.stuck and row.model and row.name != HUMAN for row in comparison.rows):
        found[0] += " `tokenwheel explain` shows why a text gets stuck."
    if len(comparison.models) < 2:
        found += _sweep_findings(comparison)
    if comparison.recommendation:
        found.append(_recommendation(comparison, comparison.recommendation))
    return found


def _conclusion(comparison: Comparison) -> list[str]:
    rows = [row for row in comparison.rows if row.name != HUMAN]
    if not rows:
        return ["No strategy was measured."]
    if all(0 < row.empty == len(row.texts) for row in rows):
        return ["Every text is empty, so there is nothing to measure."]
    key = main_measure(comparison)
    if key == "accuracy" and len(comparison.models) < 2:
        return [*_accuracy(comparison, rows), _loops(comparison, rows)]
    if len(comparison.prompts) == comparison.samples == 1:
        return _one_text_each(comparison, rows)
    if len(comparison.models) > 1:
        return _between_models(comparison, key)
    if key == "distinct_texts":
        return [*_list(comparison, rows), _loops(comparison, rows)]
    return [
        _loops(comparison, rows) or _repeats(comparison, rows),
        _made_up_words(comparison, rows),
        _nearest(comparison, rows),
    ]


def _one_text_each(comparison: Comparison, rows: list[Row]) -> list[str]:
    stuck = [label(row, comparison) for row in rows if row.stuck]
    finding = "No text gets stuck in a loop."
    if stuck:
        others = ", but not with the others" if len(stuck) < len(rows) else ""
        finding = f"The text gets stuck in a loop with {in_a_list(stuck)}{others}."
    return [finding, f"One text each is weak evidence. For more, give {spelled('samples', 20)}."]


def _between_models(comparison: Comparison, key: str) -> list[str]:
    """Compares the models under the strategy that shows most of the main measure."""
    rows = [row for row in comparison.rows if row.seeds and getattr(row, key) is not None]
    if not rows:
        return ["No strategy has texts long enough to measure their repetition."]
    strategy = max(rows, key=lambda row: getattr(row, key)).name
    rows = [row for row in rows if row.name == strategy]
    rows.sort(key=lambda row: -getattr(row, key))
    most, *others = rows
    finding = f"With {strategy}, {figure(most, key)} {CLAUSES[key]} for {most.model}"
    if not others:
        return [f"{finding}."]
    against = in_a_list([f"{figure(row, key)} for {row.model}" for row in others])
    sentences = [f"{finding}, against {against}."]
    if overlap(most.intervals.get(key), others[-1].intervals.get(key)):
        sentences.append("These prompts cannot tell the models apart in that.")
    return sentences


def _list(comparison: Comparison, rows: list[Row]) -> list[str]:
    """For a list of names or titles, what counts is whether the items differ, and are new."""
    least = min(rows, key=lambda row: row.distinct_texts or 0)
    most = max(rows, key=lambda row: row.distinct_texts or 0)
    variety = f"With {least.name}, {figure(least, 'distinct_texts')} {CLAUSES['distinct_texts']}."
    if len(set(least.texts)) == 1:
        variety = f"With {least.name}, every item is the same."
    if figure(most, "distinct_texts") == figure(least, "distinct_texts"):
        return [variety]
    finding = f"With {most.name}, {figure(most, 'distinct_texts')} are different"
    if most.copied is not None:
        finding += f", and {figure(most, 'copied')} are copied from the list"
    return [variety, f"{finding}."]


def _loops(comparison: Comparison, rows: list[Row]) -> str:
    return _most_against_least(comparison, rows, "stuck") if any(r.stuck for r in rows) else ""


def _repeats(comparison: Comparison, rows: list[Row]) -> str:
    rows = [row for row in rows if row.rep_4 is not None]
    if not rows:
        return "No strategy has texts long enough to measure their repetition."
    most = max(rows, key=lambda row: row.rep_4 or 0)
    if (most.rep_4 or 0) < likeness.NOTICEABLE["rep_4"]:
        return f"No text gets stuck, and at most {figure(most, 'rep_4')} {CLAUSES['rep_4']}."
    return f"No text gets stuck in a loop. {_most_against_least(comparison, rows, 'rep_4')}"


def _most_against_least(comparison: Comparison, rows: list[Row], key: str) -> str:
    """Rubbish never repeats, so the least is the row with most real words among those that tie."""
    human = comparison.row(HUMAN)
    most = max(rows, key=lambda row: getattr(row, key) or 0)
    sensible = [row for row in rows if not likeness.is_garbled(row, human)]
    least = min([most, *sensible], key=lambda row: (getattr(row, key) or 0, -(row.real_words or 0)))
    against = []
    if figure(least, key) != figure(most, key):
        against.append(f"{figure(least, key)} with {least.name}")
    if human and getattr(human, key) is not None:
        against.append(f"{figure(human, key)} in {comparison.reference} text")
    finding = f"With {most.name}, {figure(most, key)} {CLAUSES[key]}"
    return f"{finding}, against {' and '.join(against)}." if against else f"{finding}."


def _made_up_words(comparison: Comparison, rows: list[Row]) -> str:
    human = comparison.row(HUMAN)
    garbled = [row for row in rows if likeness.is_garbled(row, human)]
    if not human or not garbled:
        return ""
    worst = min(garbled, key=lambda row: row.real_words or 0)
    return (
        f"With {worst.name}, only {figure(worst, 'real_words')} of words are real, against "
        f"{figure(human, 'real_words')} in {comparison.reference} text."
    )


def _nearest(comparison: Comparison, rows: list[Row]) -> str:
    human = comparison.row(HUMAN)
    if human is None or len(rows) == 1 or comparison.recommendation:
        return ""
    nearest = likeness.nearest(rows, human)
    if nearest is None:
        return "Every strategy either loops often or makes up many words."
    sentences = [
        f"Nearest to {comparison.reference} text is {nearest.name}.",
        _still_differs(comparison, nearest, human),
        WEAK_EVIDENCE if len(comparison.prompts) < ENOUGH_PROMPTS else "",
    ]
    return " ".join(filter(None, sentences))


def _still_differs(comparison: Comparison, row: Row, human: Row) -> str:
    keys = likeness.differing(row, human)
    shown = [key for key in keys if key != "perplexity"]
    sentences = [f"It still differs in {_gaps(comparison, row, human, shown)}."] if shown else []
    if "perplexity" in keys:
        how = "more" if (row.perplexity or 0) < (human.perplexity or 0) else "less"
        sentences.append(
            f"The model finds it {how} predictable than {comparison.reference} text (perplexity "
            f"{figure(row, 'perplexity')} against {figure(human, 'perplexity')})."
        )
    return " ".join(sentences)


def _gaps(comparison: Comparison, row: Row, other: Row, keys: list[str]) -> str:
    gaps = [
        f"{plain(key, comparison).title} ({figure(row, key)} against {figure(other, key)})"
        for key in keys
    ]
    return in_a_list(gaps)


def _accuracy(comparison: Comparison, rows: list[Row]) -> list[str]:
    answered = [row for row in rows if row.accuracy is not None]
    sentences = [_best_of(answered, "accuracy", "With one try")]
    if comparison.samples > 1 and (tried := [row for row in rows if row.pass_at_k is not None]):
        sentences.append(_best_of(tried, "pass_at_k", f"With {comparison.samples} tries"))
    return sentences


def _best_of(rows: list[Row], key: str, lead: str) -> str:
    best = max(rows, key=lambda row: getattr(row, key))
    worst = min(rows, key=lambda row: getattr(row, key))
    if not getattr(best, key):
        return f"{lead}, no row gets any answer right."
    finding = f"{lead}, {best.name} gets {figure(best, key)} right"
    if len(rows) == 1:
        return finding + "."
    if overlap(best.intervals.get(key), worst.intervals.get(key)):
        span = " to ".join(dict.fromkeys([figure(worst, key), figure(best, key)]))
        return f"{lead}, the rows get {span} right, and these prompts cannot tell them apart."
    return finding + f", against {figure(worst, key)} with {worst.name}."


def _sweep_findings(comparison: Comparison) -> list[str]:
    if not (keys := sweeps.quality_and_variety(comparison)):
        return []
    quality = plain(keys[0], comparison).title
    return [
        f"In {quality} at the same variety, the sweep of {name} {VERDICTS[verdict]}."
        for name, verdict in sweeps.against_temperature(comparison).items()
    ]


def _recommendation(comparison: Comparison, found: Recommendation) -> str:
    goal = "most accurate" if found.by_accuracy else f"nearest to {comparison.reference} text"
    sentences = [
        f"Recommended: {found.flags}. It was the {goal} of {len(found.tried)} settings on "
        f"{counted(found.search_prompts, 'prompt')}."
    ]
    others = f"on {len(comparison.prompts)} others"
    if found.confirmed:
        sentences.append(f"Confirmed {others}, where it is still among the best.")
    elif found.beaten_by:
        sentences.append(f"Not confirmed {others}, where {found.beaten_by} did clearly better.")
    else:
        sentences.append(f"Not confirmed {others}.")
    chosen = comparison.row(found.name)
    human = comparison.row(HUMAN)
    if chosen and found.by_accuracy:
        sentences.append(_cost_in_variety(comparison, chosen))
    elif chosen and human:
        sentences.append(_still_differs(comparison, chosen, human))
    if found.confirmed and len(comparison.prompts) < ENOUGH_PROMPTS:
        sentences.append(WEAK_EVIDENCE)
    return " ".join(filter(None, sentences))


def _cost_in_variety(comparison: Comparison, chosen: Row) -> str:
    unchanged = comparison.row(PLAIN)
    if unchanged is None or unchanged.name == chosen.name:
        return "It is the plain wheel, so it costs no variety."
    keys = ["distinct_samples", "distinct_2"] if comparison.samples > 1 else ["distinct_2"]
    for key in keys:
        if None not in (getattr(chosen, key), getattr(unchanged, key)):
            return (
                f"Its variety is {figure(chosen, key)}, against {figure(unchanged, key)} "
                f"with {PLAIN}."
            )
    return f"To see its cost in variety, give {spelled('samples')}."
