"""What a training run came to, in a sentence that is computed from its curve."""

from typing import TYPE_CHECKING

from tokenwheel.probes.novelty import MUCH_LEAKED

if TYPE_CHECKING:
    from tokenwheel.training.report import Trained

MUCH_COPIED = 0.3
MANY_PASSES = 30
CLEAR_CHANGE = 0.02  # as a share of the held-out loss


def verdict(trained: "Trained") -> tuple[str, str]:
    """Returns a headline, and the reason with what to do."""
    losses = [point["bits_per_byte"] for point in trained.curve] or [trained.bits_per_byte]
    best = min(losses)
    if trained.kept_step == 0:
        return "It learnt nothing", "No step did better than the weights that the run began with."
    if best > trained.unigram_bits_per_byte * (1 - CLEAR_CHANGE):
        return "It learnt nothing", (
            f"Counting letters does as well: {trained.unigram_bits_per_byte:.2f} bits per byte. "
            "If the text has a pattern to learn, give it more time, or a lower learning rate."
        )
    if trained.leaked >= MUCH_LEAKED:
        return "It may have learnt its text by heart", (
            f"{trained.leaked:.0%} of the held-out text is in the training text too, so the curve "
            "cannot tell learning from reciting. Remove the repeats, and train again."
        )
    if trained.too_little_text:
        return "There is too little text", (
            "A new model needs some 100 kB to learn words from. More time will not help."
        )
    if trained.copied >= MUCH_COPIED:
        return "It learnt its text by heart", (
            f"{trained.copied:.0%} of what it writes is copied. It needs more text, not more time."
        )
    if losses[-1] > best * (1 + CLEAR_CHANGE):
        return "It learnt its text by heart", (
            f"After step {trained.kept_step:,} it got worse on the held-out text, so the weights "
            "of that step were kept. It needs more text, not more time."
        )
    halfway = losses[(len(losses) - 1) // 2]
    gain = 1 - best / halfway
    if trained.passes >= MANY_PASSES or (len(losses) > 2 and gain < CLEAR_CHANGE):
        return "It learnt, and has levelled off", (
            f"It read the text {trained.passes:.1f} times, and the run's second half lowered the "
            f"held-out loss by {gain:.1%}. More text would help more than more time."
        )
    return "It learnt, and more time would help", (
        f"The run's second half still lowered the held-out loss by {gain:.1%}."
    )
