"""Softmax in logarithms, for probabilities too small for a float, and what follows from it."""

import numpy as np

from tokenwheel.decoding.samplers import softmax
from tokenwheel.protocol import Floats


def log_sum_exp(logits: Floats) -> Floats:
    """The logarithm of softmax's sum, in float64, with the last axis kept."""
    best = logits.max(-1, keepdims=True)
    total = np.exp(logits - best).sum(-1, keepdims=True, dtype=np.float64)
    log_total: Floats = best + np.log(total)
    return log_total


def log_softmax(logits: Floats) -> Floats:
    logs: Floats = logits - log_sum_exp(logits)
    return logs.astype(logits.dtype, copy=False)


def log_probability(logits: Floats, id_: int) -> float:
    """One token's entry in the `log_softmax` of one row."""
    return float(logits[id_] - log_sum_exp(logits)[0])


def entropy(logits: Floats) -> Floats:
    """The surprise to expect, in nats, with the last axis kept."""
    logs = np.where(np.isfinite(logits), log_softmax(logits), 0)
    nats: Floats = -(softmax(logits) * logs).sum(-1, keepdims=True)
    return nats


def top_ids(values: Floats, count: int) -> list[int]:
    """The ids of the highest finite values, in order; ties go to the lowest id."""
    count = min(count, len(values))
    least = np.partition(values, -count)[-count]
    ids = np.flatnonzero((values >= least) & np.isfinite(values))
    ranked: list[int] = ids[np.argsort(-values[ids], stable=True)][:count].tolist()
    return ranked
