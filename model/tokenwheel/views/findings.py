"""Puts the results of `reinforce` and `calibrate` into sentences for the terminal and reports."""

from tokenwheel.measures.intervals import wilson
from tokenwheel.probes.calibration import TEMPERATURES, Bin, Calibration, limit_reached
from tokenwheel.probes.quiz import LETTERS
from tokenwheel.probes.reinforcement import CLEAR_RISE, Reinforcement
from tokenwheel.progress import counted
from tokenwheel.views.terminal import whole_percent

SMALL_ECE = 0.02  # ECE is the expected calibration error.
# An ECE is put down to chance if it is at most this many times a perfectly calibrated model's.
NOISE_FACTOR = 1.5
# The title and the meaning of each column of the table that `reinforce` shows.
COPY_COLUMNS = {
    "probability": ("mean probability", "the average probability of the copy's pieces"),
    "favourite_rate": ("favourite pieces", "the share of the copy's pieces that ranked first"),
    "whole_rate": ("written by greedy", "the share of sentences with every piece ranked first"),
    "first_probability": ("first piece probability", "the probability of the copy's first piece"),
    "first_favourite_rate": ("first piece favourite", "how often that piece was ranked first"),
}


def reinforcement_finding(result: Reinforcement) -> str:
    """Describes how a sentence's probability changed as the sentence was repeated.

    The probability of a new sentence in the same position is given for comparison.
    """
    first, last = result.copies[0].probability, result.copies[-1].probability
    fresh_first, fresh_last = result.control[0].probability, result.control[-1].probability
    drift = max(0, fresh_last - fresh_first)  # Any text may grow likelier as its context grows.
    is_clear = min(last - first - drift, last - fresh_last) >= CLEAR_RISE
    verdict = "Repeating a sentence makes it likelier. " if is_clear else ""
    return (
        f"{verdict}The mean probability is {whole_percent(first)} at copy 1 and "
        f"{whole_percent(last)} at copy {len(result.copies)}, where a fresh sentence has "
        f"{whole_percent(fresh_last)}. {_written_by_greedy(result)}"
    )


def _written_by_greedy(result: Reinforcement) -> str:
    last = result.copies[-1]
    peak = max(reversed(result.copies), key=lambda copy: copy.whole_rate)
    if not peak.whole_rate:
        return "Greedy would not write any of the copies in full."
    fall = "" if peak is last else f", and {whole_percent(last.whole_rate)} at copy {last.number}"
    return (
        f"Greedy would write {whole_percent(peak.whole_rate)} of the sentences in full at copy "
        f"{peak.number}{fall}."
    )


def bin_in_words(each: Bin) -> str:
    times = counted(each.count, "time")
    return f"said {whole_percent(each.said)}, right {whole_percent(each.right)} of {times}"


def calibration_finding(result: Calibration) -> str:
    if result.ece_before <= NOISE_FACTOR * result.ece_perfect:
        verdict = "These cases cannot show any fault in its calibration"
    elif result.ece_before < SMALL_ECE:
        verdict = "Close to calibrated"
    elif abs(gap := result.confidence_before - result.accuracy) < result.ece_before / 2:
        verdict = "Too sure in some places and too unsure in others"
    else:
        verdict = "Too sure of itself" if gap > 0 else "Not sure enough of itself"
    return (
        f"{verdict}: on average the model was {whole_percent(result.confidence_before)} sure, and "
        f"it was right {whole_percent(result.accuracy)} of {counted(result.cases, 'time')}."
    )


def calibration_details(result: Calibration) -> list[str]:
    details = [
        "The mean gap between its confidence and how often it was right (ECE) is "
        f"{result.ece_before:.3f}. A perfectly calibrated model would show about "
        f"{result.ece_perfect:.3f} on this many cases.",
        f"A temperature of {result.fitted_temperature:.2f}, fitted on {result.fitted_on:,} other "
        f"cases, makes the gap {result.ece_after:.3f}. No temperature changes the favourite.",
    ]
    if limit_reached(result.fitted_temperature):
        low, high = TEMPERATURES
        details.append(f"The fit ended at the edge of the range it searches, {low:g} to {high:g}.")
    chance = 1 / len(LETTERS)
    if result.task == "quiz" and wilson(result.accuracy, result.cases)[0] <= chance:
        details.append(f"Guessing is right {chance:.0%} of the time; this is not clearly better.")
    return details
