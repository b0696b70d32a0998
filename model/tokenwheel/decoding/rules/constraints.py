"""The rules that ban or favour particular tokens. Each takes one row of logits."""

from collections.abc import Mapping, Sequence

import numpy as np

from tokenwheel.decoding.texts import Text
from tokenwheel.errors import SettingError
from tokenwheel.protocol import Floats, Model

BAN = -100.0  # A bias this low bans its token, as in OpenAI's API.
Biases = Sequence[tuple[list[int], float]]


def logit_bias(logits: Floats, text: Text, biases: Biases) -> Floats:
    """Adds biases to the logits. Each entry of `biases` is a pair of (token ids, bias).

    The bias goes to the entry's last token, and only if the text ends in the entry's other tokens.
    """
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
    """Converts the keys of `logit_bias`, which are ids or texts, into lists of ids.

    To discourage a text of several tokens, it is enough to lower its last token. To encourage it,
    each of its tokens must be raised in turn, so a positive bias gets an entry for every prefix.
    """
    encoded = []
    for key, bias in biases.items():
        if isinstance(key, int):
            encoded.append(([key], bias))
        elif model is None:
            raise SettingError("logit_bias", f"logit_bias: no model spells {key!r}. Give its id.")
        else:
            ids = model.encode_continuation(key)
            ends = range(1, len(ids) + 1) if bias > 0 else [len(ids)]
            encoded += [(ids[:end], bias) for end in ends]
    return encoded


def min_new_tokens(logits: Floats, text: Text, count: int) -> Floats:
    logits = logits.copy()
    if text.count < count:
        logits[list(text.endings)] = -np.inf
    return logits


def token_healing(logits: Floats, text: Text, _on: bool) -> Floats:
    """Masks the logits, so that the output must begin with the bytes cut from the prompt's end."""
    prefix = text.forced_prefix
    if not prefix:
        return logits
    agrees = np.zeros(len(logits), bool)
    for id_, token in enumerate(text.pieces[: len(logits)]):
        agrees[id_] = bool(token) and (token.startswith(prefix) or prefix.startswith(token))
    return np.where(agrees, logits, -np.inf)
