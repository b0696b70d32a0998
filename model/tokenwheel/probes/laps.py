"""Splits the tokens of a stuck text into laps, which are the copies of its repeated phrase."""

import bisect
import itertools
import math
import re
from typing import NamedTuple

import numpy as np

from tokenwheel.decoding.samples import Sample
from tokenwheel.measures.loops import CALENDAR, Loop, find_loop

LONGEST_LAP = 2_000  # tokens
MOST_LAPS = 12


class Laps(NamedTuple):
    edges: list[int]  # the token at which each lap begins, and then the end of the last
    exact: bool  # each lap is a copy of the one before it, but for any counter


def is_stuck(sample: Sample) -> bool:
    # measures/stuck.py would give the same answer, but importing it slows every `generate`.
    cut_off = sample.finish_reason == "length"
    return sample.finish_reason == "loop" or find_loop(sample.text, cut_off) is not None


def find_laps(texts: list[str], loop: Loop) -> Laps:
    """Returns the token positions at which each repetition (lap) of a loop begins.

    `texts` holds the text of each token. It looks for exact repeats, and then for repeats that
    differ only in a counter. If neither covers most of the loop, it splits the loop into equal
    parts about as long as `loop.phrase`.
    """
    ends = list(itertools.accumulate(map(len, texts)))
    stuck = bisect.bisect(ends, loop.start)
    found = bisect.bisect(ends, loop.found_at)
    for units in (dict(enumerate(texts)), _without_counters(texts)):
        places = [*units, len(texts)]
        start, end, period = _longest_repeat(list(units.values()), bisect.bisect(places, stuck))
        if places[end] - places[start] > (found - stuck) / 2:
            # The repeat may take in the full stop before it, but a lap reads better from a word.
            spare = range(start, min(start + period, end - period + 1))
            start = next((at for at in spare if re.search(r"\w", texts[places[at]])), start)
            return Laps(places[start - period : end + 1 : period][: MOST_LAPS + 1], exact=True)
    start = min(max(stuck, 1), len(texts) - 1)
    phrase = math.ceil(len(loop.phrase) * len(texts) / ends[-1])
    period = max(1, min(phrase, start, len(texts) - start))
    return Laps(list(range(start - period, len(texts) + 1, period))[: MOST_LAPS + 1], exact=False)


def _without_counters(texts: list[str]) -> dict[int, str]:
    """Returns the tokens' texts by position, with each number, weekday or month replaced by "0".

    A number that spans several tokens gets only one entry.
    """
    units = {}
    for at, text in enumerate(texts):
        if not (at and text.isdigit() and texts[at - 1].strip().isdigit()):
            units[at] = "0" if text.strip().isdigit() or text.strip() in CALENDAR else text
    return units


def _longest_repeat(units: list[str], after: int) -> tuple[int, int, int]:
    """Finds the longest stretch in which each item equals the item `period` positions earlier.

    Returns (start, end, period). The stretch must be at least one period long, and must not end
    before position `after`.
    """
    numbers = np.unique(units, return_inverse=True)[1]
    runs = [(0, 0, 1)]
    for period in range(1, min(LONGEST_LAP, len(units) // 2) + 1):
        repeats = bytes(period) + (numbers[period:] == numbers[:-period]).tobytes()
        whole_laps = re.finditer(b"\x01{%d,}" % period, repeats)
        runs += [(*run.span(), period) for run in whole_laps if run.end() >= after]
    return max(runs, key=lambda run: run[1] - run[0])
