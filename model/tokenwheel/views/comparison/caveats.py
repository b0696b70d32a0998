"""The notes beside a comparison's table, which say how it was run and what it leaves out."""

from collections import Counter

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import Row
from tokenwheel.errors import spelled
from tokenwheel.measures.stuck import PLACES
from tokenwheel.progress import counted
from tokenwheel.views.comparison.columns import in_a_list, label
from tokenwheel.views.escaping import on_one_line, shortened

NAMED_UNFINISHED = 5
NAMED_PHRASES = 3


def setup_line(comparison: Comparison) -> str:
    if not comparison.prompts:
        counts = (f"{row.name}: {counted(len(row.texts), 'text')}" for row in comparison.rows)
        return ", ".join(counts) + "."
    samples = f" × {comparison.samples} samples" if comparison.samples > 1 else ""
    is_unprompted = comparison.is_list and not any(comparison.prompts)
    size = counted(len(comparison.prompts), "item" if is_unprompted else "prompt")
    return (
        f"{comparison.model}: {size}{samples}, "
        f"up to {comparison.max_new_tokens} new tokens, seed {comparison.seed}."
    )


def loop_note(row: Row) -> str:
    loops = [loop for loop in row.loops if loop]
    if not loops:
        return ""
    note = f"Stuck: {len(loops)} of {counted(len(row.loops), 'text')}"
    parts = Counter(loop.part for loop in loops)
    if row.thinking or parts.keys() != {"answer"}:
        note += ", " + in_a_list([f"{count} {PLACES[part]}" for part, count in parts.items()])
    counts = Counter(on_one_line(loop.phrase).strip() or "␣" for loop in loops if loop.phrase)
    common = [(text, count) for text, count in counts.most_common(NAMED_PHRASES) if count > 1]
    phrases = ", ".join(f"“{shortened(text)}” ({n} texts)" for text, n in common)
    return f"{note}. Commonest: {phrases}." if phrases else f"{note}."


def caveats(comparison: Comparison) -> list[str]:
    """Returns the notes to show beside a comparison's table, such as which texts were left out."""
    found = list(comparison.notices)
    rows = comparison.rows

    def add_counts(lead: str, counts: list[int], advice: str = "") -> None:
        pairs = zip(counts, rows, strict=True)
        if parts := [f"{n} with {label(row, comparison)}" for n, row in pairs if n > 0]:
            found.append(f"{lead}: {'; '.join(parts)}.{advice}")

    add_counts("Empty texts", [row.empty for row in rows])
    answered = sum(map(bool, comparison.answers))
    if 0 < answered < len(comparison.prompts):
        found.append(f"Accuracy rests on the {counted(answered, 'prompt')} with an answer.")
    if all(row.accuracy is None for row in rows) and not comparison.is_list:
        short = [row.too_short.get("rep_4", 0) - row.empty for row in rows]
        advice = ""
        if comparison.unit == "word" and 2 * sum(short) > sum(len(row.texts) for row in rows):
            advice = f" For short texts, or unspaced scripts, give {spelled('unit', 'token')}."
        add_counts("Texts too short to count repeated phrases", short, advice)
    unscored = [row.too_short.get("perplexity", 0) for row in rows]
    add_counts("Left out of perplexity, as the server did not score them", unscored)
    if len({len(row.texts) for row in rows if row.texts}) > 1:
        found.append("Variety can be compared only between rows with equally many texts.")
    if names := comparison.unfinished[:NAMED_UNFINISHED]:
        if more := len(comparison.unfinished) - len(names):
            names.append(f"and {more} more")
        found.append(f"Not finished: {'; '.join(names)}.")
    return found


def on_full_tables(comparison: Comparison) -> list[str]:
    """Returns a note that the diversity measures pool all samples, if each prompt has several."""
    if comparison.samples == 1:
        return []
    return [
        "distinct_2 and self-BLEU pool all the samples, so those of one prompt count against "
        "each other."
    ]
