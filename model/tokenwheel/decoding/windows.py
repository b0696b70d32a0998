"""Which part of a long text the model sees, and the scores of a given text under that rule."""

from collections.abc import Iterator, Sequence

import numpy as np

from tokenwheel.language_model import Floats, Model


def window_start(prompt_length: int, length: int, context: int) -> int:
    """Where reading starts when a text has `length` tokens.

    A long prompt keeps its end. From then on, each time the text outgrows the context, its last
    half is kept and read again from position 0.
    """
    start = max(0, prompt_length - context)
    stride = context + 1 - max(1, context // 2)
    overflow = max(0, length - start - context)
    return start + -(-overflow // stride) * stride


def on_the_wheel(model: Model, scores: Floats) -> Floats:
    """Rules out ids that have no piece: some models have more score rows than pieces."""
    if model.gaps or scores.shape[-1] > len(model.tokenizer.pieces):
        scores[..., len(model.tokenizer.pieces) :] = -np.inf
        scores[..., [id_ for id_ in model.gaps if id_ < scores.shape[-1]]] = -np.inf
    return scores


def scores_along(
    model: Model, prompt: Sequence[int], continuation: Sequence[int]
) -> Iterator[Floats]:
    """The scores that generation would have seen before each token, a window at a time."""
    ids, context, length = [*prompt, *continuation], model.network.context, len(prompt)
    while length < len(ids):
        start = window_start(len(prompt), length, context)
        end = min(start + context, len(ids) - 1)
        scores = model.network.all_scores(np.array([ids[start:end]], np.int64))[0]
        yield on_the_wheel(model, scores[length - start - 1 :])
        length = end + 1
