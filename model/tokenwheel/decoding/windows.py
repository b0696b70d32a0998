"""Which part of a long text the model sees, and the scores of a given text under that rule."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tokenwheel.protocol import Floats, Model


def window_start(prompt_length: int, length: int, context: int, opening: int = 0) -> int:
    """How many tokens the model leaves out of a text that has `length`.

    A long prompt keeps its end. From then on, each time the text outgrows the context, its last
    half is kept and read again from position 0. The first `opening` tokens always stay.
    """
    start = max(0, prompt_length - context)
    room = context - opening
    stride = room + 1 - max(1, room // 2)
    overflow = max(0, length - start - context)
    return start + math.ceil(overflow / stride) * stride


def scores_along(
    model: Model, prompt: Sequence[int], continuation: Sequence[int]
) -> Iterator[Floats]:
    """The scores that generation would have seen before each token, a window at a time."""
    ids = [*prompt, *continuation]
    context = model.network.context
    opening = model.opening_length(prompt)
    length = len(prompt)
    while length < len(ids):
        skipped = window_start(len(prompt), length, context, opening)
        end = min(skipped + context, len(ids) - 1)
        window = ids[:opening] + ids[opening + skipped : end]
        scores = model.network.all_scores(np.array([window], np.int64))[0]
        yield model.without_gaps(scores[length - skipped - 1 :])
        length = end + 1


def rows_along(
    model: Model, prompt: Sequence[int], continuation: Sequence[int]
) -> Iterator[Floats]:
    """The rows of `scores_along`, one for each token."""
    for window in scores_along(model, prompt, continuation):
        yield from window
