"""Sums up a training run in a few sentences, for the top of its report."""

from typing import TYPE_CHECKING

from tokenwheel.probes.novelty import MUCH_LEAKED

if TYPE_CHECKING:
    from tokenwheel.training.report import Trained

MANY_PASSES = 30
CLEAR_CHANGE = 0.02  # as a fraction of the held-out loss


def verdict(trained: "Trained") -> tuple[str, str]:
    """Returns a headline on how the training run went, and sentences that support it."""
    if trained.kept_step == 0:
        return "Training did not help", "No step did better than the weights that it began with."
    if trained.bits_per_byte > trained.unigram_bits_per_byte * (1 - CLEAR_CHANGE):
        return "It does not clearly beat counting letters", (
            f"The model takes {trained.bits_per_byte:.2f} bits per byte. Guessing each byte by how "
            f"common it is takes {trained.unigram_bits_per_byte:.2f}. Train for longer. If the "
            "loss stays high, lower the learning rate."
        )
    if trained.leaked >= MUCH_LEAKED:
        return "The held-out text is not a fair test", (
            f"{trained.leaked:.0%} of it is in the training text too, so the curve cannot tell "
            "learning from reciting. Remove the repeats, and train again."
        )
    if len(trained.curve) < 2:
        return "The run shows no trend", "It was too short to be scored twice."
    losses = [point["bits_per_byte"] for point in trained.curve]
    since = (len(losses) - 1) // 2
    headline, more = "The run ended close to where it was halfway", ""
    if losses[-1] > min(losses) * (1 + CLEAR_CHANGE):
        since = losses.index(min(losses))
        headline, more = "It got worse after its best step", "text"
    elif losses[-1] < losses[since] * (1 - CLEAR_CHANGE):
        headline = "Late in the run, it went on improving"
        more = "time" if trained.passes < MANY_PASSES else "text"
    early, late = (f"{losses[at]:.2f} at step {trained.curve[at]['step']:,}" for at in (since, -1))
    advice = f" More {more} may help." if more else ""
    return headline, f"The curve of held-out bits per byte has {early}, and {late}.{advice}"
