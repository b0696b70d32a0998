"""95 % intervals over prompts. A bootstrap would not do: its duplicates look like repetition."""

import math
from collections.abc import Callable

import numpy as np

from tokenwheel.measures.variety import Chosen
from tokenwheel.protocol import Ints

Interval = tuple[float, float]
Statistic = Callable[[Chosen], float | None]
Z = 1.96
# Student's t at 97.5 %, for 1 to 19 degrees of freedom.
T = (12.71, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228,
     2.201, 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101, 2.093)  # fmt: skip
GROUPS = len(T) + 1  # a fixed number keeps the work linear in the number of prompts
ENOUGH_PROMPTS = 20  # with fewer, the intervals are too wide to conclude much
MAX_SPREAD = 30.0  # on a log scale; keeps the interval of two wild values finite


def wilson(rate: float, trials: float) -> Interval:
    centre = rate + Z**2 / (2 * trials)
    spread = Z * math.sqrt(rate * (1 - rate) / trials + Z**2 / (4 * trials**2))
    low, high = ((centre + sign * spread) / (1 + Z**2 / trials) for sign in (-1, 1))
    return max(0.0, min(low, rate)), min(1.0, max(high, rate))


def jackknife(statistic: Statistic, value: float, prompts: Ints, is_share: bool) -> Interval | None:
    """Leaves out one group of prompts at a time. `prompts` has each text's prompt number.

    The interval is even on a log scale (log odds for a share), since these measures are skewed.
    """
    groups = prompts % GROUPS
    without = [statistic(groups != group) for group in np.unique(groups)]
    if len(without) < 2 or None in without:
        return None
    error = T[len(without) - 2] * math.sqrt((len(without) - 1) * np.var(np.array(without)))
    scale = value * (1 - value) if is_share else value
    if scale <= 0:
        return max(0.0, value - error), min(value + error, 1.0 if is_share else math.inf)
    factor = math.exp(min(error / scale, MAX_SPREAD))
    low = value / factor
    high = value * factor
    if is_share:
        low = low / (low + 1 - value)
        high = high / (high + 1 - value)
    return min(low, value), max(high, value)


def with_room_for_the_unseen(interval: Interval, share: float, trials: float) -> Interval:
    """A jackknife knows only what was seen, and has no width where every text agrees."""
    low, high = interval
    unseen = wilson(0, trials)[1]
    if share < 0.5:
        return low, max(high, min(1.0, share + unseen))
    return min(low, max(0.0, share - unseen)), high


def sign_test(wins: int, losses: int) -> float:
    """The odds that a fair coin wins at least this often."""
    tosses = wins + losses
    return float(sum(math.comb(tosses, k) for k in range(wins, tosses + 1)) / 2**tosses)


def overlap(first: Interval | None, second: Interval | None) -> bool:
    return bool(first and second and first[0] <= second[1] and second[0] <= first[1])
