"""Checks each request before a route sees it: who asks, and how many wait."""

import asyncio

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tokenwheel.listening import Callers
from tokenwheel.web import limits
from tokenwheel.web.limits import Refusal, refuse

PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


class Gate:
    def __init__(self, app: ASGIApp, callers: Callers) -> None:
        self.app = app
        self.callers = callers
        self.waiting = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = False

        async def send_with_headers(message: Message) -> None:
            nonlocal answering
            if message["type"] == "http.response.start":
                answering = True
                MutableHeaders(scope=message).update(PAGE_HEADERS)
            await send(message)

        works = scope["method"] == "POST"  # the page's files cost nothing to serve
        self.waiting += works
        try:
            if message := self.callers.refusal(Headers(scope=scope)):
                raise Refusal(message, status=403)
            if works and self.waiting > limits.WAITING_REQUESTS:
                message = (
                    f"{limits.WAITING_REQUESTS} requests are waiting already. Try again shortly."
                )
                raise Refusal(message, status=429)
            await self.app(scope, receive, send_with_headers)
        except Refusal as refusal:
            await refuse(refusal)(scope, receive, send_with_headers)
        except asyncio.CancelledError:  # uvicorn is stopping, and would print this as a fault
            if not answering:
                stopping = Refusal("The server is stopping.", status=503)
                await refuse(stopping)(scope, receive, send_with_headers)
        finally:
            self.waiting -= works
