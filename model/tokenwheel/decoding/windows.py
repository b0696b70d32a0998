"""Slides the context window over a long text, and computes a text's logits window by window."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tokenwheel.protocol import Floats, Model


def window_start(prompt_length: int, length: int, context: int, opening: int = 0) -> int:
    """Returns how many early tokens the model skips once a text has grown to `length` tokens.

    A prompt that is longer than the context is truncated from the left. After that, whenever the
    context is full, its last half is kept and read again from position 0. The first `opening`
    tokens (such as BOS) are never skipped.
    """
    start = max(0, prompt_length - context)
    room = context - opening
    stride = room + 1 - max(1, room // 2)
    overflow = max(0, length - start - context)
    return start + math.ceil(overflow / stride) * stride


def logits_by_window(
    model: Model, prompt: Sequence[int], continuation: Sequence[int]
) -> Iterator[Floats]:
    """Yields the logits that predict the tokens of `continuation`, one array per context window."""
    ids = [*prompt, *continuation]
    context = model.network.context
    opening = model.opening_length(prompt)
    length = len(prompt)
    while length < len(ids):
        skipped = window_start(len(prompt), length, context, opening)
        end = min(skipped + context, len(ids) - 1)
        window = ids[:opening] + ids[opening + skipped : end]
        logits = model.network.all_scores(np.array([window], np.int64))[0]
        yield model.mask_unused_ids(logits[length - skipped - 1 :])
        length = end + 1


def logits_by_token(
    model: Model, prompt: Sequence[int], continuation: Sequence[int]
) -> Iterator[Floats]:
    for window in logits_by_window(model, prompt, continuation):
        yield from window
