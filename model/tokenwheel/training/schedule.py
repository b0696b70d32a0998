"""Schedules for the learning rate, the window length and the batch size.

Throughout, `fraction` is how much of the run is done, from 0 to 1.
"""

import time
from dataclasses import dataclass

from tokenwheel.training.settings import Plan

WARM_UP_STEPS = 10
DECAY_FRACTION = 0.7  # the learning rates fall linearly over this last part of the run
FINAL_LR_SCALE = 0.15  # not zero, because averaging the weights removes the noise that is left
AVERAGED_FRACTION = 0.05  # the average of the weights covers about this much of the run so far
SHORT_WINDOWS_END = 0.7  # short windows are cheaper, and teach most of what there is to learn
LONG_EVERY = 8  # steps; so a run that is stopped early has still trained on its whole context
SPLITTING_END = 0.85  # after this, the model sees text only as the tokenizer really splits it
# The batch in each third of the run. Early on more steps help most, and later less noise does.
BATCH_SCALES = 0.5, 1, 1.5
LOOK_AHEAD_END = 0.6  # a model that is stopped before this sometimes skips a token


def lr_scale(step: int, fraction: float) -> float:
    """Returns the multiplier of the learning rates, which warms up, stays at 1 and then decays."""
    warming = (step + 1) / WARM_UP_STEPS
    decaying = FINAL_LR_SCALE + (1 - FINAL_LR_SCALE) * (1 - fraction) / DECAY_FRACTION
    return min(1, warming, decaying)


def window_length(plan: Plan, step: int, fraction: float) -> int:
    early = fraction < SHORT_WINDOWS_END and (step + 1) % LONG_EVERY != 0
    return plan.early_context if early else plan.context


def batch_scale(plan: Plan, fraction: float) -> float:
    stage = min(int(fraction * len(BATCH_SCALES)), len(BATCH_SCALES) - 1)
    return BATCH_SCALES[stage] if plan.growing_batch else 1


def look_ahead(plan: Plan, fraction: float) -> float:
    """Returns the fraction of the gradient that comes from predicting the token after next."""
    return plan.look_ahead * max(0, 1 - fraction / LOOK_AHEAD_END)


def averaging_rate(step: int) -> float:
    """Returns how far the running average moves towards the current weights in this step."""
    return 1 / (1 + AVERAGED_FRACTION * step)


@dataclass(frozen=True)
class Clock:
    """Measures a run's progress towards its last step or its deadline, whichever comes first."""

    last_step: int | None
    deadline: float | None = None  # on time.monotonic; the fields below matter only with it
    first_fraction: float = 0.0  # how much of the run was already done when the clock started
    started: float = 0.0

    def fraction(self, step: int) -> float:
        by_steps = step / self.last_step if self.last_step else 0
        if self.deadline is None:
            return by_steps
        spent = (time.monotonic() - self.started) / (self.deadline - self.started)
        by_time = self.first_fraction + (1 - self.first_fraction) * spent
        return min(1, max(by_steps, by_time))
