"""Softmax in its three steps, for typed scores. The figures are the sampler's own."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tokenwheel.decoding import samplers
from tokenwheel.decoding.chain import wheel_without_text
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
MAX_EXPONENT = 700  # e to more than this is past float64


class Tail(NamedTuple):
    """Many more pieces that all have one score."""

    pieces: int
    score: float


class TypedSegment(Segment):
    """One piece, or the tail. The tail's shares, weight and count are sums over its pieces."""

    pieces: int = 1
    kept: int = 1  # how many of them are still on the wheel
    scaled: float | None = None  # score ÷ T
    weight: float | None = None  # e^(scaled − subtracted)
    uncut_share: float | None = None  # weight ÷ total
    count: int | None = None  # of the spins


class TypedWheel(Result):
    """Greedy divides by nothing, so it has no `total`."""

    segments: list[TypedSegment]
    total: float | None = None
    subtracted: float = 0.0  # from every scaled score, where e^ of it would not fit a number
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
    """The wheel of these pieces. The rules see each piece of a tail, which is the last segment."""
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
    (probs,), (cuts,) = wheel_without_text(scores[None], sampling, explain=True)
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
