"""Why one text looped: the result of `explain`, and what the text's own logits say."""

import math
from typing import Literal

from tokenwheel.decoding.logprobs import log_probability, top_ids
from tokenwheel.display import Reported
from tokenwheel.probes.heads import HeadEffect
from tokenwheel.probes.reinforcement import CLEAR_RISE
from tokenwheel.probes.segments import piece_label
from tokenwheel.probes.shares import places_seen, score_passages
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
    cause: Literal["rut", "copying", "mixed"] | None = None
    heads: list[HeadEffect] = []
    heads_tried: int = 0
    trials: list[Trial] = []  # with no head off, with `heads` off, and with as many others off
    remedy: Remedy | None = None
    command: str = ""
    paths: list[str] = []  # a report shows only their names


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


def least_context(
    model: Model, prompt: list[int], ids: list[int], lap: range, progress: Progress
) -> int | None:
    """The fewest tokens to show before each token of the lap, for all to be the favourite."""
    seen = {at: _seen_before(model, prompt, ids, at) for at in lap}

    def is_missed(at: int, size: int) -> bool:
        progress.advance("Shortening the context", size, None, f"{size} pieces")
        window = model.last_window(seen[at], size + model.opening_length(prompt))
        return int(model.scores(window).argmax()) != ids[at]

    sizes = list(range(1, EVERY_SIZE_UP_TO + 1))
    while sizes[-1] < max(map(len, seen.values())):
        sizes.append(sizes[-1] + sizes[-1] // 8)
    order = list(lap)
    for size in sorted({*sizes, len(lap)}):
        missed = next((at for at in order if is_missed(at, size)), None)
        if missed is None:
            return size
        order.remove(missed)
        order.insert(0, missed)  # It will probably rule out the next size too.
    return None


def cause_of(laps: list[Lap], context_needed: int | None) -> Literal["rut", "copying", "mixed"]:
    if context_needed is None:
        return "mixed"
    if context_needed <= laps[-1].pieces:
        return "rut"
    # A model that cannot copy may also need more than one lap, if that is short.
    rise = max(lap.share for lap in laps) - laps[0].share
    return "copying" if rise >= CLEAR_RISE else "mixed"
