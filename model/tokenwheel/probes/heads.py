"""Describes what attention heads attend to, and measures the effect of switching them off."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tokenwheel.errors import InputError, spelled
from tokenwheel.probes.shares import mean_probabilities
from tokenwheel.progress import Progress
from tokenwheel.protocol import Floats, HasHeads, HeadPlace, Model
from tokenwheel.result import Result
from tokenwheel.settings import brief


class Head(Result):
    """What one attention head attends to from the last token of a text."""

    layer: int
    head: int
    place: int  # the position of the token that it attends to most
    weight: float  # its attention weight on that token
    copying: float  # its weight on the tokens that followed earlier uses of the last token


class HeadEffect(Result):
    name: str
    effect: float  # how far the repeats' mean probability falls without it, beyond the first copy's


def describe_heads(layers: Sequence[Floats], ids: Sequence[int]) -> list[Head]:
    """Summarises the last token's attention, given each layer's weights as (heads, time)."""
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


def named_heads(model: Model) -> dict[str, HeadPlace]:
    """Maps the name of each attention head that can be switched off to its (layer, head) indices.

    Names count from 1, so "2.1" is the first head of the second layer.
    """
    places = model.network.all_heads() if isinstance(model.network, HasHeads) else []
    return {f"{layer + 1}.{head + 1}": (layer, head) for layer, head in places}


def switched_off(model: Model, typed: Sequence[object]) -> Model:
    """Returns a copy of the model in which the named heads, such as "2.1,2.2", output zero."""
    if not typed:
        return model
    if not all(isinstance(item, str) for item in typed):
        raise InputError('Name each head in a string, such as "2.1": as a number, 2.10 is 2.1.')
    known = named_heads(model)
    if not known or not isinstance(model.network, HasHeads):
        raise InputError(f"{model.name}: the heads of this kind of model cannot be switched off.")
    names = [name.strip() for item in typed for name in str(item).split(",")]
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"{spelled('without_heads')}: {model.name} has no head {brief(unknown[0])}. "
            f"Its heads are named LAYER.HEAD, from 1.1 to {list(known)[-1]}."
        )
    network = model.network.without_heads([known[name] for name in names])
    heads_off = tuple(dict.fromkeys([*model.heads_off, *names]))
    return dataclasses.replace(model, network=network, heads_off=heads_off)


def head_effects(
    model: Model, names: list[str], before: list[int], copies: list[list[int]], progress: Progress
) -> list[HeadEffect]:
    """Measures how much each attention head helps the model to repeat a phrase.

    Each head is switched off in turn, and its effect is the drop in the probability of the repeats.
    The heads are returned with the largest effect first.
    """
    intact = mean_probabilities(model, before, copies)
    effects = []
    for name in names:
        first, *repeats = intact - mean_probabilities(switched_off(model, [name]), before, copies)
        # What the first copy loses too is damage to the model, and not a loss of copying.
        effects.append(HeadEffect(name=name, effect=np.mean(repeats) - max(first, 0)))
        progress.advance("Switching heads off", len(effects), len(names))
    return sorted(effects, key=lambda head: -head.effect)
