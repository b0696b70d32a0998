"""How near a row is to the reference text, in repetition, surprise and real words."""

import math

from tokenwheel.comparison.rows import Row
from tokenwheel.measures.intervals import overlap

# Gaps that count the same.
REP_GAP = 0.02
STUCK_GAP = 0.05
REAL_WORDS_GAP = 0.005
LOG_PERPLEXITY_GAP = 0.1
LIKENESS = "rep_4", "stuck", "perplexity", "real_words"
# A small model knows only its training text's words, so those that it makes up are rubbish.
MIN_REAL_WORDS = 0.9
# Where most of the reference's own words are new, as in a list of names, new words are no fault.
MIN_REFERENCE_WORDS = 0.5


def _words_matter(row: Row, human: Row | None) -> bool:
    if human and human.real_words is not None and human.real_words < MIN_REFERENCE_WORDS:
        return False
    return row.real_words is not None


def is_garbled(row: Row, human: Row | None) -> bool:
    """Whether the row makes up so many words that it can never be called best."""
    return _words_matter(row, human) and (row.real_words or 0) < MIN_REAL_WORDS


def _gaps(row: Row, human: Row) -> dict[str, float]:
    """Fewer loops than the reference has, or more real words, are no gap."""
    gaps = {"stuck": max(0, (row.stuck or 0) - (human.stuck or 0)) / STUCK_GAP}
    if human.rep_4 is not None:
        gaps["rep_4"] = (1 if row.rep_4 is None else row.rep_4 - human.rep_4) / REP_GAP
    if human.perplexity is not None:
        gaps["perplexity"] = math.log((row.perplexity or 1) / human.perplexity) / LOG_PERPLEXITY_GAP
    if _words_matter(row, human):
        shortfall = (human.real_words or 0) - (row.real_words or 0)
        gaps["real_words"] = max(0, shortfall) / REAL_WORDS_GAP
    return gaps


def distance(row: Row, human: Row) -> float:
    return math.hypot(*_gaps(row, human).values())


def is_too_tame(row: Row, human: Row) -> bool:
    """Whether more randomness would bring the row nearer."""
    gaps = _gaps(row, human)
    if is_garbled(row, human):
        return False
    if row.perplexity and human.perplexity:
        return -gaps["perplexity"] > gaps.get("real_words", 0)
    return (row.rep_4 or 0) > (human.rep_4 or 0)


def differing(row: Row, human: Row) -> list[str]:
    """The measures in which the row is clearly off: its interval misses the reference's."""
    gaps = _gaps(row, human)
    known = [key for key in LIKENESS if gaps.get(key) and key in human.intervals]
    keys = [key for key in known if not overlap(human.intervals[key], row.intervals.get(key))]
    if is_garbled(row, human) and "real_words" not in keys:
        keys.append("real_words")
    return keys
