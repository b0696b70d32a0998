"""Writes the sentences of a comparison's conclusion from its figures."""

from tokenwheel.comparison import likeness, sweeps
from tokenwheel.comparison.recommendation import PLAIN
from tokenwheel.comparison.result import Comparison, Recommendation
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.errors import spelled
from tokenwheel.measures.intervals import ENOUGH_PROMPTS, overlap
from tokenwheel.progress import counted
from tokenwheel.views.comparison import cure
from tokenwheel.views.comparison.columns import (
    WEAK_EVIDENCE,
    figure,
    in_a_list,
    label,
    main_measure,
    plain,
)

OVERLAP = "The 95% intervals overlap, so any gap may be chance."
VERDICTS = {
    "better": "does better than plain temperature, on average",
    "worse": "does worse than plain temperature, on average",
    "no difference": "shows no clear difference from plain temperature, on average",
    "no overlap": "has no point that can be set against plain temperature",
}
# The words that follow a measure's value in a sentence, as in "40% of texts are right".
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
    """Returns the sentences that open a comparison's conclusion. Some may be empty strings."""
    rows = [row for row in comparison.rows if row.name != HUMAN]
    if not rows:
        return ["No strategy was measured."]
    if all(0 < row.empty == len(row.texts) for row in rows):
        return ["Every text is empty, so there is nothing to measure."]
    key = main_measure(comparison)
    if key == "accuracy" and len(comparison.models) < 2:
        return [*_accuracy(comparison, rows), _loops(comparison, rows)]
    if len(comparison.prompts) == 1 and all(len(row.texts) == 1 for row in rows):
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
    finding = _none_stuck(comparison)
    if stuck:
        others = ", but not with the others" if len(stuck) < len(rows) else ""
        finding = f"The text gets stuck in a loop with {in_a_list(stuck)}{others}."
    return [finding, f"One text each is weak evidence. For more, give {spelled('samples', 20)}."]


def _none_stuck(comparison: Comparison) -> str:
    if any(row.stuck for row in comparison.rows):
        return f"Only {comparison.reference} text gets stuck in a loop."
    return "No text gets stuck in a loop."


def _between_models(comparison: Comparison, key: str) -> list[str]:
    """Returns sentences that compare the models on the measure `key`.

    All the models are compared under one strategy, the one that gave the highest value.
    """
    rows = [row for row in comparison.rows if row.seeds and getattr(row, key) is not None]
    if not rows:
        return [f"No model has a figure for {plain(key, comparison).title}."]
    strategy = max(rows, key=lambda row: getattr(row, key)).name
    rows = [row for row in rows if row.name == strategy]
    rows.sort(key=lambda row: -getattr(row, key))
    most, *others = rows
    finding = f"With {strategy}, {figure(most, key)} {CLAUSES[key]} for {most.model}"
    if not others:
        return [f"{finding}."]
    against = in_a_list([f"{figure(row, key)} for {row.model}" for row in others])
    is_close = overlap(most.intervals.get(key), others[-1].intervals.get(key))
    return [f"{finding}, against {against}.", OVERLAP if is_close else ""]


def _list(comparison: Comparison, rows: list[Row]) -> list[str]:
    """Returns sentences on how many generated list items, such as names, are distinct or copied."""
    least = min(rows, key=lambda row: row.distinct_texts or 0)
    most = max(rows, key=lambda row: row.distinct_texts or 0)
    variety = f"With {least.name}, {figure(least, 'distinct_texts')} {CLAUSES['distinct_texts']}."
    if len(set(least.texts)) == 1:
        variety = f"With {least.name}, every item is {'the same' if least.texts[0] else 'empty'}."
    if figure(most, "distinct_texts") == figure(least, "distinct_texts"):
        return [variety]
    finding = f"With {most.name}, {figure(most, 'distinct_texts')} are different"
    if most.copied is not None:
        finding += f", and {figure(most, 'copied')} are copied from the list"
    return [variety, f"{finding}."]


def _loops(comparison: Comparison, rows: list[Row]) -> str:
    return _most_against_least(comparison, rows, "stuck") if any(r.stuck for r in rows) else ""


def _repeats(comparison: Comparison, rows: list[Row]) -> str:
    if all(row.rep_4 is None for row in rows):
        return "No strategy has texts long enough to measure their repetition."
    return f"{_none_stuck(comparison)} {_most_against_least(comparison, rows, 'rep_4')}"


def _most_against_least(comparison: Comparison, rows: list[Row], key: str) -> str:
    human = comparison.row(HUMAN)
    rows = [row for row in rows if getattr(row, key) is not None]
    most = max(rows, key=lambda row: getattr(row, key))
    # Nonsense never repeats, so garbled rows are passed over, and a tie goes to more real words.
    sensible = [row for row in rows if not likeness.is_garbled(row, human)]
    least = min([most, *sensible], key=lambda row: (getattr(row, key), -(row.real_words or 0)))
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
    has_nearer = likeness.distance(nearest, human) > min(likeness.distance(r, human) for r in rows)
    apart = ", apart from rows that loop often or make up many words" if has_nearer else ""
    sentences = [
        f"Nearest to {comparison.reference} text is {nearest.name}{apart}.",
        _still_differs(comparison, nearest, human),
        WEAK_EVIDENCE if len(comparison.prompts) < ENOUGH_PROMPTS else "",
    ]
    return " ".join(filter(None, sentences))


def _still_differs(comparison: Comparison, row: Row, human: Row) -> str:
    keys = likeness.differing(row, human)
    gaps = [
        f"{plain(key, comparison).title} ({figure(row, key)} against {figure(human, key)})"
        for key in keys
        if key != "perplexity"
    ]
    sentences = [f"It still differs in {in_a_list(gaps)}."] if gaps else []
    if "perplexity" in keys:
        how = "more" if (row.perplexity or 0) < (human.perplexity or 0) else "less"
        sentences.append(
            f"The model finds it {how} predictable than {comparison.reference} text (perplexity "
            f"{figure(row, 'perplexity')} against {figure(human, 'perplexity')})."
        )
    return " ".join(sentences)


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
        return f"{lead}, no strategy gets any answer right."
    finding = f"{lead}, {best.name} gets {figure(best, key)} right"
    if len(rows) == 1:
        return finding + "."
    if overlap(best.intervals.get(key), worst.intervals.get(key)):
        span = " to ".join(dict.fromkeys([figure(worst, key), figure(best, key)]))
        return f"{lead}, the strategies get {span} right. {OVERLAP}"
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
    goal = "accuracy" if found.by_accuracy else f"nearness to {comparison.reference} text"
    sentences = [
        f"Recommended: {found.flags}. The search chose it for its {goal}, from "
        f"{counted(len(found.tried), 'setting')} on {counted(found.search_prompts, 'prompt')}."
    ]
    others = f"on {counted(len(comparison.prompts), 'other prompt')}"
    if found.confirmed:
        sentences.append(f"Confirmed {others}, where none of its rivals did clearly better.")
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
    if chosen.name == PLAIN:
        return "It is the plain wheel, so it costs no variety."
    key = "distinct_samples" if comparison.samples > 1 else "distinct_2"
    unchanged = comparison.row(PLAIN)
    if unchanged is None or None in (getattr(chosen, key), getattr(unchanged, key)):
        return ""
    return f"Its variety is {figure(chosen, key)}, against {figure(unchanged, key)} with {PLAIN}."
