"""The record that a decoder yields for each generated token."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenwheel.decoding.texts import FinishReason
from tokenwheel.display import FromModel
from tokenwheel.protocol import Floats


@dataclass
class Effects:
    """What each sampling rule did to one row of logits, keyed by the name of its setting."""

    cut: dict[str, NDArray[np.bool_]] = field(default_factory=dict)  # the tokens that it removed
    moved: dict[str, Floats] = field(default_factory=dict)  # what a bias or penalty added


class Candidate(NamedTuple):
    """One of the beams at one step of a beam search, as `--trace` shows it."""

    last_ids: list[int]
    log_probability: float  # summed over all of its tokens
    ended: bool
    wins: bool  # whether the final sample grew from this beam


@dataclass(slots=True, repr=False)
class Step(FromModel):
    """One generated token of one sample, with the logits and probabilities behind it."""

    sample: int
    seed: int
    token_id: int
    text: str  # the new text that can be shown; a sample's text is all of these joined
    finish_reason: FinishReason | None
    landing: float  # where the draw fell within the token's probability, from 0 to 1
    scores: Floats  # the model's logits, before any setting
    shares: Floats  # the probabilities that the token was sampled from
    cuts: Effects | None = None  # filled in only for a trace
    candidates: Sequence[Candidate] = ()  # only in a trace of beam search
    rewinds: int = 0  # how often the sample had been rewound before this token
