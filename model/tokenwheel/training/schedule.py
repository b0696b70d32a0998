"""What changes as a run goes from fraction 0 to fraction 1, and how the fraction is told."""

import time
from dataclasses import dataclass

from tokenwheel.training.settings import Plan

WARM_UP_STEPS = 10
COOLING_SHARE = 0.7
FINAL_LR_SCALE = 0.15  # not zero: averaging the weights removes the noise that is left
AVERAGED_SHARE = 0.05  # the average reaches back over about this much of the run so far
EARLY_SHARE = 0.7  # short windows are cheaper, and teach most of what there is to learn
LONG_EVERY = 8  # so that a run stopped early has still learnt its whole context
SPLITTING_END = 0.85  # after it, the model sees text as the tokenizer really cuts it
BATCH_SCALES = 0.5, 1, 1.5  # in each third: early steps gain from being many, late ones from calm
LOOK_AHEAD_SHARE = 0.6  # after it, the loss is on the next piece alone


def lr_scale(step: int, fraction: float) -> float:
    """The share of the full learning rates."""
    warming = (step + 1) / WARM_UP_STEPS
    cooling = FINAL_LR_SCALE + (1 - FINAL_LR_SCALE) * (1 - fraction) / COOLING_SHARE
    return min(1, warming, cooling)


def window_length(plan: Plan, step: int, fraction: float) -> int:
    early = fraction < EARLY_SHARE and (step + 1) % LONG_EVERY != 0
    return plan.early_context if early else plan.context


def batch_scale(plan: Plan, fraction: float) -> float:
    stage = min(int(fraction * len(BATCH_SCALES)), len(BATCH_SCALES) - 1)
    return BATCH_SCALES[stage] if plan.growing_batch else 1


def look_ahead(plan: Plan, fraction: float) -> float:
    """The share of the loss that is on the piece after next."""
    return plan.look_ahead * max(0, 1 - fraction / LOOK_AHEAD_SHARE)


def averaging_rate(step: int) -> float:
    return 1 / (1 + AVERAGED_SHARE * step)


@dataclass(frozen=True)
class Clock:
    """A run ends at its last step, at its deadline, or when it has read the corpus enough."""

    last_step: int | None
    deadline: float | None = None  # on time.monotonic; the other two fields matter only with it
    first_fraction: float = 0.0  # of the run, which was done already when the clock started
    started: float = 0.0

    def fraction(self, step: int) -> float:
        by_steps = step / self.last_step if self.last_step else 0
        if self.deadline is None:
            return by_steps
        spent = (time.monotonic() - self.started) / (self.deadline - self.started)
        by_time = self.first_fraction + (1 - self.first_fraction) * spent
        return min(1, max(by_steps, by_time))
