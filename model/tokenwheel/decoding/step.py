"""What a decoder reports about each token."""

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
    """What the rules did to one row of logits, by their settings' names."""

    cut: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    moved: dict[str, Floats] = field(default_factory=dict)  # what a bias or penalty added


class Rival(NamedTuple):
    """One text in a round of beam search."""

    last_ids: list[int]
    log_probability: float  # summed over all of its tokens
    ended: bool
    wins: bool  # the sample begins with it


@dataclass(slots=True, repr=False)
class Step(FromModel):
    """One token of one sample."""

    sample: int
    seed: int
    token_id: int
    text: str  # what became safe to show; joined, these are the sample's text
    finish_reason: FinishReason | None
    landing: float  # how far into its segment the pointer stopped, 0 to 1
    scores: Floats  # the model's own, before any setting
    shares: Floats  # the wheel that was spun
    cuts: Effects | None = None  # only in a trace
    rivals: Sequence[Rival] = ()  # only in a trace of beam search
    rewinds: int = 0  # how often the sample had been rewound before this token
