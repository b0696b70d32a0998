"""Computes the probability that a model gives to each token of a given text."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.text.stream import TextStream
from tokenwheel.decoding.windows import logits_by_token, window_start
from tokenwheel.protocol import Floats, Model


class Scored(NamedTuple):
    probs: Floats
    is_argmax: NDArray[np.bool_]


def score_passages(
    model: Model, prompt: Sequence[int], passages: Sequence[Sequence[int]], temperature: float = 1
) -> Iterator[Scored]:
    """Yields the probabilities of each passage's tokens, given the prompt and earlier passages."""
    rows = logits_by_token(model, prompt, list(itertools.chain(*passages)))
    for ids in passages:
        probs = []
        is_argmax = []
        for id_, logits in zip(ids, rows, strict=False):
            probs.append(math.exp(log_probability(logits / temperature, id_)))
            is_argmax.append(logits.argmax() == id_)
        yield Scored(np.array(probs), np.array(is_argmax))


def token_probabilities(model: Model, prompt: Sequence[int], ids: Sequence[int]) -> list[float]:
    return list(map(float, next(score_passages(model, prompt, [ids])).probs))


def mean_probabilities(
    model: Model, prompt: Sequence[int], passages: Sequence[Sequence[int]]
) -> Floats:
    return np.array([scored.probs.mean() for scored in score_passages(model, prompt, passages)])


def piece_texts(model: Model, ids: Sequence[int]) -> list[str]:
    """Returns the text of each token. A character that spans tokens is given to the last one."""
    stream = TextStream()
    return [stream.push(model.tokenizer.pieces[id_]) for id_ in ids]


def window_positions(model: Model, prompt: Sequence[int], length: int) -> list[int]:
    """Returns the indices of the tokens that are in the model's context window.

    `length` is the number of tokens in the text so far, including the prompt.
    """
    opening = model.opening_length(prompt)
    skipped = window_start(len(prompt), length, model.network.context, opening)
    return [*range(opening), *range(opening + skipped, length)]
