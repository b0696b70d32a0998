"""More truncation samplers, in the style of samplers.py. Each keeps at least one token."""

import math
import random

import numpy as np

from tokenwheel.decoding.logprobs import entropy, log_softmax
from tokenwheel.decoding.samplers import ROUNDING, softmax
from tokenwheel.decoding.texts import Text
from tokenwheel.protocol import Floats


def typical_p(logits: Floats, p: float) -> Floats:
    """Applies typical sampling (Meister et al. 2023), which can remove the likeliest token.

    It keeps the tokens whose surprise, -log(probability), is nearest to the entropy, until their
    probabilities add up to `p`.
    """
    distances = np.abs(-log_softmax(logits) - entropy(logits))
    nearest_first = np.argsort(distances, stable=True)
    mass = np.take_along_axis(softmax(logits), nearest_first, -1).cumsum(-1)
    short_of_p = (mass[..., :-1] < p - ROUNDING).sum(-1, keepdims=True)
    last_kept = np.take_along_axis(nearest_first, short_of_p, -1)
    return np.where(distances <= np.take_along_axis(distances, last_kept, -1), logits, -np.inf)


def epsilon_cutoff(logits: Floats, epsilon: float | Floats) -> Floats:
    """Removes the tokens whose probability is under `epsilon` (Hewitt et al. 2022)."""
    probs = softmax(logits)
    floor = np.minimum(epsilon, probs.max(-1, keepdims=True))
    return np.where(probs >= floor, logits, -np.inf)


def eta_cutoff(logits: Floats, eta: float) -> Floats:
    """Applies eta sampling (Hewitt et al. 2022), which removes tokens below a probability cutoff.

    The cutoff is at most `eta`, and is lower when the distribution's entropy is high.
    """
    floor = np.minimum(eta, math.sqrt(eta) * np.exp(-entropy(logits)))
    return epsilon_cutoff(logits, floor)


def top_n_sigma(logits: Floats, n: float) -> Floats:
    """Keeps the logits within `n` standard deviations of the highest (Tang et al. 2024)."""
    finite = np.ma.masked_invalid(logits)
    sigma = finite.std(-1, keepdims=True).filled(0)
    return np.where(logits >= logits.max(-1, keepdims=True) - n * sigma, logits, -np.inf)


def xtc(logits: Floats, text: Text, probability: float, threshold: float) -> Floats:
    """Applies XTC ("exclude top choices") to one row of logits, at random with `probability`.

    XTC finds the tokens whose probability reaches `threshold`, and removes all but the least
    likely.
    """
    # A separate generator leaves the sampling's random numbers alone, and is the same in any batch.
    toss = random.Random(text.start.seed + 2**32 * (text.count + 1)).random()
    if toss >= probability:
        return logits
    top_choices = np.flatnonzero((softmax(logits) >= threshold) & np.isfinite(logits))
    likeliest_first = top_choices[np.argsort(-logits[top_choices], stable=True)]
    logits = logits.copy()
    logits[likeliest_first[:-1]] = -np.inf  # Only the least likely of the top choices stays.
    return logits


def mirostat(logits: Floats, text: Text, tau: float, eta: float) -> Floats:
    """Applies Mirostat 2 (Basu et al. 2021), which aims at `tau` bits of surprise per token."""
    # mu is the highest surprise allowed. It starts at 2τ, and each token that is sampled lowers it
    # by η × (that token's surprise − τ).
    mu = 2 * tau - eta * (text.surprise - tau * text.count)
    return epsilon_cutoff(logits, 2 ** -max(mu, 0))
