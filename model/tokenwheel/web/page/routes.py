"""What the page asks for. It decides nothing itself: every wheel and draw comes from here."""

import dataclasses
import math
import secrets
from functools import cache, partial
from typing import Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from pydantic import Field

from tokenwheel.decoding.draw import count_spins
from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.rules.sampling import Sampling, Slider
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.texts import Start
from tokenwheel.probes import segments
from tokenwheel.probes.next_words import WordFinder
from tokenwheel.probes.typed_wheel import Tail, typed_wheel
from tokenwheel.protocol import Model
from tokenwheel.settings import MAX_SEED
from tokenwheel.web import limits
from tokenwheel.web.bodies import Body, checked_ids, short_name
from tokenwheel.web.limits import Refusal, as_json
from tokenwheel.web.page.attention import Attention
from tokenwheel.web.page.cached_scores import CachedScores
from tokenwheel.web.page.description import describe_model, example_prompt
from tokenwheel.web.page.lesson import PARTS
from tokenwheel.web.page.texts import describe_text
from tokenwheel.web.worker import Worker

LISTED_PIECES = 10
START_HEADER = "x-tokenwheel-start"
RESTARTED = 409


class TextBody(Body):
    prompt: str = ""
    written: list[int] = Field([], max_length=limits.MAX_TOKENS)


class ReadBody(TextBody):
    shares: bool = False


class WordsBody(TextBody):
    finished: bool = False  # the last word is whole, so only new words are offered


class LessonBody(Body):
    part: Literal["loop", "repeat", "truth"]


class AttentionBody(TextBody):
    head: int | None = Field(None, ge=0)


class SpellBody(Body):
    runs: list[list[int]]


class Spinning(Body):
    settings: dict[str, Any] = {}
    seed: int = Field(0, ge=0, le=MAX_SEED)
    spins: int = Field(0, ge=0, le=limits.SPINS)
    round: int = Field(0, ge=0, le=MAX_SEED)  # each round of spins has a seed of its own


class WheelBody(TextBody, Spinning):
    also: list[int] = Field([], max_length=1)  # a piece to list however small it is


class TypedBody(Spinning):
    scores: list[tuple[str, float]] = Field(min_length=1, max_length=limits.TYPED_SCORES)
    shift: float = 0
    tail: int = 0  # more pieces, each with the tail's score
    tail_score: float = 0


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

    counts = count_spins(step.shares, body.spins, body.seed + body.round)
    listed = [s.model_dump() | pick(s.id) | {"spins": counts.pop(s.id, 0)} for s in view.segments]
    return {
        "segments": listed,
        "tail": view.tail.model_dump() | {"spins": counts.total()},
        "cut_by": {name: group.model_dump() for name, group in view.cut_by.items()},
        "draw": pick(step.token_id, step.landing),
        "favourite": pick(int(step.shares.argmax())),
    }


def _text(model: Model, body: ReadBody) -> dict[str, Any]:
    written = checked_ids(model, body.written, "written")
    return describe_text(model, model.prompt_ids(body.prompt), written, body.shares)


def _words(finder: WordFinder, body: WordsBody) -> dict[str, Any]:
    """Each word has what is `typed` after the prompt to make the whole text end in it."""
    model = finder.model
    prompt = model.prompt_ids(body.prompt)
    ids = prompt + checked_ids(model, body.written, "written")
    words = []
    for word in finder.likeliest(ids, body.finished):
        whole = ids[: len(ids) - word.back] + word.ids
        typed = model.bytes_of(whole).removeprefix(model.bytes_of(prompt))
        words.append(word.model_dump() | {"typed": typed.decode(errors="replace")})
    return {"words": words}


def _softmax(body: TypedBody) -> dict[str, Any]:
    scores = [(piece, score + body.shift) for piece, score in body.scores]
    tail = Tail(body.tail, body.tail_score + body.shift) if body.tail else None
    sampling = _page_sampling(body.settings)
    return typed_wheel(scores, sampling, body.spins, body.seed + body.round, tail).model_dump()


def _attention(attention: Attention, body: AttentionBody) -> dict[str, Any]:
    model = attention.model
    written = checked_ids(model, body.written, "written")
    return attention.describe(model.prompt_ids(body.prompt), written, body.head)


def _spell(model: Model, body: SpellBody) -> dict[str, Any]:
    runs = [checked_ids(model, run, "runs") for run in body.runs]
    return {
        "runs": [
            {"text": model.text_of(run), "ends": not model.endings.isdisjoint(run)} for run in runs
        ]
    }


def page_routes(model: Model, quick: Worker, slow: Worker) -> APIRouter:
    start = secrets.token_hex(8)
    finder = WordFinder(model)
    attention = Attention(model)
    stepping = dataclasses.replace(model, network=CachedScores(model.network))
    description = describe_model(model, short_name(model), example_prompt(model.held_out))

    @cache
    def lesson_part(name: str) -> dict[str, Any]:
        return PARTS[name](model)

    async def require_same_start(request: Request) -> None:
        """A page that outlived a server must not mix that one's model with ours."""
        if request.headers.get(START_HEADER, start) != start:
            raise Refusal("The server has been restarted.", status=RESTARTED)

    router = APIRouter(prefix="/api", dependencies=[Depends(require_same_start)])

    @router.get("/model")
    async def describe() -> Response:
        return as_json(description | {"start": start})

    @router.post("/wheel")
    async def wheel(request: Request) -> Response:
        body = await WheelBody.of(request)
        return as_json(await quick.run(request, lambda: _wheel(stepping, body)))

    @router.post("/text")
    async def text(request: Request) -> Response:
        body = await ReadBody.of(request)
        worker = slow if body.shares else quick
        return as_json(await worker.run(request, lambda: _text(model, body)))

    @router.post("/spell")
    async def spell(request: Request) -> Response:
        body = await SpellBody.of(request)
        return as_json(await quick.run(request, lambda: _spell(model, body)))

    @router.post("/words")
    async def words(request: Request) -> Response:
        body = await WordsBody.of(request)
        return as_json(await slow.run(request, lambda: _words(finder, body)))

    @router.post("/attention")
    async def attend(request: Request) -> Response:
        body = await AttentionBody.of(request)
        return as_json(await slow.run(request, lambda: _attention(attention, body)))

    @router.post("/softmax")
    async def softmax(request: Request) -> Response:
        body = await TypedBody.of(request)
        return as_json(await quick.run(request, lambda: _softmax(body)))

    @router.post("/lesson")
    async def lesson(request: Request) -> Response:
        body = await LessonBody.of(request)
        return as_json(await slow.run(request, lambda: lesson_part(body.part)))

    return router
