"""Softmax in its three steps, for typed scores. The figures are the sampler's own."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tokenwheel.decoding import samplers
from tokenwheel.decoding.chain import wheel_without_text
from tokenwheel.decoding.draw import count_spins
from tokenwheel.decoding.logprobs import log_sum_exp
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import InputError
from tokenwheel.probes.segments import Segment, cut_by
from tokenwheel.result import Result

MAX_SCORE = 1e15
MAX_EXPONENT = 700  # e to more than this is past float64


class TypedSegment(Segment):
    scaled: float | None = None  # score ÷ T
    weight: float | None = None  # e^(scaled − subtracted)
    uncut_share: float | None = None  # weight ÷ total
    count: int | None = None


class TypedWheel(Result):
    """Greedy divides by nothing, so it has no `total`."""

    segments: list[TypedSegment]
    total: float | None = None
    subtracted: float = 0.0  # from every scaled score, where e^ of it would not fit a number
    settings: Sampling
    spins: int
    seed: int


def typed_wheel(
    typed: Sequence[tuple[str, float]], sampling: Sampling, spins: int, seed: int
) -> TypedWheel:
    _check(typed)
    scores = np.array([score for _, score in typed], np.float64)
    plain = samplers.softmax(scores)
    (shares,), (cuts,) = wheel_without_text(scores[None], sampling, explain=True)
    counts = count_spins(shares, spins, seed)
    segments = [
        TypedSegment(
            id=id_,
            piece=piece,
            score=score,
            plain_share=plain[id_],
            share=shares[id_],
            cut_by=cut_by(cuts, id_),
            count=counts[id_] if spins else None,
        )
        for id_, (piece, score) in enumerate(typed)
    ]
    wheel = TypedWheel(segments=segments, settings=sampling, spins=spins, seed=seed)
    if sampling.temperature:
        scaled = samplers.temperature(scores, sampling.temperature)
        if abs(scaled.max()) > MAX_EXPONENT:
            wheel.subtracted = float(scaled.max())
        wheel.total = math.exp(log_sum_exp(scaled - wheel.subtracted)[0])
        for segment, share in zip(segments, samplers.softmax(scaled).tolist(), strict=True):
            segment.scaled = float(scaled[segment.id])
            segment.weight = share * wheel.total
            segment.uncut_share = share
    return wheel


def _check(typed: Sequence[tuple[str, float]]) -> None:
    for piece, score in typed:
        if not abs(score) <= MAX_SCORE:
            raise InputError(f"{piece}: the score cannot be {score}. Give a number within ±1e15.")
    for piece, times in Counter(piece for piece, _ in typed).items():
        if times > 1:
            raise InputError(f"{piece}: it is given twice. Give each piece one score.")
