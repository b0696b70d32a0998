"""Builds the ASGI app from the routes and the static files, and sets uvicorn up to run it."""

import dataclasses
from functools import partial
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import FileResponse
from starlette.types import ASGIApp

from tokenwheel.errors import InputError
from tokenwheel.listening import Callers
from tokenwheel.protocol import Model
from tokenwheel.web.gate import Gate
from tokenwheel.web.limits import Refusal, error_response
from tokenwheel.web.openai.routes import openai_routes
from tokenwheel.web.page.routes import page_routes
from tokenwheel.web.worker import Worker

STATIC = Path(__file__).with_name("static")
# `mimetypes` is not used: on Windows it may call a script plain text, which browsers reject.
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
SHUTDOWN_SECONDS = 1


async def _static_file(path: Path, _: Request) -> Response:
    return FileResponse(path, media_type=MEDIA_TYPES[path.suffix])


def create_app(model: Model, callers: Callers | None = None, one_thread: bool = False) -> ASGIApp:
    """Returns the app that serves the page and OpenAI's API for one model.

    Quick and slow requests normally run on separate threads, so that a slider never waits behind
    a long answer. `one_thread` runs both on the same thread, which Apple's MPS device requires.
    """
    callers = callers or Callers()
    # The private text is dropped here, so that no route can send it.
    model = dataclasses.replace(model, held_out=(), read_seen=None)
    app = FastAPI(openapi_url=None)  # FastAPI's docs pages would load scripts from the network.
    quick = Worker()
    slow = Worker(quick.thread if one_thread else None)
    app.include_router(page_routes(model, quick, slow))
    app.include_router(openai_routes(model, slow))
    app.add_route("/", partial(_static_file, STATIC / "index.html"))
    for path in STATIC.rglob("*"):
        if path.suffix in MEDIA_TYPES:
            app.add_route(f"/{path.relative_to(STATIC).as_posix()}", partial(_static_file, path))

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return error_response(error)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        message = (
            f"{request.method} {request.url.path} is not supported. "
            "Use POST /v1/completions, POST /v1/chat/completions or GET /v1/models."
        )
        return error_response(Refusal(message, status=error.status_code))

    gate = Gate(app, callers)
    if not callers.origins:
        return gate
    return CORSMiddleware(gate, callers.origins, allow_methods=["GET", "POST"], allow_headers=["*"])


def configured(app: ASGIApp) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(
            app,
            log_level="error",
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
    )
