"""Finds the attention heads that make a model repeat itself, for `explain` and for the lesson."""

import itertools
import random
from typing import NamedTuple

import numpy as np

from tokenwheel.probes.heads import HeadEffect, describe_heads, head_effects, named_heads
from tokenwheel.progress import Progress
from tokenwheel.protocol import Model
from tokenwheel.store.opening import source_of, torch_runner

TESTED_COPIES = 3
LEAD_TOKENS = 16  # The search reads only this many tokens before the first copy.
FEW_HEADS = 48  # In a model with more heads, only the SUSPECTS likeliest ones are tested.
SUSPECTS = 16
MIN_EFFECT = 0.02
MAX_HEADS = 3


class CopyingHeads(NamedTuple):
    """The heads that contribute most to a repeat, and other heads to compare them with."""

    heads: list[HeadEffect]
    control: list[str]  # as many other heads, drawn at random
    tried: int  # the number of heads that were tested


def copying_heads(
    model: Model, before: list[int], copies: list[list[int]], progress: Progress
) -> CopyingHeads:
    """Finds the attention heads that contribute most to the model's repeating a passage.

    `before` has the token ids that precede the passage, and `copies` has those of each repetition.
    """
    before = model.last_window(before, LEAD_TOKENS)
    names = [name for name in named_heads(model) if name not in model.heads_off]
    suspects = _suspects(model, names, before, copies) if len(names) > FEW_HEADS else names
    effects = head_effects(model, suspects, before, copies, progress)
    strongest = [head for head in effects[:MAX_HEADS] if head.effect >= MIN_EFFECT]
    others = [name for name in names if all(name != head.name for head in strongest)]
    control = random.Random(0).sample(others, min(len(strongest), len(others)))
    return CopyingHeads(strongest, control, len(suspects))


def _suspects(
    model: Model, names: list[str], before: list[int], copies: list[list[int]]
) -> list[str]:
    """Returns the heads in `names` that behave most like induction heads on this text.

    An induction head attends to the token after an earlier occurrence of the current token. That
    attention is measured in the middle and at the end of the last copy.
    """
    from tokenwheel.network.attention import attention_weights  # it imports torch

    network = torch_runner(model, source_of(model)).network
    ids = [*before, *itertools.chain(*copies)]
    copying = []
    for end in (len(ids), len(ids) - len(copies[-1]) // 2):
        window = model.last_window(ids[:end], model.network.context)
        heads = describe_heads(attention_weights(network, window), window)
        copying.append([head.copying for head in heads])
    if not heads:  # This kind of model does not show its attention.
        return names
    totals = dict(zip(named_heads(model), np.sum(copying, axis=0), strict=True))
    return sorted(names, key=lambda name: -totals[name])[:SUSPECTS]
