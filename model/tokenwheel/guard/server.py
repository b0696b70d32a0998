"""The guard's HTTP server. It checks generated text for loops, and relays all other requests."""

import asyncio
import json
import logging
import socket
import threading
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress

import aiohttp
import prometheus_client
from aiohttp import web
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from tokenwheel.comparison.backends.endpoint import Body
from tokenwheel.comparison.backends.engines import Engine
from tokenwheel.comparison.backends.probing import REFUSALS
from tokenwheel.guard.answer import Answer
from tokenwheel.guard.retries import Retries
from tokenwheel.guard.upstream import Upstream, UpstreamError, as_upstream_errors
from tokenwheel.guard.wire import CHAT, ROUTES, Route
from tokenwheel.listening import LOOPBACK, Callers, address_of, listen

LARGEST_BODY = 32_000_000  # bytes
KEEP_ALIVE_SECONDS = 5  # While text is held back, a comment this often keeps a stream open.
SHUTDOWN_SECONDS = 1
JSON = "application/json"
# These headers are not forwarded. They describe one connection, or a body that we may rewrite.
UNFORWARDED_HEADERS = """host connection keep-alive te trailer transfer-encoding upgrade expect date
proxy-authorization content-length content-encoding accept-encoding""".split()  # noqa: SIM905
COUNTERS = {
    "answers": "Answers that the guard watched.",
    "loops": "Watched answers that looped.",
    "rewinds": "Times that the upstream was asked to try again.",
    "gave_up": "Answers that were ended before their loop, because no try got out of it.",
    "unwatched": "Requests on a watched route that were passed on unwatched.",
    "upstream_errors": "Requests on which the upstream could not be reached, or broke off.",
}


class Guard:
    """A proxy for the server at `api`, which rewinds the answers that loop.

    It keeps nothing between requests except its counters, so several can share a load balancer.
    """

    def __init__(self, api: str, engine: Engine | None, callers: Callers) -> None:
        self.api = URL(api)
        self.engine = engine
        self.callers = callers
        self.registry = prometheus_client.CollectorRegistry()
        self.counters = {
            name: prometheus_client.Counter(
                f"tokenwheel_guard_{name}", text, registry=self.registry
            )
            for name, text in COUNTERS.items()
        }

    async def serve(self, listener: socket.socket, stopping: threading.Event) -> None:
        """Serves until `stopping` is set. If a client disconnects, its request is cancelled."""
        logging.getLogger("aiohttp.server").addFilter(_is_safe_to_log)
        app = web.Application(client_max_size=LARGEST_BODY)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS
        )
        # Cookies and connections are not kept, so that no state is shared between clients.
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            skip_auto_headers=["accept-encoding", "content-type"],
        ) as self.session:
            await runner.setup()
            await web.SockSite(runner, listener, backlog=1024).start()
            await asyncio.to_thread(stopping.wait)
            await runner.cleanup()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        """Forwards a request, and checks the answer for loops if the request generates one text."""
        route = ROUTES.get(request.path) if request.method == "POST" else None
        if refusal := self.callers.refusal(request.headers):
            return _error(route, refusal, 403)
        if request.path == "/metrics":
            content_type = {"content-type": prometheus_client.CONTENT_TYPE_PLAIN_0_0_4}
            metrics = prometheus_client.generate_latest(self.registry)
            return web.Response(body=metrics, headers=content_type)
        try:
            content = await request.read()
        except web.HTTPRequestEntityTooLarge:
            return _error(route, f"The guard takes a body of at most {LARGEST_BODY:,} bytes.", 413)
        upstream = Upstream(self.session, self.api, _forwarded_headers(request.headers))
        target = request.rel_url.raw_path_qs
        try:
            if route and (body := _watchable_body(content)):
                retries = Retries(upstream, target, Answer(route, body), self.engine)
                first = await upstream.post(target, retries.request)
                if first.status == 200 and (route.is_ollama or first.content_type != JSON):
                    return await self._watch(request, retries, first)
                if retries.answer.is_streamed or first.status not in REFUSALS:
                    self.counters["unwatched"].inc(first.status == 200)
                    return await _relay(request, first)
                # The upstream may have refused only the streaming, which the guard added. So the
                # request is sent again as the client wrote it.
                first.close()
            self.counters["unwatched"].inc(route is not None)
            return await _relay(request, await upstream.send(request.method, target, content))
        except UpstreamError as error:
            self.counters["upstream_errors"].inc()
            if error.event:
                return web.json_response(error.event, status=502)
            return _error(route, str(error), 502)

    async def _watch(
        self, request: web.Request, retries: Retries, first: aiohttp.ClientResponse
    ) -> web.StreamResponse:
        answer = retries.answer
        headers = _forwarded_headers(first.headers)
        self.counters["answers"].inc()
        try:
            async with aclosing(retries.read(first)) as arrivals:
                if answer.is_streamed:
                    headers["content-type"] = answer.route.content_type
                    return await self._stream(request, answer, arrivals, headers)
                async for _ in arrivals:
                    pass
            headers["content-type"] = JSON
            return web.Response(body=answer.response_body(), headers=headers)
        finally:
            self.counters["loops"].inc(answer.was_cut)
            self.counters["rewinds"].inc(answer.rewinds)
            self.counters["gave_up"].inc(answer.gave_up)

    async def _stream(
        self,
        request: web.Request,
        answer: Answer,
        arrivals: AsyncIterator[None],
        headers: Mapping[str, str],
    ) -> web.StreamResponse:
        """Writes the newly released part of `answer` to the client each time `arrivals` yields."""
        route = answer.route
        response = web.StreamResponse(headers=headers)
        last_write = time.monotonic()
        ending = b""
        with suppress(ConnectionError):  # The client has left.
            try:
                async for _ in arrivals:
                    content = answer.pop_unsent()
                    if time.monotonic() - last_write > KEEP_ALIVE_SECONDS and not route.is_ollama:
                        content = content or b": held\n\n"
                    if content:
                        await response.prepare(request)
                        await response.write(content)
                        last_write = time.monotonic()
            except UpstreamError as error:
                if not (response.prepared or answer.client_has_text or error.event):
                    raise
                self.counters["upstream_errors"].inc()
                ending = route.framed(json.dumps(error.event or route.error(str(error))).encode())
            await response.prepare(request)
            await response.write_eof(answer.pop_unsent() + ending)
        return response


