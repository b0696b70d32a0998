"""The ASGI middleware that checks every request before it reaches a route."""

import asyncio

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tokenwheel.listening import Callers
from tokenwheel.web import limits
from tokenwheel.web.limits import Refusal, error_response

PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


class Gate:
    """Checks the Host and Origin, limits the requests in progress, and adds security headers."""

    def __init__(self, app: ASGIApp, callers: Callers) -> None:
        self.app = app
        self.callers = callers
        self.waiting = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal response_started
            if message["type"] == "http.response.start":
                response_started = True
                MutableHeaders(scope=message).update(PAGE_HEADERS)
            await send(message)

        is_counted = scope["method"] == "POST"  # The page's files are cheap to serve.
        self.waiting += is_counted
        try:
            if message := self.callers.refusal(Headers(scope=scope)):
                raise Refusal(message, status=403)
            if is_counted and self.waiting > limits.WAITING_REQUESTS:
                message = (
                    f"{limits.WAITING_REQUESTS} requests are waiting already. Try again shortly."
                )
                raise Refusal(message, status=429)
            await self.app(scope, receive, send_with_headers)
        except Refusal as refusal:
            await error_response(refusal)(scope, receive, send_with_headers)
        except asyncio.CancelledError:  # uvicorn is stopping, and would log a traceback.
            if not response_started:
                stopping = Refusal("The server is stopping.", status=503)
                await error_response(stopping)(scope, receive, send_with_headers)
        finally:
            self.waiting -= is_counted
