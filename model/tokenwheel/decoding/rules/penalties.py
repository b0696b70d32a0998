"""The rules that look back at the text, to keep it from repeating. Each takes one row of logits."""

import numpy as np

from tokenwheel.decoding.texts import Text
from tokenwheel.protocol import Floats, Ints

LONGEST_MATCH = 256  # for DRY: it bounds the work, and keeps the power finite


def repetition_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Lower each token of the prompt or output by a factor (Keskar et al. 2019)."""
    ids = text.recent_ids()
    seen = ids[ids >= 0]
    before = logits[seen]
    logits = logits.copy()
    logits[seen] = np.where(before < 0, before * penalty, before / penalty)
    return logits


def presence_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Subtract `penalty` from each token of the output, as OpenAI's API does."""
    times = np.bincount(text.recent_output(), minlength=len(logits))
    return np.where(times > 0, logits - penalty, logits)


def frequency_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Subtract `penalty` once for each time that a token stands in the output."""
    times = np.bincount(text.recent_output(), minlength=len(logits))
    return logits - penalty * times


def no_repeat_ngram(logits: Floats, text: Text, size: int) -> Floats:
    """Cut each token that would repeat `size` tokens running."""
    ids = text.recent_ids()
    logits = logits.copy()
    logits[ids[_repeats(ids, size - 1)]] = -np.inf
    return logits


def dry(logits: Floats, text: Text, multiplier: float, base: float, allowed_length: int) -> Floats:
    """Don't repeat yourself: the longer the repeat that a token would extend, the more it loses."""
    ids = text.recent_ids()
    places = _repeats(ids, allowed_length)
    if len(places) == 0:
        return logits
    lengths = _repeat_lengths(ids, places)
    penalties = np.zeros(len(logits))
    np.maximum.at(penalties, ids[places], dry_penalties(lengths, multiplier, base, allowed_length))
    return logits - penalties


def dry_penalties(lengths: Ints, multiplier: float, base: float, allowed_length: int) -> Floats:
    """Returns the DRY penalty for extending a repeat of each of these lengths."""
    excess = lengths - allowed_length
    return np.where(excess < 0, 0, multiplier * base**excess)


def _repeats(ids: Ints, length: int) -> Ints:
    """The places of the tokens that have followed the text's last `length` ids before."""
    if length == 0:
        return np.flatnonzero(ids >= 0)
    places = length + np.flatnonzero(ids[length - 1 : -1] == ids[-1:])
    for back in range(2, length + 1):
        if len(places):
            places = places[ids[places - back] == ids[-back]]
    return places[ids[places] >= 0]


def _repeat_lengths(ids: Ints, places: Ints) -> Ints:
    """For each place, how many of the ids just before it equal the text's last ones."""
    back = np.arange(1, min(LONGEST_MATCH + 1, len(ids)) + 1)
    earlier = places[:, None] - back
    differs = (earlier < 0) | (ids[earlier] != ids[-back])
    differs[:, -1] = True  # the longest match ends here
    lengths: Ints = differs.argmax(axis=1)
    return lengths
