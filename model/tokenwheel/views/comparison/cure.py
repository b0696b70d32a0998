"""What `--cure` found, in sentences."""

from tokenwheel.comparison.result import Comparison, Cure
from tokenwheel.comparison.rows import Row
from tokenwheel.errors import spelled
from tokenwheel.measures.intervals import ENOUGH_PROMPTS
from tokenwheel.progress import counted
from tokenwheel.views.comparison.columns import figure, in_a_list

MOSTLY_CUT_OFF = 0.5


def headlines(comparison: Comparison, cure: Cure) -> list[str]:
    if not comparison.rows:
        return ["Stopped before anything was measured."]
    found = [_verdict(comparison, cure)]
    if cure.good_answers is not None and len(comparison.rows) == 2:
        found.append(_side_effects(cure, *comparison.rows))
    if cure.ignored:
        found.append(f"Not tried, since this server does not apply it: {in_a_list(cure.ignored)}.")
    return found


def _stuck(row: Row) -> str:
    return f"{row.stuck_texts} of {counted(len(row.loops), 'text')} ({figure(row, 'stuck')})"


def _verdict(comparison: Comparison, cure: Cure) -> str:
    before = comparison.rows[0]
    after = comparison.rows[-1]
    now = f"with {cure.present}, {_stuck(before)} got stuck"
    prompts = counted(len(comparison.prompts), "prompt")
    found = comparison.recommendation
    if cure.verdict == "unfinished":
        unconfirmed = f" The search found {found.flags}, which is not confirmed." if found else ""
        return f"Stopped early: {now}.{_tried(cure)}{unconfirmed}"
    if cure.verdict == "hardly loops":
        return f"It hardly loops as it is: {now}, on {prompts}.{_room_to_loop(before)}"
    if cure.verdict == "no cure":
        return f"No setting cures this: {now}.{_tried(cure)}"
    more = f"Give more {spelled('prompts')} of the kind that loop."
    if found is None:
        return f"Too few prompts to tell: {now}, on {prompts}. {more}"
    change = (
        f"On fresh seeds and {prompts} that the search did not use, {_stuck(before)} got stuck "
        f"before and {_stuck(after)} after."
    )
    least = (
        f"{found.flags}: the least change that stopped the loops of "
        f"{counted(found.search_prompts, 'prompt')}, "
        f"of {counted(len(found.tried), 'change')} tried."
    )
    further = f"To search on from there, give {spelled('cure', found.name)}."
    if cure.verdict == "cured":
        sentences = [f"Cured by {least}", change]
        if len(comparison.prompts) < ENOUGH_PROMPTS:
            sentences.append(f"So few prompts are weak evidence: more may yet loop. {more}")
        if after.stuck:
            sentences.append(further)
        return " ".join(sentences)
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
    if not cure.tried:
        return ""
    best = min(cure.tried, key=lambda each: (each.stuck or 0, -each.texts))
    stuck = round((best.stuck or 0) * best.texts)
    return (
        f" Of {counted(len(cure.tried), 'change')} tried on the prompts that loop, the fewest "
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
    return f"What else changed: {'; '.join(costs) or 'nothing that was measured'}."
