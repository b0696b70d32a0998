"""What the page asks for. It decides nothing itself: every wheel and draw comes from here."""

import dataclasses
import itertools
import math
import secrets
from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from pydantic import Field

from tokenwheel.decoding.draw import count_spins
from tokenwheel.decoding.logprobs import log_probability
from tokenwheel.decoding.rules.sampling import Sampling, Slider
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.text.stream import TextStream
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import rows_along
from tokenwheel.measures import repetition
from tokenwheel.probes import segments
from tokenwheel.probes.next_words import Word, WordFinder
from tokenwheel.probes.typed_wheel import typed_wheel
from tokenwheel.protocol import Model
from tokenwheel.settings import MAX_SEED
from tokenwheel.web import limits
from tokenwheel.web.bodies import Body, checked_ids, short_name
from tokenwheel.web.limits import Refusal, as_json
from tokenwheel.web.page.attention import Attention
from tokenwheel.web.page.cached_scores import CachedScores
from tokenwheel.web.page.description import describe_model, example_prompt
from tokenwheel.web.worker import Worker

LISTED_PIECES = 10
TOKENS_A_WORD = 8  # with more than this, the script has no spaces to split at
START_HEADER = "x-tokenwheel-start"
RESTARTED = 409


class TextBody(Body):
    prompt: str = ""
    written: list[int] = Field([], max_length=limits.MAX_TOKENS)


class ReadBody(TextBody):
    shares: bool = False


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
        "favourite": pick(int(step.scores.argmax())),
    }


def _pieces(model: Model, ids: list[int]) -> list[dict[str, Any]]:
    """A character that is split over several pieces is the text of the last of them."""
    stream = TextStream()
    return [
        {"id": id_, "text": stream.push(model.tokenizer.pieces[id_]), "ends": id_ in model.endings}
        for id_ in ids
    ]


def _repeated_by_word(texts: list[str]) -> list[bool]:
    """For each piece's text, whether it touches a 4-gram of words that has come before."""
    whole = "".join(texts)
    marked = {at for start, end in repetition.repeated_words(whole) for at in range(start, end)}
    edges = itertools.accumulate(map(len, texts), initial=0)
    return [not marked.isdisjoint(range(start, end)) for start, end in itertools.pairwise(edges)]


def _text(model: Model, body: ReadBody) -> dict[str, Any]:
    prompt = model.prompt_ids(body.prompt)
    ids = checked_ids(model, body.written, "written")
    pieces = _pieces(model, ids)
    texts = [piece["text"] for piece in pieces]
    words = "".join(texts).split()
    kept = [id_ for id_ in ids if id_ not in model.endings]
    by_word = len(kept) <= TOKENS_A_WORD * max(2, len(words))
    repeated = _repeated_by_word(texts) if by_word else repetition.repeated_units(ids)
    for piece, again in zip(pieces, repeated, strict=True):
        piece["repeated"] = again
    if body.shares:
        for piece, scores in zip(pieces, rows_along(model, prompt, ids), strict=True):
            piece["plain_share"] = math.exp(log_probability(scores, piece["id"]))
    loop = repetition.final_loop(kept)
    return {
        "prompt": _pieces(model, prompt),
        "pieces": pieces,
        "rep_4": repetition.rep_4(words if by_word else kept),
        "loop": loop and {"start": loop.start, "phrase": model.text_of(loop.phrase)},
    }


def _offer(model: Model, word: Word, prompt: list[int], written: list[int]) -> dict[str, Any]:
    """A word that respells the end of the prompt cannot be appended, so it is `typed` there."""
    if word.back <= len(written):
        return word.model_dump() | {"typed": None}
    finished = [*prompt, *written][: -word.back] + word.ids
    typed = model.bytes_of(finished).removeprefix(model.bytes_of(prompt))
    return word.model_dump() | {"typed": typed.decode(errors="replace")}


def _words(finder: WordFinder, body: TextBody) -> dict[str, Any]:
    model = finder.model
    prompt = model.prompt_ids(body.prompt)
    written = checked_ids(model, body.written, "written")
    found = finder.likeliest([*prompt, *written])
    return {"words": [_offer(model, word, prompt, written) for word in found]}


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
        body = await TextBody.of(request)
        return as_json(await slow.run(request, lambda: _words(finder, body)))

    @router.post("/attention")
    async def attend(request: Request) -> Response:
        body = await AttentionBody.of(request)
        return as_json(await slow.run(request, lambda: _attention(attention, body)))

    @router.post("/softmax")
    async def softmax(request: Request) -> Response:
        body = await TypedBody.of(request)
        scores = [(piece, score + body.shift) for piece, score in body.scores]
        work = partial(
            typed_wheel, scores, _page_sampling(body.settings), body.spins, body.seed + body.round
        )
        return as_json((await quick.run(request, work)).model_dump())

    return router
