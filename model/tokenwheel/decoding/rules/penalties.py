"""The penalties that discourage repetition. Each takes one row of logits and the text so far."""

import numpy as np

from tokenwheel.decoding.texts import Text
from tokenwheel.protocol import Floats, Ints

LONGEST_MATCH = 256  # DRY counts a repeat up to this length, so that its power stays finite.


def repetition_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Lowers the logit of each token in the prompt or output by a factor (Keskar et al. 2019)."""
    ids = text.recent_ids()
    seen = ids[ids >= 0]
    before = logits[seen]
    logits = logits.copy()
    logits[seen] = np.where(before < 0, before * penalty, before / penalty)
    return logits


def presence_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Subtracts `penalty` from the logit of each token in the output, as OpenAI's API does."""
    times = np.bincount(text.recent_output(), minlength=len(logits))
    return np.where(times > 0, logits - penalty, logits)


def frequency_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Subtracts `penalty` from a token's logit once for each time that it is in the output."""
    times = np.bincount(text.recent_output(), minlength=len(logits))
    return logits - penalty * times


def no_repeat_ngram(logits: Floats, text: Text, size: int) -> Floats:
    """Bans each token that would complete an n-gram of this size that the text already has."""
    ids = text.recent_ids()
    logits = logits.copy()
    logits[ids[_repeats(ids, size - 1)]] = -np.inf
    return logits


def dry(logits: Floats, text: Text, multiplier: float, base: float, allowed_length: int) -> Floats:
    """Applies the DRY ("don't repeat yourself") penalty to tokens that would extend a repeat.

    llama.cpp stops a match at a line end. We do not, because a loop of short lines would escape.
    """
    ids = text.recent_ids()
    positions = _repeats(ids, allowed_length)
    if len(positions) == 0:
        return logits
    lengths = _repeat_lengths(ids, positions)
    penalties = np.zeros(len(logits))
    np.maximum.at(
        penalties, ids[positions], dry_penalties(lengths, multiplier, base, allowed_length)
    )
    return logits - penalties


def dry_penalties(lengths: Ints, multiplier: float, base: float, allowed_length: int) -> Floats:
    excess = lengths - allowed_length
    return np.where(excess < 0, 0, multiplier * base**excess)


def _repeats(ids: Ints, length: int) -> Ints:
    """Finds earlier occurrences of the last `length` ids, and returns the position after each."""
    if length == 0:
        return np.flatnonzero(ids >= 0)
    positions = length + np.flatnonzero(ids[length - 1 : -1] == ids[-1:])
    for back in range(2, length + 1):
        if len(positions):
            positions = positions[ids[positions - back] == ids[-back]]
    return positions[ids[positions] >= 0]


def _repeat_lengths(ids: Ints, positions: Ints) -> Ints:
    """Returns, for each position, how many ids just before it match the end of the text."""
    back = np.arange(1, min(LONGEST_MATCH + 1, len(ids)) + 1)
    earlier = positions[:, None] - back
    differs = (earlier < 0) | (ids[earlier] != ids[-back])
    differs[:, -1] = True  # This ends a match that is as long as the limit.
    lengths: Ints = differs.argmax(axis=1)
    return lengths
