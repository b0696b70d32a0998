"""The rules that say what may come next, whatever the model thinks. Each takes one row."""

from collections.abc import Mapping, Sequence

import numpy as np

from tokenwheel.decoding.texts import Text
from tokenwheel.errors import SettingError
from tokenwheel.protocol import Floats, Model

BAN = -100.0  # as in OpenAI's API
Biases = Sequence[tuple[list[int], float]]


def logit_bias(logits: Floats, text: Text, biases: Biases) -> Floats:
    """Add a number to a token's logit. Of several tokens it is the last, after the others."""
    logits = logits.copy()
    for (*before, last), bias in biases:
        if not 0 <= last < len(logits):
            raise SettingError(
                "logit_bias", f"logit_bias: there is no piece {last}. Give 0 to {len(logits) - 1}."
            )
        if not before or text.ids[-len(before) :].tolist() == before:
            logits[last] += -np.inf if bias <= BAN else bias
    return logits


def encode_biases(biases: Mapping[int | str, float], model: Model | None) -> Biases:
    """An id stands for itself, and a text for the ids that spell it.

    Lowering a text's last token is enough to hinder it, but to help it each one must be lifted.
    """
    encoded = []
    for key, bias in biases.items():
        if isinstance(key, int):
            encoded.append(([key], bias))
        elif model is None:
            raise SettingError("logit_bias", f"logit_bias: no model spells {key!r}. Give its id.")
        else:
            ids = model.encode_in_passing(key)
            ends = range(1, len(ids) + 1) if bias > 0 else [len(ids)]
            encoded += [(ids[:end], bias) for end in ends]
    return encoded


def min_new_tokens(logits: Floats, text: Text, count: int) -> Floats:
    """Cut end-of-text until `count` tokens are written."""
    logits = logits.copy()
    if text.count < count:
        logits[list(text.endings)] = -np.inf
    return logits


def token_healing(logits: Floats, text: Text, _on: bool) -> Floats:
    """Keep the tokens that agree with the bytes that were taken back from the prompt."""
    if not text.owed:
        return logits
    agrees = np.zeros(len(logits), bool)
    for id_, piece in enumerate(text.pieces[: len(logits)]):
        agrees[id_] = bool(piece) and (piece.startswith(text.owed) or text.owed.startswith(piece))
    return np.where(agrees, logits, -np.inf)
