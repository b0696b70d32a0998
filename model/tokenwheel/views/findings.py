"""What a result says, in sentences. Each is computed from the data, so it may say "no"."""

from tokenwheel.analysis.calibration import TEMPERATURES, Bin, Calibration
from tokenwheel.analysis.comparison import Comparison
from tokenwheel.analysis.intervals import wilson
from tokenwheel.analysis.quiz import LETTERS
from tokenwheel.analysis.recommendation import distance
from tokenwheel.analysis.reinforcement import Reinforcement
from tokenwheel.analysis.rows import HUMAN, Row
from tokenwheel.progress import counted

CLEAR_RISE = 0.1  # in mean probability, beyond what the control gains
TRAPPED = 0.5
ENOUGH_PROMPTS = 20
NAMED_UNFINISHED = 5
SMALL_ECE = 0.02
NOISE_FACTOR = 1.5  # an ECE within this many times chance's is no evidence


def comparison_finding(comparison: Comparison) -> str:
    human = comparison.row(HUMAN)
    rows = [row for row in comparison.rows if row is not human and row.rep_4 is not None]
    if not rows:
        return "No strategy has texts long enough to measure their repetition."
    most, least = (pick(rows, key=lambda row: row.rep_4 or 0) for pick in (max, min))
    finding = f"With {most.name}, {most.rep_4:.1%} of 4-{comparison.unit} phrases are repeats"
    against = [f"{least.rep_4:.1%} with {least.name}"] if least is not most else []
    if human and human.rep_4 is not None:
        against.append(f"{human.rep_4:.1%} in human text")
    finding += f", against {' and '.join(against)}." if against else "."
    if human and len(rows) > 1 and not comparison.recommendation:
        closest = min(rows, key=lambda row: distance(row, human))
        finding += f" Closest to human in repetition and perplexity is {closest.name}."
    return finding


def recommendation_finding(comparison: Comparison) -> str:
    if not (found := comparison.recommendation):
        return ""
    verdict = (
        "Confirmed on {}: its rep_4 and perplexity intervals overlap the human ones."
        if found.confirmed
        else "Not confirmed on {}: it is the nearest tried, but still differs from the human row."
    )
    if found.confirmed and len(comparison.prompts) < ENOUGH_PROMPTS:
        verdict += " So few prompts give wide intervals, so this is weak evidence."
    return (
        f"Recommended: {found.flags} (the best of {len(found.tried)} settings on "
        f"{counted(found.search_prompts, 'prompt')}). "
        f"{verdict.format(f'{len(comparison.prompts)} others')}"
    )


def comparison_setting(comparison: Comparison) -> str:
    if not comparison.prompts:
        return (
            ", ".join(f"{row.name}: {counted(len(row.texts), 'text')}" for row in comparison.rows)
            + "."
        )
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


def comparison_caveats(comparison: Comparison) -> list[str]:
    caveats = []
    if short := {row.name: n for row in comparison.rows if (n := row.too_short.get("rep_4"))}:
        counts = ", ".join(f"{count} of {name}" for name, count in short.items())
        hint = " For short texts, or a script without spaces, give --unit token."
        mostly = 2 * sum(short.values()) > sum(len(row.texts) for row in comparison.rows)
        caveats.append(
            f"Too short for rep_4, and left out: {counts}."
            f"{hint * (mostly and comparison.unit == 'word')}"
        )
    if comparison.samples > 1:
        caveats.append(
            "distinct_2 and self-BLEU pool all the samples, so those of one prompt count against "
            "each other."
        )
    if len({len(row.texts) for row in comparison.rows}) > 1:
        caveats.append(
            "distinct_2 and self-BLEU compare only between rows with equally many texts."
        )
    if comparison.unfinished:
        named, more = (
            comparison.unfinished[:NAMED_UNFINISHED],
            comparison.unfinished[NAMED_UNFINISHED:],
        )
        rest = f"; and {len(more)} more" if more else ""
        caveats.append(f"Interrupted before: {'; '.join(named)}{rest}.")
    return caveats


def reinforcement_finding(result: Reinforcement) -> str:
    first, last = result.copies[0], result.copies[-1]
    drift = result.control[-1].probability - result.control[0].probability
    change = (
        f"its pieces' mean probability goes from {first.probability:.2f} at the first copy to "
        f"{last.probability:.2f} at copy {last.number} "
        f"(fresh sentences: {result.control[-1].probability:.2f})."
    )
    if last.probability - first.probability - drift < CLEAR_RISE:
        return (
            f"Repeating a sentence does little here: {change} "
            "This model hardly copies from its context."
        )
    trapped = next((copy for copy in result.copies if copy.whole_rate >= TRAPPED), None)
    if trapped:
        return (
            f"A repeated sentence feeds itself: {change} From copy {trapped.number}, "
            "greedy would write half or more of the sentences again, whole."
        )
    share = f"only {last.whole_rate:.0%}" if last.whole_rate else "none"
    return (
        f"A repeated sentence feeds itself: {change} Even so, greedy would write "
        f"{share} of the sentences again, whole."
    )


def bin_in_words(each: Bin) -> str:
    return f"said {each.said:.0%}, right {each.right:.0%} of {counted(each.count, 'time')}"


def calibration_finding(result: Calibration) -> str:
    if result.ece_before <= NOISE_FACTOR * result.ece_perfect:
        verdict = "As well calibrated as this many cases can show"
    elif result.ece_before < SMALL_ECE:
        verdict = "Close to calibrated"
    elif abs(gap := result.confidence_before - result.accuracy) < result.ece_before / 2:
        verdict = "Too sure in some places and too unsure in others"
    else:
        verdict = "Too sure of itself" if gap > 0 else "Less sure than it could be"
    return (
        f"{verdict}: on average the model said {result.confidence_before:.0%}, and was right "
        f"{result.accuracy:.0%} of {counted(result.cases, 'time')}."
    )


def calibration_details(result: Calibration) -> list[str]:
    details = [
        f"ECE, the mean gap between said and right, is {result.ece_before:.3f}. A perfectly "
        f"calibrated model would show about {result.ece_perfect:.3f} on this many cases.",
        f"A temperature of {result.fitted_temperature:.2f}, fitted on {result.fitted_on:,} other "
        f"cases, makes it {result.ece_after:.3f}. No temperature changes the favourite.",
    ]
    if result.fitted_temperature > 0.99 * TEMPERATURES[1]:
        details.append("That is the highest temperature tried: an even wheel fits best.")
    chance = 1 / len(LETTERS)
    if result.task == "quiz" and wilson(result.accuracy, result.cases)[0] <= chance:
        details.append(f"Guessing is right {chance:.0%} of the time; this is not clearly better.")
    return details
