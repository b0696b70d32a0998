"""Log-probabilities, entropy and top tokens, computed from logits with NumPy."""

import numpy as np

from tokenwheel.decoding.samplers import softmax
from tokenwheel.protocol import Floats


def log_sum_exp(logits: Floats) -> Floats:
    """Returns log(sum(exp(logits))) over the last axis, in float64, keeping that axis."""
    best = logits.max(-1, keepdims=True)
    total = np.exp(logits - best).sum(-1, keepdims=True, dtype=np.float64)
    log_total: Floats = best + np.log(total)
    return log_total


def log_softmax(logits: Floats) -> Floats:
    logs: Floats = logits - log_sum_exp(logits)
    return logs.astype(logits.dtype, copy=False)


def log_probability(logits: Floats, id_: int) -> float:
    """Returns the log-probability of one token, given one row of logits."""
    return float(logits[id_] - log_sum_exp(logits)[0])


def entropy(logits: Floats) -> Floats:
    """Returns the entropy of softmax(logits) in nats, keeping the last axis."""
    logs = np.where(np.isfinite(logits), log_softmax(logits), 0)
    nats: Floats = -(softmax(logits) * logs).sum(-1, keepdims=True)
    return nats


def top_ids(values: Floats, count: int) -> list[int]:
    """Returns the indices of the `count` highest finite values, in order, low ids first in ties."""
    count = min(count, len(values))
    least = np.partition(values, -count)[-count]
    ids = np.flatnonzero((values >= least) & np.isfinite(values))
    ranked: list[int] = ids[np.argsort(-values[ids], stable=True)][:count].tolist()
    return ranked
