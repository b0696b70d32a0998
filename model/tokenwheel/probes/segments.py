"""Summarises a next-token distribution for display: its top tokens, its tail and what was cut."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tokenwheel.decoding.logprobs import top_ids
from tokenwheel.decoding.samplers import softmax
from tokenwheel.decoding.step import Effects, Step
from tokenwheel.protocol import Floats, Model
from tokenwheel.result import Result

TRACED_TOKENS = 5
END_LABEL = "<end of text>"


class Segment(Result):
    id: int
    piece: str
    score: float
    plain_share: float  # its probability before any setting
    share: float
    cut_by: str | None = None  # the setting that removed it
    moved_by: dict[str, float] = {}  # what each bias or penalty added to its logit


class Group(Result):
    """Tokens that are not listed one by one, with their summed probabilities."""

    count: int
    plain_share: float
    share: float


class BeamView(Result):
    text: str  # its last few tokens
    log_probability: float
    ended: bool
    wins: bool


class WheelView(Result):
    """A distribution as it is displayed: the top tokens one by one, and the rest in groups."""

    segments: list[Segment]
    tail: Group  # tokens that can be sampled, but are too unlikely to list
    cut: Group  # unlisted tokens that the settings removed
    cut_by: dict[str, Group] = {}  # the same, for each setting
    beams: list[BeamView] = []


def piece_label(model: Model, id_: int) -> str:
    """Returns a token's text for display. Bytes of an incomplete UTF-8 character are escaped."""
    if id_ in model.endings:
        return END_LABEL
    return model.tokenizer.pieces[id_].decode(errors="backslashreplace")


def cut_by(cuts: Effects, id_: int) -> str | None:
    return next((name for name, cut in cuts.cut.items() if cut[id_]), None)


def describe(
    logits: Floats,
    probs: Floats,  # after the settings
    label: Callable[[int], str],
    top: int,
    also: Sequence[int] = (),
    cuts: Effects | None = None,
) -> WheelView:
    """Summarises a next-token distribution for display.

    The `top` likeliest tokens and the ids in `also` are listed singly. The rest are summed in
    groups.
    """
    cuts = cuts or Effects()
    plain = softmax(logits.astype(np.float64))
    # After a penalty, a token can have a high probability although its logit is low.
    listed = {*top_ids(logits, top), *(id_ for id_ in top_ids(probs, top) if probs[id_]), *also}
    ids = sorted(listed, key=lambda id_: (-logits[id_], id_))
    unlisted = np.isfinite(logits)
    unlisted[ids] = False

    def group(members: np.ndarray) -> Group:
        members = members & unlisted
        return Group(
            count=members.sum(), plain_share=plain[members].sum(), share=probs[members].sum()
        )

    segments = [
        Segment(
            id=id_,
            piece=label(id_),
            score=logits[id_],
            plain_share=plain[id_],
            share=probs[id_],
            cut_by=cut_by(cuts, id_),
            moved_by={name: row[id_] for name, row in cuts.moved.items() if row[id_]},
        )
        for id_ in ids
    ]
    by_setting = {name: group(cut) for name, cut in cuts.cut.items()}
    return WheelView(
        segments=segments,
        tail=group(probs > 0),
        cut=group(probs == 0),
        cut_by={name: each for name, each in by_setting.items() if each.count},
    )


def describe_step(model: Model, step: Step) -> WheelView:
    label = partial(piece_label, model)
    view = describe(step.scores, step.shares, label, TRACED_TOKENS, [step.token_id], step.cuts)
    view.beams = [
        BeamView(
            text=model.text_of(beam.last_ids),
            log_probability=beam.log_probability,
            ended=beam.ended,
            wins=beam.wins,
        )
        for beam in step.candidates
    ]
    return view


def pointer_for(view: WheelView, probs: Floats, id_: int, landing: float) -> float:
    """Returns where the pointer stops for a sampled token, as a fraction of a full turn.

    The web page draws the distribution as a wheel with one slice per token. The tokens listed in
    `view` come first, and the others follow in the order of their ids.
    """
    listed = [segment.id for segment in view.segments]
    if id_ in listed:
        before = probs[listed[: listed.index(id_)]].sum()
    else:
        in_tail = np.delete(probs[:id_], [each for each in listed if each < id_])
        before = probs[listed].sum() + in_tail.sum()
    return float(before + landing * probs[id_])
