"""Attention described for people: where each head looks, and which heads copy."""

from collections.abc import Sequence

import numpy as np

from tokenwheel.protocol import Floats
from tokenwheel.result import Result


class Head(Result):
    layer: int
    head: int
    place: int  # of the token that it attends to most
    weight: float  # on that token
    copying: float  # its weight on the tokens that followed earlier uses of the last token


def describe_heads(layers: Sequence[Floats], ids: Sequence[int]) -> list[Head]:
    """`layers` holds each layer's attention weights for the last of `ids`: (heads, time)."""
    followers = 1 + np.flatnonzero(np.array(ids[:-1]) == ids[-1])
    return [
        Head(
            layer=layer,
            head=head,
            place=weights.argmax(),
            weight=weights.max(),
            copying=weights[followers].sum(),
        )
        for layer, heads in enumerate(layers)
        for head, weights in enumerate(heads)
    ]
