"""What the instruments say, in sentences. Each is computed from the data, so it may say "no"."""

from tokenwheel.measures.intervals import wilson
from tokenwheel.probes.calibration import TEMPERATURES, Bin, Calibration
from tokenwheel.probes.quiz import LETTERS
from tokenwheel.probes.reinforcement import CLEAR_RISE, Reinforcement
from tokenwheel.progress import counted

TRAPPED = 0.5
SMALL_ECE = 0.02
NOISE_FACTOR = 1.5  # an ECE within this many times chance's is no evidence


def reinforcement_finding(result: Reinforcement) -> str:
    first = result.copies[0]
    last = result.copies[-1]
    control = result.control[-1].probability
    drift = control - result.control[0].probability
    change = (
        f"its pieces' mean probability goes from {first.probability:.0%} at the first copy to "
        f"{last.probability:.0%} at copy {last.number} "
        f"(fresh sentences: {control:.0%})."
    )
    trapped = next((copy for copy in result.copies if copy.whole_rate >= TRAPPED), None)
    if last.probability - first.probability - drift < CLEAR_RISE:
        if trapped:
            return (
                f"Greedy is in a rut: from copy {trapped.number} it would write half or more of "
                f"the sentences again, whole. Yet repeating adds little: {change}"
            )
        return (
            f"Repeating a sentence does little here: {change} "
            "This model hardly copies from its context."
        )
    if last.probability - control < CLEAR_RISE:
        return f"Repeating makes it hardly likelier than a fresh sentence: {change}"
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
