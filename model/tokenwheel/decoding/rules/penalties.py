"""The rules that look back at the text, to keep it from repeating. Each takes one row of logits."""

from collections.abc import Iterator

import numpy as np

from tokenwheel.decoding.texts import Text
from tokenwheel.protocol import Floats, Ints

LONGEST_MATCH = 256  # for DRY: it bounds the work, and keeps the power finite


def repetition_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Lower each token of the prompt or output by a factor (Keskar et al. 2019)."""
    seen = np.bincount(text.all_ids(), minlength=len(logits)) > 0
    lowered = np.where(logits < 0, logits * penalty, logits / penalty)
    return np.where(seen, lowered, logits)


def presence_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Subtract `penalty` from each token of the output, as OpenAI's API does."""
    times = np.bincount(text.written_ids(), minlength=len(logits))
    return np.where(times > 0, logits - penalty, logits)


def frequency_penalty(logits: Floats, text: Text, penalty: float) -> Floats:
    """Subtract `penalty` once for each time that a token stands in the output."""
    times = np.bincount(text.written_ids(), minlength=len(logits))
    return logits - penalty * times


def no_repeat_ngram(logits: Floats, text: Text, size: int) -> Floats:
    """Cut each token that would repeat `size` tokens running."""
    logits = logits.copy()
    for length, followers in _followers(text.all_ids(), size - 1):
        if length == size - 1:
            logits[followers] = -np.inf
    return logits


def dry(logits: Floats, text: Text, multiplier: float, base: float, allowed_length: int) -> Floats:
    """Don't repeat yourself: the longer the repeat that a token would extend, the more it loses."""
    penalties = np.zeros(len(logits))
    for length, followers in _followers(text.all_ids(), LONGEST_MATCH):
        if length >= allowed_length:
            penalties[followers] = multiplier * base ** (length - allowed_length)
    return logits - penalties


def _followers(ids: Ints, longest: int) -> Iterator[tuple[int, Ints]]:
    """For the text's last 0, 1, 2… ids: the ids that followed where those stood before."""
    yield 0, ids
    if len(ids) < 2:
        return
    places = 1 + np.flatnonzero(ids[:-1] == ids[-1])
    for length in range(1, longest + 1):
        places = places[places >= length]
        if len(places) == 0:
            return
        places = places[ids[places - length] == ids[-length]]
        yield length, ids[places]
