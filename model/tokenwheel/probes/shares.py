"""A given text, piece by piece: what the model saw before each, and the share that it gave it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.text.stream import TextStream
from tokenwheel.decoding.windows import rows_along, window_start
from tokenwheel.protocol import Floats, Model


class Scored(NamedTuple):
    shares: Floats
    is_favourite: NDArray[np.bool_]


def score_passages(
    model: Model, prompt: Sequence[int], passages: Sequence[Sequence[int]], temperature: float = 1
) -> Iterator[Scored]:
    """Scores passages that follow the prompt, one after another."""
    rows = rows_along(model, prompt, list(itertools.chain(*passages)))
    for ids in passages:
        shares = []
        is_favourite = []
        for id_, logits in zip(ids, rows, strict=False):
            shares.append(math.exp(log_probability(logits / temperature, id_)))
            is_favourite.append(logits.argmax() == id_)
        yield Scored(np.array(shares), np.array(is_favourite))


def plain_shares(model: Model, prompt: Sequence[int], ids: Sequence[int]) -> list[float]:
    """The share that each id had on its wheel, before any setting."""
    return list(map(float, next(score_passages(model, prompt, [ids])).shares))


def mean_shares(model: Model, prompt: Sequence[int], passages: Sequence[Sequence[int]]) -> Floats:
    return np.array([scored.shares.mean() for scored in score_passages(model, prompt, passages)])


def piece_texts(model: Model, ids: Sequence[int]) -> list[str]:
    """A character that is split over several pieces is the text of the last of them."""
    stream = TextStream()
    return [stream.push(model.tokenizer.pieces[id_]) for id_ in ids]


def places_seen(model: Model, prompt: Sequence[int], length: int) -> list[int]:
    """The places that generation reads, once the prompt has grown into a text of this length."""
    opening = model.opening_length(prompt)
    skipped = window_start(len(prompt), length, model.network.context, opening)
    return [*range(opening), *range(opening + skipped, length)]
