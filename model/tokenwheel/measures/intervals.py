"""Computes 95 % confidence intervals, treating the prompts as the independent samples.

It uses Wilson's interval for rates and a jackknife for the rest. A bootstrap would be biased,
because the texts that it duplicates look like repetition to the measures of variety.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tokenwheel.measures.variety import Chosen
from tokenwheel.protocol import Ints

Interval = tuple[float, float]
Estimate = tuple[float | None, Interval | None]
Statistic = Callable[[Chosen], float | None]  # computes a measure on any subset of the texts
Z = 1.96
# Student's t at 97.5 %, for 1 to 19 degrees of freedom.
T = (12.71, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228,
     2.201, 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093)  # fmt: skip
GROUPS = len(T) + 1  # for the jackknife; a fixed number keeps its work linear in the prompts
ENOUGH_PROMPTS = 20  # with fewer, the intervals are too wide to conclude much
MAX_SPREAD = 30.0  # on a log scale; keeps the interval of two wild values finite


def wilson(value: float, trials: float) -> Interval:
    centre = value + Z**2 / (2 * trials)
    spread = Z * math.sqrt(value * (1 - value) / trials + Z**2 / (4 * trials**2))
    low, high = ((centre + sign * spread) / (1 + Z**2 / trials) for sign in (-1, 1))
    return max(0.0, min(low, value)), min(1.0, max(high, value))


def mean_of(figures: Sequence[float | None]) -> Statistic:
    """Returns a function that averages the `figures` that a boolean mask selects, skipping None."""
    values = np.array(figures, float)
    known = ~np.isnan(values)
    return lambda chosen: float(values[chosen & known].mean()) if (chosen & known).any() else None


def rate(events: Sequence[float | None], prompts: Ints) -> Estimate:
    """Returns a rate and its Wilson interval. All the samples of a prompt count as one trial."""
    known = np.array([event is not None for event in events], bool)
    value = mean_of(events)(known)
    return value, None if value is None else wilson(value, len(set(prompts[known])))


def fraction(
    statistic: Statistic, prompts: Ints, trials: float = 0, least: float = 0.0
) -> Estimate:
    """Returns a statistic that lies between 0 and 1, with its jackknife interval.

    If all texts have the same value, a jackknife interval has zero width. So the interval is made
    at least as wide as Wilson's interval for no events in `trials` trials.
    """
    value, interval = _jackknife(statistic, prompts, is_fraction=True)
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
    value, interval = _jackknife(statistic, prompts, is_fraction=False)
    if value is None or interval is None:
        return value, None
    return _bounded(value, interval, least, most)


def _bounded(value: float, interval: Interval, least: float, most: float) -> Estimate:
    low, high = interval
    return value, (min(value, max(low, least)), max(value, min(high, most)))


def _jackknife(statistic: Statistic, prompts: Ints, is_fraction: bool) -> Estimate:
    """Returns a statistic and its interval, by leaving out one group of prompts at a time.

    These measures are skewed, so the interval is symmetric on a log scale (log odds for a
    fraction).
    """
    value = statistic(np.ones(len(prompts), bool))
    groups = prompts % GROUPS
    without = [statistic(groups != group) for group in np.unique(groups)]
    if value is None or len(without) < 2 or None in without:
        return value, None
    error = T[len(without) - 2] * math.sqrt((len(without) - 1) * np.var(np.array(without)))
    scale = value * (1 - value) if is_fraction else value
    if scale <= 0:
        return value, (value - error, value + error)
    factor = math.exp(min(error / scale, MAX_SPREAD))
    low = value / factor
    high = value * factor
    if is_fraction:
        low = low / (low + 1 - value)
        high = high / (high + 1 - value)
    return value, (low, high)


def sign_test(wins: int, losses: int) -> float:
    """Returns the one-sided p-value of a sign test.

    That is the probability of at least `wins` heads in `wins + losses` tosses of a fair coin.
    """
    tosses = wins + losses
    return float(sum(math.comb(tosses, k) for k in range(wins, tosses + 1)) / 2**tosses)


def overlap(first: Interval | None, second: Interval | None) -> bool:
    return bool(first and second and first[0] <= second[1] and second[0] <= first[1])
