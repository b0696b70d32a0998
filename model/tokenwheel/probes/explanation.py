"""Why one text looped: the result of `explain`, and what the text's own logits say."""

import math
from typing import Literal

import numpy as np

from tokenwheel.decoding.logprobs import log_probability, top_ids
from tokenwheel.display import Reported
from tokenwheel.probes.heads import HeadEffect
from tokenwheel.probes.reinforcement import CLEAR_RISE
from tokenwheel.probes.segments import piece_label
from tokenwheel.probes.shares import Scored, places_seen, score_passages
from tokenwheel.progress import Progress
from tokenwheel.protocol import Model
from tokenwheel.result import Result

TEMPERATURE = 0.8
OTHER_PIECES = 3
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
    number: int  # of the piece in the text, counted from 1
    others: list[Offer]


class Lap(Result):
    text: str
    pieces: int
    favourites: int  # how many of its pieces were the favourite
    share: float  # of its pieces, on average
    chance: float  # that sampling at TEMPERATURE writes all of it


class Trial(Result):
    """What the model does with some heads switched off."""

    heads: list[str]
    shares: list[float]  # the average in each of the first laps
    text: str  # written again from the prompt, until it ends or is found to be stuck
    stuck: bool


class Remedy(Result):
    command: str
    text: str


class Explanation(Reported, Result):
    model: str
    prompt: str
    text: str
    settings: str | None = None  # the flags that wrote the text, unless it was given
    loop: Repeat | None = None
    closing: Closing | None = None
    laps: list[Lap] = []
    context_needed: int | None = None
    share_alone: float | None = None  # the last lap's `share`, with at most one lap in view
    cause: Literal["rut", "copying", "mixed"] | None = None
    heads: list[HeadEffect] = []
    heads_tried: int = 0
    trials: list[Trial] = []  # with no head off, with `heads` off, and with as many others off
    remedy: Remedy | None = None
    command: str = ""
    paths: list[str] = []  # a report shows only their names

    @property
    def earlier_laps_help(self) -> bool:
        return self.laps[-1].share - (self.share_alone or 0) >= CLEAR_RISE


def measure_laps(
    model: Model, prompt: list[int], passages: list[list[int]], texts: list[str]
) -> list[Lap]:
    """`passages` holds the ids before the loop, and then those of each lap."""
    _, *plain = score_passages(model, prompt, passages)
    _, *cooled = score_passages(model, prompt, passages, TEMPERATURE)
    return [
        Lap(
            text=text,
            pieces=len(scored.shares),
            favourites=scored.is_favourite.sum(),
            share=scored.shares.mean(),
            chance=sampled.shares.prod(),
        )
        for text, scored, sampled in zip(texts, plain, cooled, strict=True)
    ]


def _seen_before(model: Model, prompt: list[int], ids: list[int], at: int) -> list[int]:
    whole = prompt + ids
    return [whole[place] for place in places_seen(model, prompt, len(prompt) + at)]


def closing_wheel(model: Model, prompt: list[int], ids: list[int], at: int) -> Closing:
    logits = model.scores(_seen_before(model, prompt, ids, at))
    others = [id_ for id_ in top_ids(logits, OTHER_PIECES + 1) if id_ != ids[at]]
    chosen, *offers = (
        Offer(piece=piece_label(model, id_), share=math.exp(log_probability(logits, id_)))
        for id_ in [ids[at], *others[:OTHER_PIECES]]
    )
    return Closing(**dict(chosen), number=at + 1, others=offers)


class LastLap:
    """Scores the last lap while the model sees only some of the tokens before each of its own."""

    def __init__(self, model: Model, prompt: list[int], ids: list[int], lap: range) -> None:
        self.model = model
        self.ids = ids
        self.lap = lap
        self.seen = {at: _seen_before(model, prompt, ids, at) for at in lap}

    def _blocks(self, size: int, exact: bool) -> list[range]:
        """A long window is slow to read, so it may serve for several tokens in a row."""
        step = 1 if exact or size <= EVERY_SIZE_UP_TO else size // 8
        return [self.lap[at : at + step] for at in range(0, len(self.lap), step)]

    def _scored(self, block: range, size: int) -> Scored:
        seen = self.seen[block.start]
        room = self.model.opening_length(seen) + size - (len(block) - 1)
        before = self.model.last_window(seen, room)
        return next(score_passages(self.model, before, [self.ids[block.start : block.stop]]))

    def share_without_earlier_laps(self) -> float:
        size = len(self.lap)
        scored = [self._scored(block, size) for block in self._blocks(size, exact=False)]
        return float(np.concatenate([each.shares for each in scored]).mean())

    def least_context(self, progress: Progress) -> int:
        """The least size at which all its tokens stay the favourite, as they are with no limit."""
        most = max(map(len, self.seen.values()))
        sizes = list(range(1, EVERY_SIZE_UP_TO + 1))
        while sizes[-1] < most:
            sizes.append(sizes[-1] + sizes[-1] // 8)
        hardest = self.lap.start  # A token that ruled out one size is tried first at the next.
        for size in sorted({*sizes, len(self.lap)}):
            progress.advance("Shortening the context", size, None, f"{size} pieces")
            blocks = self._blocks(size, exact=size <= len(self.lap))
            for block in sorted(blocks, key=lambda block: hardest not in block):
                is_favourite = self._scored(block, size).is_favourite
                if not is_favourite.all():
                    hardest = block[int(is_favourite.argmin())]
                    break
            else:
                return min(size, most)
        return most
