"""A wheel described for people: its largest segments, the long tail, and what was cut."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tokenwheel.analysis.result import Result
from tokenwheel.decoding.loop import Step
from tokenwheel.decoding.rules import Sampling
from tokenwheel.decoding.wheel import spin, wheel
from tokenwheel.errors import InputError
from tokenwheel.language_model import Floats, Model

TRACED_PIECES = 5
MAX_SPINS, SPINS_AT_ONCE = 1_000_000, 1_000
MAX_SCORE = 1e15
MAX_EXPONENT = 700  # e to more than this is past float64
END_LABEL = "<end of text>"


class Segment(Result):
    id: int
    piece: str
    score: float
    plain_share: float
    share: float


class Group(Result):
    count: int
    plain_share: float
    share: float


class WheelView(Result):
    segments: list[Segment]
    tail: Group  # on the wheel, but too small to list
    cut: Group  # taken off the wheel by the settings, and not listed


def piece_label(model: Model, id_: int) -> str:
    """Part of a character is shown as its bytes."""
    if id_ in model.endings:
        return END_LABEL
    return model.tokenizer.pieces[id_].decode(errors="backslashreplace")


def top_ids(values: Floats, count: int) -> list[int]:
    """The ids of the highest finite values, in order; ties go to the lowest id."""
    least = np.partition(values, -min(count, len(values)))[-min(count, len(values))]
    ids = np.flatnonzero((values >= least) & np.isfinite(values))
    return ids[np.argsort(-values[ids], kind="stable")][:count].tolist()  # type: ignore[no-any-return]


def describe(
    scores: Floats, shares: Floats, label: Callable[[int], str], top: int, also: Sequence[int] = ()
) -> WheelView:
    plain = wheel(scores[None], Sampling())[0]
    # A penalty can put a piece high on the wheel although its score is low.
    listed = {*top_ids(scores, top), *(id_ for id_ in top_ids(shares, top) if shares[id_]), *also}
    ids = sorted(listed, key=lambda id_: (-scores[id_], id_))
    tail, cut = shares > 0, (shares == 0) & np.isfinite(scores)
    tail[ids] = cut[ids] = False

    def group(members: np.ndarray) -> Group:
        return Group(
            count=members.sum(), plain_share=plain[members].sum(), share=shares[members].sum()
        )

    segments = [
        Segment(id=i, piece=label(i), score=scores[i], plain_share=plain[i], share=shares[i])
        for i in ids
    ]
    return WheelView(segments=segments, tail=group(tail), cut=group(cut))


def describe_step(model: Model, step: Step) -> WheelView:
    return describe(
        step.scores, step.shares, partial(piece_label, model), TRACED_PIECES, [step.token_id]
    )


def pointer_for(view: WheelView, shares: Floats, id_: int, landing: float) -> float:
    """Where a draw fell, 0 to 1, on a rim that has the listed segments first and then the tail."""
    listed = [segment.id for segment in view.segments]
    if id_ in listed:
        before = shares[listed[: listed.index(id_)]].sum()
    else:
        before = (
            shares[listed].sum() + np.delete(shares[:id_], [i for i in listed if i < id_]).sum()
        )
    return float(before + landing * shares[id_])


def count_spins(shares: Floats, spins: int, seed: int) -> Counter[int]:
    luck, counts = random.Random(seed), Counter[int]()
    for done in range(0, spins, SPINS_AT_ONCE):
        rows = min(SPINS_AT_ONCE, spins - done)
        counts.update(spin(np.broadcast_to(shares, (rows, len(shares))), [luck] * rows)[0])
    return counts


class TypedSegment(Segment):
    scaled: float | None  # score ÷ T
    weight: float | None  # e^(scaled − subtracted)
    count: int | None


class TypedWheel(Result):
    """Softmax in its three steps. Greedy divides by nothing, so it has no `total`."""

    segments: list[TypedSegment]
    total: float | None
    subtracted: float  # from every scaled score, where e^ of it would not fit a number
    settings: Sampling
    spins: int
    seed: int


def typed_wheel(
    typed: Sequence[tuple[str, float]], sampling: Sampling, spins: int, seed: int
) -> TypedWheel:
    for piece, score in typed:
        if not abs(score) <= MAX_SCORE:
            raise InputError(f"{piece}: the score cannot be {score}. Give a number within ±1e15.")
    if twice := [
        piece for piece, times in Counter(piece for piece, _ in typed).items() if times > 1
    ]:
        raise InputError(f"{twice[0]}: it is given twice. Give each piece one score.")
    scores = np.array([[score for _, score in typed]], np.float64)
    plain, shares = wheel(scores, Sampling())[0], wheel(scores, sampling)[0]
    counts = count_spins(shares, spins, seed)
    scaled = [score / sampling.temperature for _, score in typed] if sampling.temperature else []
    if not all(map(math.isfinite, scaled)):
        scaled = []
    subtracted = max(scaled) if scaled and abs(max(scaled)) > MAX_EXPONENT else 0.0
    weights = [math.exp(value - subtracted) for value in scaled]
    segments = [
        TypedSegment(
            id=id_,
            piece=piece,
            score=score,
            plain_share=plain[id_],
            share=shares[id_],
            scaled=scaled[id_] if scaled else None,
            weight=weights[id_] if scaled else None,
            count=counts[id_] if spins else None,
        )
        for id_, (piece, score) in enumerate(typed)
    ]
    total = sum(weights) if scaled else None
    return TypedWheel(
        segments=segments,
        total=total,
        subtracted=subtracted,
        settings=sampling,
        spins=spins,
        seed=seed,
    )