def _is_safe_to_log(record: logging.LogRecord) -> bool:
    """Filters out aiohttp's log records about invalid HTTP, which may quote a client's API key."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _watchable_body(content: bytes) -> Body | None:
    """Parses a request. Returns None if it is malformed, or asks for `echo` or several texts."""
    with suppress(ValueError, AttributeError, RecursionError):
        body: Body = json.loads(content)
        prompt = body.get("prompt")
        has_several = isinstance(prompt, list) and len(prompt) > 1 and type(prompt[0]) is not int
        is_one_text = all(body.get(name) in (None, 1) for name in ("n", "best_of"))
        if is_one_text and not has_several and not body.get("echo"):
            return body
    return None


def _forwarded_headers(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict(
        pair for pair in headers.items() if pair[0].lower() not in UNFORWARDED_HEADERS
    )


def _error(route: Route | None, message: str, status: int) -> web.Response:
    return web.json_response((route or CHAT).error(message), status=status)


async def _relay(request: web.Request, source: aiohttp.ClientResponse) -> web.StreamResponse:
    """Copies a response to the client as it arrives. If it breaks off, so does the copy."""
    response = web.StreamResponse(status=source.status, headers=_forwarded_headers(source.headers))
    try:
        with as_upstream_errors():
            await response.prepare(request)
            async for block in source.content.iter_any():
                await response.write(block)
    except (UpstreamError, ConnectionError):
        if request.transport:
            request.transport.close()
    finally:
        source.close()
    return response


@contextmanager
def running(guard: Guard, listener: socket.socket) -> Iterator[threading.Thread]:
    stopping = threading.Event()
    thread = threading.Thread(target=asyncio.run, args=[guard.serve(listener, stopping)])
    thread.start()
    try:
        yield thread
    finally:
        stopping.set()
        thread.join()


@contextmanager
def in_front_of(api: str, engine: Engine | None) -> Iterator[str]:
    """Context manager that runs a guard for `api` on a free local port, and yields its address."""
    with listen(LOOPBACK, 0) as listener, running(Guard(api, engine, Callers()), listener):
        yield address_of(listener).removesuffix("/")
