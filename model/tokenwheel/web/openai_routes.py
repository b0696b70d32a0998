"""OpenAI's /v1/completions and /v1/models."""

import json
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.requests import ClientDisconnect
from starlette.responses import StreamingResponse

from tokenwheel.decoding.seeds import sample_seeds, seed_or_drawn
from tokenwheel.errors import InputError
from tokenwheel.language_model import Model
from tokenwheel.settings import MAX_SEED
from tokenwheel.web import limits
from tokenwheel.web.bodies import Body, SamplingBody, checked_ids, sampling_of
from tokenwheel.web.choices import Completion, joined
from tokenwheel.web.limits import Refusal, as_json, error_body
from tokenwheel.web.worker import Worker

DEFAULT_MAX_TOKENS = 16  # OpenAI's


class StreamOptions(Body):
    include_usage: bool | None = None


class CompletionBody(SamplingBody):
    """As in OpenAI's API, null means the default."""

    model: str | None = None  # there is only one, whatever the client calls it
    prompt: str | list[int] | list[str] | list[list[int]] | None = None
    max_tokens: int | None = Field(None, ge=0, le=limits.MAX_TOKENS)
    n: int | None = Field(None, ge=1, le=limits.CHOICES)
    seed: int | None = Field(None, ge=0, le=MAX_SEED)
    stop: str | list[str] | None = None
    logprobs: int | None = Field(None, ge=0, le=limits.LOGPROBS)
    echo: bool | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    user: str | None = None
    # Clients send these at their defaults. Any other value is refused.
    best_of: int | None = None
    suffix: str | None = None


def _completion(model: Model, body: CompletionBody, seed: int) -> Completion:
    unsupported = {
        "best_of": body.best_of not in (None, 1, body.n),
        "suffix": body.suffix,
    }
    for name, used in unsupported.items():
        if used:
            raise Refusal(f"{name} is not supported. Leave it out.", name)
    stop = [body.stop] if isinstance(body.stop, str) else body.stop or []
    if len(stop) > limits.STOP_STRINGS or not all(
        0 < len(s) <= limits.STOP_CHARACTERS for s in stop
    ):
        raise Refusal(
            f"stop: give up to {limits.STOP_STRINGS} strings "
            f"of 1 to {limits.STOP_CHARACTERS} characters.",
            "stop",
        )
    given: Any = "" if body.prompt is None else body.prompt
    given = [given] if isinstance(given, str) or (given and isinstance(given[0], int)) else given
    if not 0 < len(given) * (body.n or 1) <= limits.CHOICES:
        raise Refusal(
            f"prompts × n must be from 1 to {limits.CHOICES}.", "n" if given else "prompt"
        )
    prompts = [
        (each, model.prompt_ids(each))
        if isinstance(each, str)
        else (model.text_of(ids := checked_ids(model, each, "prompt")), ids or model.prompt_ids(""))
        for each in given
    ]
    scored = body.echo and body.logprobs is not None
    if scored and max(len(ids) for _, ids in prompts) > limits.SCORED_PROMPT_TOKENS:
        raise Refusal(
            f"With echo and logprobs a prompt has at most {limits.SCORED_PROMPT_TOKENS:,} tokens.",
            "prompt",
        )
    return Completion(
        model,
        prompts,
        sample_seeds(seed, body.n or 1),
        sampling_of(body),
        DEFAULT_MAX_TOKENS if body.max_tokens is None else body.max_tokens,
        stop,
        bool(body.echo),
        body.logprobs,
    )


def _usage(completion: Completion) -> dict[str, int]:
    read = sum(len(ids) for _, ids in completion.prompts)
    return {
        "prompt_tokens": read,
        "completion_tokens": completion.written,
        "total_tokens": read + completion.written,
    }


def short_name(model: Model) -> str:
    """A folder's own name: its path is nobody else's business."""
    return Path(model.name).resolve().name if Path(model.name).is_dir() else model.name


def openai_routes(model: Model, worker: Worker) -> APIRouter:
    router, name = APIRouter(prefix="/v1"), short_name(model)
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
        body = await CompletionBody.of(request)
        seed = seed_or_drawn(body.seed)
        completion = _completion(model, body, seed)
        turns = worker.in_turns(request, completion.parts())
        head = {
            "id": f"cmpl-{secrets.token_hex(12)}",
            "object": "text_completion",
            "created": int(time.time()),
            "model": name,
            "seed": seed,
        }
        if not body.stream:
            parts = [part async for turn in turns for part in joined(turn)]
            return as_json(head | {"choices": joined(parts), "usage": _usage(completion)})

        async def events() -> AsyncIterator[str]:
            with suppress(ClientDisconnect):
                try:
                    async for turn in turns:
                        yield "".join(_event(head | {"choices": [part]}) for part in turn)
                except InputError as error:
                    yield _event(error_body(error))
                if body.stream_options and body.stream_options.include_usage:
                    yield _event(head | {"choices": [], "usage": _usage(completion)})
                yield "data: [DONE]\n\n"

        return StreamingResponse(events(), media_type="text/event-stream")

    return router


def _event(content: dict[str, Any]) -> str:
    return f"data: {json.dumps(content)}\n\n"
