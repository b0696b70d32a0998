"""A wheel described for people: its largest segments, the long tail, and what was cut."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tokenwheel.decoding.logprobs import top_ids
from tokenwheel.decoding.samplers import softmax
from tokenwheel.decoding.step import Effects, Step
from tokenwheel.protocol import Floats, Model
from tokenwheel.result import Result

TRACED_PIECES = 5
END_LABEL = "<end of text>"


class Segment(Result):
    id: int
    piece: str
    score: float
    plain_share: float
    share: float
    cut_by: str | None = None  # the setting that took it off the wheel
    moved_by: dict[str, float] = {}  # what each bias or penalty added to its score


class Group(Result):
    count: int
    plain_share: float
    share: float


class BeamView(Result):
    text: str  # its last few pieces
    log_probability: float
    ended: bool
    wins: bool


class WheelView(Result):
    segments: list[Segment]
    tail: Group  # on the wheel, but too small to list
    cut: Group  # taken off the wheel by the settings, and not listed
    cut_by: dict[str, Group] = {}  # the same, for each setting
    beams: list[BeamView] = []


def piece_label(model: Model, id_: int) -> str:
    """Part of a character is shown as its bytes."""
    if id_ in model.endings:
        return END_LABEL
    return model.tokenizer.pieces[id_].decode(errors="backslashreplace")


def cut_by(cuts: Effects | None, id_: int) -> str | None:
    return next((name for name, cut in (cuts or Effects()).cut.items() if cut[id_]), None)


def describe(
    scores: Floats,
    shares: Floats,
    label: Callable[[int], str],
    top: int,
    also: Sequence[int] = (),
    cuts: Effects | None = None,
) -> WheelView:
    cuts = cuts or Effects()
    plain = softmax(scores.astype(np.float64))
    # A penalty can put a piece high on the wheel although its score is low.
    listed = {*top_ids(scores, top), *(id_ for id_ in top_ids(shares, top) if shares[id_]), *also}
    ids = sorted(listed, key=lambda id_: (-scores[id_], id_))
    unlisted = np.isfinite(scores)
    unlisted[ids] = False

    def group(members: np.ndarray) -> Group:
        members = members & unlisted
        return Group(
            count=members.sum(), plain_share=plain[members].sum(), share=shares[members].sum()
        )

    segments = [
        Segment(
            id=id_,
            piece=label(id_),
            score=scores[id_],
            plain_share=plain[id_],
            share=shares[id_],
            cut_by=cut_by(cuts, id_),
            moved_by={name: row[id_] for name, row in cuts.moved.items() if row[id_]},
        )
        for id_ in ids
    ]
    by_setting = {name: group(cut) for name, cut in cuts.cut.items()}
    return WheelView(
        segments=segments,
        tail=group(shares > 0),
        cut=group(shares == 0),
        cut_by={name: each for name, each in by_setting.items() if each.count},
    )


def describe_step(model: Model, step: Step) -> WheelView:
    label = partial(piece_label, model)
    view = describe(step.scores, step.shares, label, TRACED_PIECES, [step.token_id], step.cuts)
    view.beams = [
        BeamView(
            text=model.text_of(rival.last_ids),
            log_probability=rival.log_probability,
            ended=rival.ended,
            wins=rival.wins,
        )
        for rival in step.rivals
    ]
    return view


def pointer_for(view: WheelView, shares: Floats, id_: int, landing: float) -> float:
    """Where a draw fell, 0 to 1, on a rim that has the listed segments first and then the tail."""
    listed = [segment.id for segment in view.segments]
    if id_ in listed:
        before = shares[listed[: listed.index(id_)]].sum()
    else:
        in_tail = np.delete(shares[:id_], [each for each in listed if each < id_])
        before = shares[listed].sum() + in_tail.sum()
    return float(before + landing * shares[id_])
