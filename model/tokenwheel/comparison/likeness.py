"""Compares generated text with reference text by its repetition, perplexity and real words."""

import math
from collections.abc import Iterable

from tokenwheel.comparison.rows import Row
from tokenwheel.measures.intervals import overlap

# For each measure, the difference that counts as a distance of 1. Perplexity is on a log scale.
UNITS = {"rep_4": 0.02, "stuck": 0.05, "real_words": 0.005, "perplexity": 0.1}
# A reader would not notice a smaller difference than this, however exactly it is measured.
NOTICEABLE = {
    "rep_4": 0.03,
    "stuck": 0.05,
    "real_words": 0.02,
    "perplexity": math.log(1.25),
    "distinct_2": 0.1,
}
# A small model knows only the words of its training text, so any others are nonsense. The limit is
# relative to the reference's rate of real words, since that depends on the language and the corpus.
MIN_REAL_WORDS = 0.9
MIN_REFERENCE_WORDS = 0.5
MOSTLY_STUCK = 0.25  # a row with this fraction of stuck texts is never called the nearest


def words_matter(reference: Row) -> bool:
    """Returns whether the reference text has enough real words for their rate to show quality.

    A list of names, for example, does not.
    """
    return (reference.real_words or 0) >= MIN_REFERENCE_WORDS


def is_garbled(row: Row, reference: Row | None) -> bool:
    """Returns whether the row has a much lower rate of real words than the reference has."""
    if reference is None or row.real_words is None or not words_matter(reference):
        return False
    return row.real_words < MIN_REAL_WORDS * (reference.real_words or 0)


def keys_of(reference: Row) -> list[str]:
    """Returns the names of the measures from which the distance to `reference` is computed."""
    known = [key for key in UNITS if getattr(reference, key) is not None]
    return [key for key in known if key != "real_words" or words_matter(reference)]


def _difference(key: str, value: float | None, reference: Row) -> float:
    target: float = getattr(reference, key)
    if key == "perplexity":
        return math.log((value or 1) / target)
    # More real words than the reference has, or fewer loops, count as no difference.
    if key == "real_words":
        return max(0, target - (value or 0))
    if key == "stuck":
        return max(0, (value or 0) - target)
    return UNITS[key] if value is None else value - target


def _gap(key: str, value: float | None, reference: Row) -> float:
    return _difference(key, value, reference) / UNITS[key]


def distance(row: Row, reference: Row) -> float:
    """Returns the Euclidean distance between the rows, with each measure scaled by UNITS."""
    return math.hypot(*(_gap(key, getattr(row, key), reference) for key in keys_of(reference)))


def is_clearly_nearer(rival: Row, row: Row, reference: Row) -> bool:
    """Returns whether `rival` is nearer to the reference than `row` is, beyond sampling error.

    `row` is given the most favourable value in each of its confidence intervals. The rival must
    still be nearer overall, and better by a NOTICEABLE amount in at least one measure.
    """
    best_gaps = []
    is_noticeable = False
    for key in keys_of(reference):
        value = getattr(row, key)
        if key in row.intervals:  # take the value in its interval that is nearest to the reference
            low, high = row.intervals[key]
            value = min(max(getattr(reference, key), low), high)
        best_gaps.append(_gap(key, value, reference))
        own = abs(_difference(key, value, reference))
        rivals = abs(_difference(key, getattr(rival, key), reference))
        is_noticeable = is_noticeable or own - rivals >= NOTICEABLE[key]
    return is_noticeable and distance(rival, reference) < math.hypot(*best_gaps)


def nearest(rows: Iterable[Row], reference: Row) -> Row | None:
    """Returns the row nearest to the reference, ignoring rows that are garbled or often stuck."""
    sensible = [row for row in rows if not is_garbled(row, reference)]
    usable = [row for row in sensible if (row.stuck or 0) < MOSTLY_STUCK]
    return min(usable, key=lambda row: distance(row, reference), default=None)


def needs_more_randomness(row: Row, reference: Row) -> bool:
    """Returns whether more random sampling would bring the row nearer to the reference."""
    if is_garbled(row, reference):
        return False
    if row.perplexity and reference.perplexity:
        gaps = {key: _gap(key, getattr(row, key), reference) for key in keys_of(reference)}
        return -gaps["perplexity"] > gaps.get("real_words", 0)
    return (row.rep_4 or 0) > (reference.rep_4 or 0)


def differing(row: Row, reference: Row) -> list[str]:
    """Returns the names of the measures in which `row` clearly differs from `reference`.

    A difference must be large enough for a reader to notice, and exceed the sampling error.
    """
    keys = []
    # distinct_2 depends on the number of texts, so it is compared only if the numbers are equal.
    variety = ["distinct_2"] if len(row.prompt_numbers) == len(reference.prompt_numbers) else []
    for key in keys_of(reference) + variety:
        is_known = key in row.intervals and key in reference.intervals
        is_certain = is_known and not overlap(row.intervals[key], reference.intervals[key])
        if is_certain and abs(_difference(key, getattr(row, key), reference)) >= NOTICEABLE[key]:
            keys.append(key)
    return keys
