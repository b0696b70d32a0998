"""What `--cure` found, in sentences."""

from os.path import commonprefix

from tokenwheel.comparison.result import Comparison, Cure
from tokenwheel.comparison.rows import Row
from tokenwheel.errors import spelled
from tokenwheel.measures.intervals import ENOUGH_PROMPTS
from tokenwheel.progress import counted
from tokenwheel.views.comparison.columns import figure, in_a_list
from tokenwheel.views.escaping import quoted

MOSTLY_CUT_OFF = 0.5
QUOTED_CHARACTERS = 60


def headlines(comparison: Comparison, cure: Cure) -> list[str]:
    if not comparison.rows:
        return ["Stopped before anything was measured."]
    before = comparison.rows[0]
    after = comparison.row(comparison.recommendation.name) if comparison.recommendation else None
    found = [_verdict(comparison, cure, before, after or before)]
    if after and cure.changed_answers is not None:
        found.append(_side_effects(cure, before, after) + _changed_answer(before, after))
    if cure.harmful:
        found.append(_harm(cure))
    if cure.ignored:
        found.append(f"Not tried, since this server does not apply it: {in_a_list(cure.ignored)}.")
    if cure.rewinding:
        found.append(_rewinding(cure, before, cure.rewinding))
    return found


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
        return f"It hardly loops as it is: {now}, on {prompts}.{_room_to_loop(before)}"
    if cure.verdict == "no cure":
        harmlessly = " without harm" if cure.harmful else ""
        return f"No setting cures this{harmlessly}: {now}.{_tried(cure)}"
    more = f"Give more {spelled('prompts')} of the kind that loop."
    if found is None:
        return f"Too few prompts to tell: {now}, on {prompts}. {more}"
    change = (
        f"On fresh seeds and {prompts} that the search did not use, {_stuck(before)} got stuck "
        f"before and {_stuck(after)} after."
    )
    least = (
        f"{found.flags}, the smallest change that passed a trial on "
        f"{counted(found.search_prompts, 'prompt')} that looped "
        f"({counted(len(found.tried), 'change')} tried)."
    )
    further = f"To search on from there, give {spelled('cure', found.name)}."
    if cure.verdict == "cured":
        sentences = [f"Cured by {least}", change]
        if len(comparison.prompts) < ENOUGH_PROMPTS:
            sentences.append(f"So few prompts are weak evidence: more may yet loop. {more}")
        if after.stuck:
            sentences.append(further)
        return " ".join(sentences)
    if cure.verdict == "harmful":
        return f"{found.flags} is no cure, because it lowers accuracy. {change}"
    if cure.verdict == "not confirmed":
        return f"Not confirmed, but the search found {least} {change} {further}"
    return f"Too few prompts to tell for sure, but try {least} {change} {more}"


def _room_to_loop(row: Row) -> str:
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
    if stuck == best.texts:
        return f" With each of the {changes} tried, the first text got stuck too."
    return (
        f" Of {changes} tried on the prompts that loop, the fewest "
        f"were stuck with {best.name}: {stuck} of {counted(best.texts, 'text')}."
    )


def _side_effects(cure: Cure, before: Row, after: Row) -> str:
    titles = {"accuracy": "accuracy", "real_words": "real words", "mean_tokens": "mean tokens"}
    costs = [
        f"{title} from {figure(before, key)} to {figure(after, key)}"
        for key, title in titles.items()
        if figure(before, key) != figure(after, key)
    ]
    if cure.good_answers:
        good = counted(cure.good_answers, "answer")
        costs.append(f"{cure.changed_answers} of the {good} that did not loop changed")
    checked = ""
    if cure.checks:
        checked = f" In the search, it kept {counted(cure.checks, 'right answer')} right."
    return f"What else changed: {'; '.join(costs) or 'nothing that was measured'}.{checked}"


def _changed_answer(before: Row, after: Row) -> str:
    """Quotes a good answer that changed. One that became wrong is the most telling."""
    changed = before.changed_in(after)
    spoilt = [at for at in changed if before.right and before.right[at] and not after.right[at]]
    if not changed:
        return ""
    at = (spoilt or changed)[0]
    return f" For example, {_from_and_to(before.texts[at], after.texts[at])}."


def _from_and_to(old: str, new: str) -> str:
    """Quotes two texts, from a little before the place where they part."""
    start = max(0, len(commonprefix([old, new])) - QUOTED_CHARACTERS // 3)
    start = old.rfind(" ", 0, start) + 1 if " " in old[start - 10 : start] else start
    end = start + QUOTED_CHARACTERS
    cuts = ["…" * (start > 0) + text[start:end] + "…" * (len(text) > end) for text in (old, new)]
    return " became ".join(map(quoted, cuts))


def _harm(cure: Cure) -> str:
    first = cure.harmful[0]
    names = in_a_list([harm.name for harm in cure.harmful])
    return (
        f"Dropped, because a right answer became wrong: {names}. With {first.name} and the prompt "
        f"{quoted(first.prompt[: 2 * QUOTED_CHARACTERS])}, "
        f"{_from_and_to(first.before, first.after)}."
    )


def _rewinding(cure: Cure, before: Row, rewinding: Row) -> str:
    sentences = ["Rewinding is the better cure."] if cure.rewinding_is_better else []
    finding = f"With rewinding, which acts only at a loop, {_stuck(rewinding)} got stuck"
    changed = len(before.changed_in(rewinding))
    if cure.good_answers:
        good = counted(cure.good_answers, "answer")
        finding += f", and {changed} of the {good} that did not loop changed"
    sentences.append(f"{finding}.")
    if changed and cure.guard_command:
        sentences.append(
            "That is not the guard's doing: a server that batches requests or caches prompts may "
            "not write the same text twice."
        )
    if cure.guard_command:
        sentences.append(f"To use it, run `{cure.guard_command}` and send your requests there.")
    else:
        sentences.append(
            f"To use it, generate with {spelled('rewind', True)}, or put "
            "`tokenwheel guard --upstream URL` in front of your server."
        )
    return " ".join(sentences)
