"""Cuts a stuck text into its laps, at the edges of tokens."""

import itertools
import re
from collections.abc import Sequence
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
    cut_off = sample.finish_reason == "length"
    return sample.finish_reason == "loop" or find_loop(sample.text, cut_off) is not None


def find_laps(texts: Sequence[str], loop: Loop) -> Laps:
    """`texts` has each token's text. Lap 1 is the first time that the phrase was written."""
    # A counter may have more tokens in one lap than in the last, so a number is one unit.
    keys = ["0" if text.strip().isdigit() or text.strip() in CALENDAR else text for text in texts]
    places = [at for at, key in enumerate(keys) if not (at and key == keys[at - 1] == "0")]
    offsets = list(itertools.accumulate(map(len, texts), initial=0))
    unit_offsets = [offsets[at] for at in places]
    stuck, found = np.searchsorted(unit_offsets, [loop.start, loop.found_at]).tolist()
    start, end, period = _longest_repeat([keys[at] for at in places], stuck)
    exact = end - start > (found - stuck) / 2
    if exact:
        # The repeat may take in the full stop before it, but a lap reads better from a word.
        spare = range(start, min(start + period, end - period + 1))
        start = next((at for at in spare if re.search(r"\w", keys[places[at]])), start)
    else:
        start = int(np.clip(stuck, 1, len(places) - 1))
        end = len(places)
        phrase = round(len(loop.phrase) * len(places) / offsets[-1])
        period = max(1, min(phrase, start, end - start))
    edges = [*places, len(texts)][start - period : end + 1 : period]
    return Laps(edges[: MOST_LAPS + 1], exact)


def _longest_repeat(units: list[str], after: int) -> tuple[int, int, int]:
    """The start, end and period of the longest run of units that each repeat an earlier one."""
    numbers = np.unique(units, return_inverse=True)[1]
    runs = [(0, 0, 1)]
    for period in range(1, min(LONGEST_LAP, len(units) // 2) + 1):
        repeats = bytes(period) + (numbers[period:] == numbers[:-period]).tobytes()
        whole_laps = re.finditer(b"\x01{%d,}" % period, repeats)
        runs += [(*run.span(), period) for run in whole_laps if run.end() > after]
    return max(runs, key=lambda run: run[1] - run[0])
