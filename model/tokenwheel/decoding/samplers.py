"""The rules that shape a wheel, one function each.

Each takes logits, the model's scores, with the vocabulary as their last axis, and returns new
logits. A logit of -inf cuts its token: softmax gives it a probability of 0.
"""

import numpy as np

from tokenwheel.protocol import Floats, Ints

ROUNDING = 1e-12  # so that probabilities of 0.5 and 0.3 reach a top-p of 0.8, as they do on paper
COLDEST = 1e-100  # dividing by less could overflow


def softmax(logits: Floats) -> Floats:
    """Turn logits into probabilities: raise e to each, and divide by the sum."""
    # Only the gaps matter, and with the highest at 0 no power overflows.
    weights: Floats = np.exp(logits - logits.max(-1, keepdims=True))
    total: Floats = weights.sum(-1, keepdims=True)
    return weights / total


def temperature(logits: Floats, t: float) -> Floats:
    """Divide the logits by `t`. Below 1 the gaps between them widen, and above 1 they narrow."""
    return logits / max(t, COLDEST)


def greedy(logits: Floats) -> Floats:
    """Keep only the likeliest token."""
    ids = np.arange(logits.shape[-1])
    return np.where(ids == logits.argmax(-1, keepdims=True), logits, -np.inf)


def top_k(logits: Floats, k: int | Ints) -> Floats:
    """Keep the `k` likeliest tokens (Fan et al. 2018). In a tie, the lowest ids are kept."""
    first_k = np.arange(logits.shape[-1]) < k
    lowest_kept = np.where(first_k, _falling(logits), np.inf).min(-1, keepdims=True)
    above = logits > lowest_kept
    tied = logits == lowest_kept
    room_for_tied = first_k.sum(-1, keepdims=True) - above.sum(-1, keepdims=True)
    return np.where(above | (tied & (tied.cumsum(-1) <= room_for_tied)), logits, -np.inf)


def top_p(logits: Floats, p: float) -> Floats:
    """Keep the nucleus: the fewest tokens whose probabilities reach `p` (Holtzman et al. 2020)."""
    running_total = softmax(_falling(logits)).cumsum(-1)
    short_of_p = (running_total < p - ROUNDING).sum(-1, keepdims=True)
    return top_k(logits, short_of_p + 1)  # one more, to reach p


def min_p(logits: Floats, fraction: float) -> Floats:
    """Keep the tokens at least `fraction` as likely as the likeliest (Nguyen et al. 2024)."""
    probs = softmax(logits)
    floor = fraction * probs.max(-1, keepdims=True)
    return np.where(probs >= floor * (1 - ROUNDING), logits, -np.inf)


def _falling(logits: Floats) -> Floats:
    """Sort the logits from highest to lowest."""
    return -np.sort(-logits)
