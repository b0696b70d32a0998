"""Describes the result of `compare --cure`, which searches for settings that stop loops."""

from os.path import commonprefix

from tokenwheel.comparison.result import Comparison, Cure
from tokenwheel.comparison.rows import Row
from tokenwheel.errors import spelled
from tokenwheel.measures.intervals import ENOUGH_PROMPTS
from tokenwheel.progress import counted
from tokenwheel.views.comparison.columns import WEAK_EVIDENCE, figure, in_a_list
from tokenwheel.views.escaping import on_one_line, quoted, shortened

MOSTLY_CUT_OFF = 0.5
LEAD_IN = 20  # characters that are quoted before the first difference between two texts


def headlines(comparison: Comparison, cure: Cure) -> list[str]:
    if not comparison.rows:
        return ["Stopped before anything was measured."]
    before = comparison.rows[0]
    after = comparison.row(comparison.recommendation.name) if comparison.recommendation else None
    found = [_verdict(comparison, cure, before, after or before)]
    if after and cure.changed_answers is not None:
        found.append(_side_effects(cure, before, after))
    if cure.harmful:
        found.append(_harm(cure))
    if cure.ignored:
        found.append(f"Not tried, since this server does not apply it: {in_a_list(cure.ignored)}.")
    if cure.rewinding:
        found.append(_rewinding(cure, before, cure.rewinding))
    return list(filter(None, found))


def _stuck(row: Row) -> str:
    return f"{row.stuck_texts} of {counted(len(row.loops), 'text')} ({figure(row, 'stuck')})"


def _verdict(comparison: Comparison, cure: Cure, before: Row, after: Row) -> str:
    now = f"with {cure.present}, {_stuck(before)} got stuck"
    prompts = counted(len(comparison.prompts), "prompt")
    found = comparison.recommendation
    if cure.verdict == "unfinished":
        unconfirmed = f" The search found {found.flags}, which is not confirmed." if found else ""
        return f"Stopped early: {now}.{_tried(cure)}{unconfirmed}"
    if cure.verdict == "hardly loops":
        return f"It hardly loops as it is: {now}, on {prompts}.{_cut_off_warning(before)}"
    if cure.verdict == "no cure":
        harmless = "harmless " if cure.harmful else ""
        return f"The search found no {harmless}cure: {now}.{_tried(cure)}"
    more = f"Give more {spelled('prompts')} of the kind that loop."
    if found is None:
        return f"Too few prompts to tell how often it loops: {now}, on {prompts}. {more}"
    figures = (
        f"The search tried {counted(len(found.tried), 'change')} on "
        f"{counted(found.search_prompts, 'prompt')} that looped. On {prompts} that the search did "
        f"not use, {_stuck(before)} got stuck before and {_stuck(after)} after."
    )
    further = f"To search on from there, give {spelled('cure', found.name)}."
    if cure.verdict == "cured":
        sentences = [f"{'Mostly cured' if after.stuck else 'Cured'} by {found.flags}.", figures]
        if len(comparison.prompts) < ENOUGH_PROMPTS:
            sentences.append(f"{WEAK_EVIDENCE} {more}")
        if after.stuck:
            sentences.append(further)
        return " ".join(sentences)
    if cure.verdict == "harmful":
        fall = f"from {before.right.count(True)} to {after.right.count(True)}"
        return f"Not confirmed: with {found.flags}, the right answers fell {fall}. {figures}"
    if cure.verdict == "not confirmed":
        return f"Not confirmed: {found.flags} left too many loops. {figures} {further}"
    return f"Too few prompts to tell the effect of {found.flags} from chance. {figures} {more}"


def _cut_off_warning(row: Row) -> str:
    if (row.cut_off or 0) < MOSTLY_CUT_OFF:
        return ""
    return (
        f" But {figure(row, 'cut_off')} were cut off, and a longer text may loop: raise "
        f"{spelled('max_new_tokens')}, or the server's context."
    )


def _tried(cure: Cure) -> str:
    harmful = {harm.name for harm in cure.harmful}
    tried = [each for each in cure.tried if each.name not in harmful]
    if not tried:
        return ""
    best = min(tried, key=lambda each: (each.stuck or 0, -each.texts))
    stuck = round((best.stuck or 0) * best.texts)
    changes = counted(len(tried), "other change" if harmful else "change")
    trial = f" The search tried {changes} on the prompts that loop"
    if stuck == best.texts:
        return f"{trial}, and each of those texts got stuck too."
    lowest = f"{stuck} of {counted(best.texts, 'text')}, with {best.name}"
    rule = " A change also fails if it makes up words, or if its trial is not finished."
    return f"{trial}. The lowest share stuck was {lowest}.{'' if stuck else rule}"


def _side_effects(cure: Cure, before: Row, after: Row) -> str:
    titles = {"accuracy": "Accuracy", "real_words": "Real words", "mean_tokens": "Tokens per text"}
    sentences = [
        f"{title} went from {figure(before, key)} to {figure(after, key)}."
        for key, title in titles.items()
        if figure(before, key) != figure(after, key)
    ]
    if cure.checks:
        kept = counted(cure.checks, "right answer")
        sentences.append(f"In the search, the new setting kept {kept} right.")
    if cure.good_answers:
        sentences.append(_changed_answers(cure, "the new setting", cure.changed_answers or 0))
    if changed := before.changed_in(after):  # An answer that became wrong is the most telling.
        spoilt = [at for at in changed if before.right and before.right[at] and not after.right[at]]
        at = (spoilt or changed)[0]
        sentences.append(f"For example, {_from_and_to(before.texts[at], after.texts[at])}.")
    return " ".join(sentences)


def _changed_answers(cure: Cure, subject: str, changed: int) -> str:
    good = counted(cure.good_answers or 0, "answer")
    return f"Before, {good} did not loop, and {subject} changed {changed or 'none'}."


def _from_and_to(old: str, new: str) -> str:
    """Describes how a text changed, in the form '"old" became "new"'.

    Each quotation starts shortly before the first character at which the two texts differ.
    """
    start = max(0, len(commonprefix([old, new])) - LEAD_IN)
    start = old.rfind(" ", 0, start) + 1 if " " in old[max(0, start - 15) : start] else start
    cuts = ["…" * (start > 0) + on_one_line(shortened(text[start:])) for text in (old, new)]
    return " became ".join(map(quoted, cuts))


def _harm(cure: Cure) -> str:
    first = cure.harmful[0]
    names = in_a_list([harm.name for harm in cure.harmful])
    return (
        f"Dropped, because a right answer became wrong: {names}. With {first.name} and the prompt "
        f"{quoted(shortened(first.prompt, limit=120))}, "
        f"{_from_and_to(first.before, first.after)}."
    )


def _rewinding(cure: Cure, before: Row, rewinding: Row) -> str:
    sentences = ["Rewinding is the better cure."] if cure.rewinding_is_better else []
    sentences.append(f"With rewinding instead of a new setting, {_stuck(rewinding)} got stuck.")
    changed = len(before.changed_in(rewinding))
    if cure.good_answers:
        sentences.append(_changed_answers(cure, "rewinding", changed))
    if changed and cure.guard_command:
        sentences.append(
            "The guard may not be the cause, since a server that batches requests or caches "
            "prompts may not write the same text twice."
        )
    if cure.guard_command:
        sentences.append(f"To use it, run `{cure.guard_command}` and send your requests there.")
    else:
        sentences.append(
            f"To use it, generate with {spelled('rewind', True)}, or put "
            "`tokenwheel guard --upstream URL` in front of your server."
        )
    return " ".join(sentences)
