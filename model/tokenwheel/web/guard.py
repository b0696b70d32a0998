"""Checks each request before a route sees it: who asks, and how many wait."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tokenwheel.errors import InputError
from tokenwheel.web import limits
from tokenwheel.web.limits import Refusal, refuse

HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::\d+)?")
ORIGIN = re.compile(r"[a-z][a-z+.-]*://" + HOST.pattern)
PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


class Guard:
    def __init__(
        self, app: ASGIApp, host: str, other_names: Collection[str], origins: Collection[str]
    ) -> None:
        self.app = app
        self.origins = origins
        self.waiting = 0
        self.shared = not is_loopback(host)
        own = [host, socket.gethostname(), f"{socket.gethostname()}.local"] if self.shared else []
        self.names = {name.lower() for name in (*own, *other_names)}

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
            self._check_caller(Headers(scope=scope))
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

    def _check_caller(self, headers: Headers) -> None:
        """Refuses another site's page, which shows in the request's Host or its Origin."""
        host = headers.get("host", "").lower()
        name = (found["six"] or found["name"]) if (found := HOST.fullmatch(host)) else ""
        if not (is_loopback(name) or name in self.names or (self.shared and _address(name))):
            message = f"Host {host!r} is not this server. If it is, start it with --allow-host."
            raise Refusal(message, status=403)
        origin = headers.get("origin", f"http://{host}").lower()
        if (
            origin not in (f"http://{host}", f"https://{host}", *self.origins)
            and "*" not in self.origins
        ):
            message = (
                "Pages of other sites may not call this server, unless --allow-origin names them."
            )
            raise Refusal(message, status=403)


def checked_origin(typed: str) -> str:
    """The origin as a browser sends it: no path, and no port where that is the usual one."""
    origin = typed.lower().removesuffix("/")
    if origin != "*" and not ORIGIN.fullmatch(origin):
        raise InputError(f"--allow-origin cannot be {typed!r}. Give such as http://localhost:3000.")
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")
