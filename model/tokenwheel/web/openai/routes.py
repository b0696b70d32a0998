"""The routes under /v1. Each answers with one JSON object, or streams server-sent events."""

import json
import secrets
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.responses import StreamingResponse

from tokenwheel.errors import InputError
from tokenwheel.protocol import Model
from tokenwheel.web.bodies import short_name
from tokenwheel.web.limits import Refusal, as_json, error_body
from tokenwheel.web.openai.body import GenerationBody
from tokenwheel.web.openai.chat import ChatBody
from tokenwheel.web.openai.completions import CompletionBody
from tokenwheel.web.openai.deltas import Delta, Generation
from tokenwheel.web.worker import Worker


def openai_routes(model: Model, worker: Worker) -> APIRouter:
    router = APIRouter(prefix="/v1")
    name = short_name(model)
    card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "tokenwheel"}

    @router.get("/models")
    async def list_models() -> Response:
        return as_json({"object": "list", "data": [card]})

    @router.get("/models/{wanted:path}")
    async def one_model(wanted: str) -> Response:
        if wanted != name:
            raise Refusal(f"There is no model {wanted!r} here, only {name!r}.", "model", 404)
        return as_json(card)

    @router.post("/completions")
    async def complete(request: Request) -> Response:
        return await answer(request, await CompletionBody.of(request))

    @router.post("/chat/completions")
    async def chat(request: Request) -> Response:
        return await answer(request, await ChatBody.of(request))

    async def answer(request: Request, body: GenerationBody) -> Response:
        generation = await worker.run(request, lambda: body.generation(model))
        turns = worker.in_turns(request, generation.deltas())
        head = {
            "id": f"{body.id_prefix}-{secrets.token_hex(12)}",
            "object": body.chunk_object if body.stream else body.answer_object,
            "created": int(time.time()),
            "model": name,
            "seed": generation.seed,
        }
        if body.stream:
            return StreamingResponse(
                _events(head, body, generation, turns), media_type="text/event-stream"
            )
        by_index = defaultdict(list)
        async for turn in turns:
            for delta in turn:
                by_index[delta.index].append(delta)
        choices = [body.choice(by_index[index]) for index in sorted(by_index)]
        return as_json(head | {"choices": choices, "usage": generation.usage()})

    return router


async def _events(
    head: dict[str, Any],
    body: GenerationBody,
    generation: Generation,
    turns: AsyncIterator[list[Delta]],
) -> AsyncIterator[str]:
    """Yields a streamed response as server-sent events. Each chunk repeats the fields in `head`."""
    try:
        async for turn in turns:
            yield "".join(_event(head | {"choices": [body.chunk(delta)]}) for delta in turn)
    except InputError as error:
        yield _event(error_body(error))
    if body.stream_options and body.stream_options.include_usage:
        yield _event(head | {"choices": [], "usage": generation.usage()})
    yield "data: [DONE]\n\n"


def _event(content: dict[str, Any]) -> str:
    return f"data: {json.dumps(content)}\n\n"
