"""What the page asks for. It decides nothing itself: every wheel and draw comes from here."""

import dataclasses
import itertools
import math
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field

from tokenwheel.analysis import repetition, segments
from tokenwheel.analysis.next_words import WordFinder
from tokenwheel.analysis.typed_wheel import typed_wheel
from tokenwheel.decoding.draw import count_spins
from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.rules import LESSON, Sampling, Slider
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.text_stream import TextStream
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import rows_along
from tokenwheel.language_model import Model
from tokenwheel.settings import MAX_SEED, Flag
from tokenwheel.web import limits
from tokenwheel.web.bodies import Body, checked_ids, short_name
from tokenwheel.web.cached_scores import CachedScores
from tokenwheel.web.limits import Refusal, as_json
from tokenwheel.web.worker import Worker

LISTED_PIECES = 10
EXAMPLE_WORDS, EXAMPLE_CHARACTERS = 4, 40
TOKENS_A_WORD = 8  # with more than this, the script has no spaces to split at


class TextBody(Body):
    prompt: str = ""
    written: list[int] = Field([], max_length=limits.MAX_TOKENS)


class ReadBody(TextBody):
    shares: bool = False


class Spinning(Body):
    settings: dict[str, Any] = {}
    seed: int = Field(0, ge=0, le=MAX_SEED)
    spins: int = Field(0, ge=0, le=limits.SPINS)


class WheelBody(TextBody, Spinning):
    also: list[int] = Field([], max_length=1)  # a piece to list however small it is


class TypedBody(Spinning):
    scores: list[tuple[str, float]] = Field(min_length=1, max_length=limits.TYPED_SCORES)
    shift: float = 0


def controls() -> list[dict[str, Any]]:
    """A slider for each setting that declares one."""
    flags = Sampling.marked_with(Flag)
    return [
        {
            "name": name,
            "off": Sampling.model_fields[name].default,
            "help": flags[name].help,
            "basic": flags[name].group == LESSON,
            **dataclasses.asdict(slider),
        }
        for name, slider in Sampling.marked_with(Slider).items()
    ]


def _page_sampling(settings: dict[str, Any]) -> Sampling:
    if others := settings.keys() - Sampling.marked_with(Slider).keys():
        raise Refusal(f"{min(others)} is not a setting of the page.", min(others))
    return Sampling(**settings)


def _wheel(model: Model, body: WheelBody) -> dict[str, Any]:
    start = Start(
        model.prompt_ids(body.prompt), body.seed, checked_ids(model, body.written, "written")
    )
    step = next(steps(model, [start], _page_sampling(body.settings), 1, explain=True))
    label = partial(segments.piece_label, model)
    view = segments.describe(
        step.scores,
        step.shares,
        label,
        LISTED_PIECES,
        checked_ids(model, body.also, "also"),
        step.cuts,
    )

    def pick(id_: int, landing: float = 0.5) -> dict[str, Any]:
        return {
            "id": id_,
            "piece": label(id_),
            "plain_share": math.exp(log_probability(step.scores, id_)),
            "pointer": segments.pointer_for(view, step.shares, id_, landing),
            "ends": id_ in model.endings,
        }

    counts = count_spins(step.shares, body.spins, body.seed)
    listed = [s.model_dump() | pick(s.id) | {"spins": counts.pop(s.id, 0)} for s in view.segments]
    return {
        "segments": listed,
        "tail": view.tail.model_dump() | {"spins": counts.total()},
        "cut": view.cut.model_dump(),
        "draw": pick(step.token_id, step.landing),
        "favourite": pick(int(step.scores.argmax())),
        "prompt_tokens": len(start.prompt),
    }


def _text(model: Model, body: ReadBody) -> dict[str, Any]:
    ids, stream = checked_ids(model, body.written, "written"), TextStream()
    texts = [stream.push(model.tokenizer.pieces[id_]) for id_ in ids]
    kept = [id_ for id_ in ids if id_ not in model.endings]
    whole = "".join(texts)
    by_word = len(kept) <= TOKENS_A_WORD * max(2, len(whole.split()))
    if by_word:
        letters = bytearray(len(whole))
        for start, end in repetition.repeated_words(whole):
            letters[start:end] = b"\1" * (end - start)
        edges = itertools.accumulate(map(len, texts), initial=0)
        repeated = [any(letters[start:end]) for start, end in itertools.pairwise(edges)]
    else:
        repeated = repetition.repeated_units(ids)
    pieces = [
        {"id": id_, "text": text, "repeated": again, "ends": id_ in model.endings}
        for id_, text, again in zip(ids, texts, repeated, strict=True)
    ]
    if body.shares:
        seen = rows_along(model, model.prompt_ids(body.prompt), ids)
        for piece, id_, scores in zip(pieces, ids, seen, strict=True):
            piece["plain_share"] = math.exp(log_probability(scores, id_))
    loop = repetition.final_loop(kept)
    return {
        "pieces": pieces,
        "rep_4": repetition.rep_4(whole.split() if by_word else kept),
        "loop": loop and {"start": loop.start, "phrase": model.text_of(loop.phrase)},
    }


def _example_prompt(model: Model) -> str:
    if not model.held_out:
        return "The cat"
    first = model.held_out[len(model.held_out) // 2]
    lines = [
        line
        for line in first.split("\n")[:20]
        if len(line.split()) > EXAMPLE_WORDS and line[0].isupper()
    ]
    return " ".join(lines[0].split()[:EXAMPLE_WORDS])[:EXAMPLE_CHARACTERS] if lines else ""


def page_routes(model: Model, quick: Worker, slow: Worker) -> APIRouter:
    router, finder = APIRouter(prefix="/api"), WordFinder(model)
    stepping = dataclasses.replace(model, network=CachedScores(model.network))

    @router.get("/model")
    async def describe_model() -> Response:
        return as_json(
            {
                "name": short_name(model),
                "parameters": model.parameters,
                "pieces": len(model.tokenizer.pieces),
                "context": model.network.context,
                "controls": controls(),
                "example": _example_prompt(model),
            }
        )

    @router.post("/wheel")
    async def wheel(request: Request) -> Response:
        body = await WheelBody.of(request)
        return as_json(await quick.run(request, lambda: _wheel(stepping, body)))

    @router.post("/text")
    async def text(request: Request) -> Response:
        body = await ReadBody.of(request)
        return as_json(
            await (slow if body.shares else quick).run(request, lambda: _text(model, body))
        )

    @router.post("/words")
    async def words(request: Request) -> Response:
        body = await TextBody.of(request)
        ids = [*model.prompt_ids(body.prompt), *checked_ids(model, body.written, "written")]
        found = await slow.run(request, lambda: finder.likeliest(ids))
        return as_json({"words": [word.model_dump() for word in found]})

    @router.post("/softmax")
    async def softmax(request: Request) -> Response:
        body = await TypedBody.of(request)
        scores = [(piece, score + body.shift) for piece, score in body.scores]
        work = partial(typed_wheel, scores, _page_sampling(body.settings), body.spins, body.seed)
        return as_json((await quick.run(request, work)).model_dump())

    return router
