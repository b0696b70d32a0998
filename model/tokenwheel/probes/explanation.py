"""The result of `explain`, and the measurements of a loop that go into it.

A lap is one copy of the phrase that repeats. Lap 1 is the first time that it was written.
"""

import math
from typing import Literal

import numpy as np

from tokenwheel.decoding.logprobs import log_probability, top_ids
from tokenwheel.display import Reported
from tokenwheel.probes.heads import HeadEffect
from tokenwheel.probes.reinforcement import CLEAR_RISE
from tokenwheel.probes.segments import piece_label
from tokenwheel.probes.shares import Scored, score_passages, window_positions
from tokenwheel.progress import Progress
from tokenwheel.protocol import Model
from tokenwheel.result import Result

TEMPERATURE = 0.8  # at which a lap's chance of being sampled is reported
ALTERNATIVES = 3
EVERY_SIZE_UP_TO = 32  # Beyond this many tokens, the context that is tried grows by an eighth.


class Repeat(Result):
    start: int  # the character at which lap 2 begins
    phrase: str  # lap 1
    exact: bool  # each lap is a copy of the one before it, but for any counter
    repeats_from: int  # the loop detector's start, which allows for near repeats too


class Offer(Result):
    piece: str
    share: float


class Closing(Offer):
    """The token with which the text began to repeat, and the likeliest alternatives to it."""

    number: int  # the token's position in the text, counted from 1
    others: list[Offer]


class Lap(Result):
    """One copy of the repeated phrase, and how likely the model finds it."""

    text: str
    pieces: int
    favourites: int  # how many of its tokens were the argmax
    share: float  # the mean probability of its tokens
    chance: float  # the probability that sampling at TEMPERATURE writes all of it


class Trial(Result):
    """The result of an ablation: how a looping model behaves with some attention heads off."""

    heads: list[str]
    shares: list[float]  # the mean probability of the tokens in each of the first laps
    text: str  # written again from the prompt, until it ends or is found to be stuck
    stuck: bool


class Remedy(Result):
    command: str
    text: str


class Explanation(Reported, Result):
    """The result of `explain`: why one text looped, and which settings avoid the loop."""

    model: str
    prompt: str
    text: str
    settings: str | None = None  # the flags that wrote the text, unless it was given
    loop: Repeat | None = None
    closing: Closing | None = None
    laps: list[Lap] = []
    context_needed: int | None = None  # the fewest tokens with which greedy writes the last lap
    share_alone: float | None = None  # the last lap's `share` with only one lap as context
    cause: Literal["rut", "copying", "mixed"] | None = None
    heads: list[HeadEffect] = []
    heads_tried: int = 0
    trials: list[Trial] = []  # with no head off, with `heads` off, and with as many others off
    remedy: Remedy | None = None
    command: str = ""
    paths: list[str] = []  # a report shows only their names

    @property
    def earlier_laps_help(self) -> bool:
        """Whether the loop's last repetition is clearly likelier after the earlier ones."""
        return self.laps[-1].share - (self.share_alone or 0) >= CLEAR_RISE


def measure_laps(
    model: Model, prompt: list[int], passages: list[list[int]], texts: list[str]
) -> list[Lap]:
    """Measures how likely the model finds each lap, which is one repetition of a loop's phrase.

    `passages[0]` holds the token ids before the loop, and each later item holds the ids of one lap.
    """
    _, *plain = score_passages(model, prompt, passages)
    _, *cooled = score_passages(model, prompt, passages, TEMPERATURE)
    return [
        Lap(
            text=text,
            pieces=len(scored.probs),
            favourites=scored.is_argmax.sum(),
            share=scored.probs.mean(),
            chance=sampled.probs.prod(),
        )
        for text, scored, sampled in zip(texts, plain, cooled, strict=True)
    ]


def _context_before(model: Model, prompt: list[int], ids: list[int], at: int) -> list[int]:
    whole = prompt + ids
    return [whole[place] for place in window_positions(model, prompt, len(prompt) + at)]


def describe_closing(model: Model, prompt: list[int], ids: list[int], at: int) -> Closing:
    logits = model.scores(_context_before(model, prompt, ids, at))
    others = [id_ for id_ in top_ids(logits, ALTERNATIVES + 1) if id_ != ids[at]]
    chosen, *offers = (
        Offer(piece=piece_label(model, id_), share=math.exp(log_probability(logits, id_)))
        for id_ in [ids[at], *others[:ALTERNATIVES]]
    )
    return Closing(**dict(chosen), number=at + 1, others=offers)


class LastLap:
    """Scores the last repetition (lap) of a loop with less context, to see how much it needs."""

    def __init__(self, model: Model, prompt: list[int], ids: list[int], lap: range) -> None:
        self.model = model
        self.ids = ids
        self.lap = lap
        self.contexts = {at: _context_before(model, prompt, ids, at) for at in lap}

    def _blocks(self, size: int, exact: bool) -> list[range]:
        """Splits the token positions of the repeated phrase into blocks, one per forward pass.

        `size` is the context length to test. If it is small, or with `exact`, each token is its own
        block. Otherwise tokens share a block to save time, and the earlier tokens in a block get
        slightly less context.
        """
        step = 1 if exact or size <= EVERY_SIZE_UP_TO else size // 8
        return [self.lap[at : at + step] for at in range(0, len(self.lap), step)]

    def _scored(self, block: range, size: int) -> Scored:
        """Scores the tokens of a block, showing the model at most `size` tokens before each."""
        context = self.contexts[block.start]
        room = self.model.opening_length(context) + size - (len(block) - 1)
        before = self.model.last_window(context, room)
        return next(score_passages(self.model, before, [self.ids[block.start : block.stop]]))

    def probability_without_earlier_laps(self) -> float:
        """Returns the repeated phrase's mean token probability with its earlier copies hidden.

        They are hidden by cutting the context to the length of the phrase.
        """
        size = len(self.lap)
        scored = [self._scored(block, size) for block in self._blocks(size, exact=False)]
        return float(np.concatenate([each.probs for each in scored]).mean())

    def least_context(self, progress: Progress) -> int:
        """Returns the fewest tokens of context with which greedy decoding repeats the phrase."""
        most = max(map(len, self.contexts.values()))
        sizes = list(range(1, EVERY_SIZE_UP_TO + 1))
        while sizes[-1] < most:
            sizes.append(sizes[-1] + sizes[-1] // 8)
        hardest = self.lap.start  # A token that ruled out one size is tried first at the next.
        for size in sorted({*sizes, len(self.lap)}):
            progress.advance("Shortening the context", size, None, f"{size} pieces")
            blocks = self._blocks(size, exact=size <= len(self.lap))
            for block in sorted(blocks, key=lambda block: hardest not in block):
                is_argmax = self._scored(block, size).is_argmax
                if not is_argmax.all():
                    hardest = block[int(is_argmax.argmin())]
                    break
            else:
                return min(size, most)
        return most
