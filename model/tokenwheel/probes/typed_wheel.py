"""Shows softmax and sampling step by step for logits that a user typed (`tokenwheel wheel`)."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tokenwheel.decoding import samplers
from tokenwheel.decoding.chain import probs_without_text
from tokenwheel.decoding.draw import count_spins
from tokenwheel.decoding.logprobs import log_sum_exp
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import InputError
from tokenwheel.probes.segments import Segment, cut_by
from tokenwheel.progress import counted
from tokenwheel.protocol import Floats
from tokenwheel.result import Result

MAX_SCORE = 1e15
MAX_TAIL = 1_000_000
MAX_EXPONENT = 700  # exp() of more than this would overflow float64


class Tail(NamedTuple):
    """A number of further tokens that all have the same logit, to imitate a large vocabulary."""

    pieces: int
    score: float


class TypedSegment(Segment):
    """One row of the softmax table: a token that the user typed, or all filler tokens together."""

    pieces: int = 1
    kept: int = 1  # how many of its tokens the settings have not removed
    scaled: float | None = None  # score ÷ T
    weight: float | None = None  # e^(scaled − subtracted)
    uncut_share: float | None = None  # weight ÷ total
    count: int | None = None  # how often it was sampled


class TypedWheel(Result):
    """A worked softmax, with its intermediate values, for logits that the user typed.

    With greedy decoding there are no intermediate values, so `total` is None.
    """

    segments: list[TypedSegment]
    total: float | None = None  # the sum of the weights
    subtracted: float = 0.0  # taken from every scaled logit, if exp() would overflow or underflow
    settings: Sampling
    spins: int
    seed: int


def typed_wheel(
    typed: Sequence[tuple[str, float]],
    sampling: Sampling,
    spins: int,
    seed: int,
    tail: Tail | None = None,
) -> TypedWheel:
    """Applies the settings to (name, logit) pairs, and samples `spins` times from the result."""
    rows = list(typed)
    sizes = [1] * len(typed)
    if tail:
        if not 1 <= tail.pieces <= MAX_TAIL:
            raise InputError(f"A tail cannot have {tail.pieces} pieces. Give 1 to {MAX_TAIL:,}.")
        rows.append((counted(tail.pieces, "other"), tail.score))
        sizes.append(tail.pieces)
    _check(rows)

    def by_row(values: Floats) -> Floats:
        return np.add.reduceat(values, np.arange(len(rows)))

    scores = np.repeat(np.array([score for _, score in rows], np.float64), sizes)
    (probs,), (cuts,) = probs_without_text(scores[None], sampling, explain=True)
    plain = by_row(samplers.softmax(scores))
    shares = by_row(probs)
    kept = by_row(np.sign(probs))
    counts = count_spins(shares, spins, seed)
    segments = [
        TypedSegment(
            id=id_,
            piece=piece,
            score=score,
            plain_share=plain[id_],
            share=shares[id_],
            cut_by=None if kept[id_] else cut_by(cuts, id_),
            pieces=sizes[id_],
            kept=int(kept[id_]),
            count=counts[id_] if spins else None,
        )
        for id_, (piece, score) in enumerate(rows)
    ]
    wheel = TypedWheel(segments=segments, settings=sampling, spins=spins, seed=seed)
    if sampling.temperature:
        scaled = samplers.temperature(scores, sampling.temperature)
        if abs(scaled.max()) > MAX_EXPONENT:
            wheel.subtracted = float(scaled.max())
        wheel.total = math.exp(log_sum_exp(scaled - wheel.subtracted)[0])
        for segment, share in zip(segments, by_row(samplers.softmax(scaled)).tolist(), strict=True):
            segment.scaled = float(scaled[segment.id])
            segment.weight = share * wheel.total
            segment.uncut_share = share
    return wheel


def _check(rows: Sequence[tuple[str, float]]) -> None:
    for piece, score in rows:
        if not abs(score) <= MAX_SCORE:
            raise InputError(f"{piece}: the score cannot be {score}. Give a number within ±1e15.")
    for piece, times in Counter(piece for piece, _ in rows).items():
        if times > 1:
            raise InputError(f"{piece}: it is given twice. Give each piece one score.")
