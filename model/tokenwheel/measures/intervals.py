"""95 % intervals over prompts. A bootstrap would not do: its duplicates look like repetition."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tokenwheel.measures.variety import Chosen
from tokenwheel.protocol import Ints

Interval = tuple[float, float]
Estimate = tuple[float | None, Interval | None]
Statistic = Callable[[Chosen], float | None]  # of any subset of the texts
Z = 1.96
# Student's t at 97.5 %, for 1 to 19 degrees of freedom.
T = (12.71, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228,
     2.201, 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093)  # fmt: skip
GROUPS = len(T) + 1  # a fixed number keeps the work linear in the number of prompts
ENOUGH_PROMPTS = 20  # with fewer, the intervals are too wide to conclude much
MAX_SPREAD = 30.0  # on a log scale; keeps the interval of two wild values finite


def wilson(value: float, trials: float) -> Interval:
    centre = value + Z**2 / (2 * trials)
    spread = Z * math.sqrt(value * (1 - value) / trials + Z**2 / (4 * trials**2))
    low, high = ((centre + sign * spread) / (1 + Z**2 / trials) for sign in (-1, 1))
    return max(0.0, min(low, value)), min(1.0, max(high, value))


def mean_of(figures: Sequence[float | None]) -> Statistic:
    """The mean of a figure for each text. None leaves a text out."""
    values = np.array(figures, float)
    known = ~np.isnan(values)
    return lambda chosen: float(values[chosen & known].mean()) if (chosen & known).any() else None


def rate(events: Sequence[float | None], prompts: Ints) -> Estimate:
    """How often something happens. `prompts` has each text's prompt, which counts as one trial."""
    known = np.array([event is not None for event in events], bool)
    value = mean_of(events)(known)
    return value, None if value is None else wilson(value, len(set(prompts[known])))


def share(statistic: Statistic, prompts: Ints, trials: float = 0, least: float = 0.0) -> Estimate:
    """A figure from 0 to 1.

    A jackknife knows only what was seen, and has no width where every text agrees. So the interval
    also leaves room for an event that none of so many independent `trials` showed.
    """
    value, interval = _jackknife(statistic, prompts, is_share=True)
    if value is None or interval is None:
        return value, None
    low, high = interval
    unseen = wilson(0, trials)[1] if trials else 0
    if value < 0.5:
        high = max(high, value + unseen)
    else:
        low = min(low, value - unseen)
    return _bounded(value, (low, high), least, 1.0)


def amount(
    statistic: Statistic, prompts: Ints, least: float = 0.0, most: float = math.inf
) -> Estimate:
    value, interval = _jackknife(statistic, prompts, is_share=False)
    if value is None or interval is None:
        return value, None
    return _bounded(value, interval, least, most)


def _bounded(value: float, interval: Interval, least: float, most: float) -> Estimate:
    low, high = interval
    return value, (min(value, max(low, least)), max(value, min(high, most)))


def _jackknife(statistic: Statistic, prompts: Ints, is_share: bool) -> Estimate:
    """Leaves out one group of prompts at a time.

    The interval is even on a log scale (log odds for a share), since these measures are skewed.
    """
    value = statistic(np.ones(len(prompts), bool))
    groups = prompts % GROUPS
    without = [statistic(groups != group) for group in np.unique(groups)]
    if value is None or len(without) < 2 or None in without:
        return value, None
    error = T[len(without) - 2] * math.sqrt((len(without) - 1) * np.var(np.array(without)))
    scale = value * (1 - value) if is_share else value
    if scale <= 0:
        return value, (value - error, value + error)
    factor = math.exp(min(error / scale, MAX_SPREAD))
    low = value / factor
    high = value * factor
    if is_share:
        low = low / (low + 1 - value)
        high = high / (high + 1 - value)
    return value, (low, high)


def sign_test(wins: int, losses: int) -> float:
    """The odds that a fair coin wins at least this often."""
    tosses = wins + losses
    return float(sum(math.comb(tosses, k) for k in range(wins, tosses + 1)) / 2**tosses)


def overlap(first: Interval | None, second: Interval | None) -> bool:
    return bool(first and second and first[0] <= second[1] and second[0] <= first[1])
