"""Sends a client's requests to the server behind the guard, and parses the streamed replies."""

import codecs
import json
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from tokenwheel.comparison.backends.endpoint import Body
from tokenwheel.guard.wire import DONE, Chunk

LONGEST_LINE = 16_000_000  # bytes
NOT_EVENTS = b":", b"event:", b"id:", b"retry:"  # lines of an event stream that hold no data


class UpstreamError(Exception):
    """Raised when the server behind the guard fails. `event` is the error JSON it sent, if any."""

    def __init__(self, message: str, event: Body | None = None) -> None:
        super().__init__(message)
        self.event = event


@contextmanager
def as_upstream_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ClientConnectorError as error:
        cause = error.strerror or type(error).__name__
        raise UpstreamError(f"The guard cannot reach its upstream: {cause}.") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise UpstreamError(f"The guard's upstream broke off ({type(error).__name__}).") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise UpstreamError("The guard's upstream sent an answer that is not this API's.") from None


@dataclass
class Upstream:
    """The server behind the guard, together with the headers of the client that is calling it."""

    session: aiohttp.ClientSession
    api: URL  # the base address of OpenAI's routes, which usually ends in /v1
    headers: Mapping[str, str]  # They include the client's API key.

    async def send(self, method: str, target: str, content: bytes = b"") -> aiohttp.ClientResponse:
        """Sends a request to the upstream, and returns the response with its body still unread.

        `target` gives only the path and the query, and redirects are not followed. So the client
        cannot choose the host, and its key is sent to no other host.
        """
        path, _, query = target.partition("?")
        if path.startswith("/v1/"):
            path = self.api.raw_path + path.removeprefix("/v1")
        else:
            path = self.api.raw_path.removesuffix("/v1") + path
        host = self.api.raw_authority
        url = URL.build(
            scheme=self.api.scheme, authority=host, path=path, query_string=query, encoded=True
        )
        with as_upstream_errors():
            return await self.session.request(
                method, url, data=content or None, headers=self.headers, allow_redirects=False
            )

    async def post(self, target: str, body: Body) -> aiohttp.ClientResponse:
        return await self.send("POST", target, json.dumps(body).encode())

    async def look_up(self, target: str, body: Body | None, *keys: str | int) -> Any:
        """Fetches JSON from `target`, and returns the value nested under `keys`, or None."""
        response = await (self.post(target, body) if body else self.send("GET", target))
        async with response:
            try:
                found = await response.json(content_type=None)
                for key in keys:
                    found = found[key]
            except (aiohttp.ClientError, ValueError, TypeError, LookupError):
                return None
        return found


async def read_chunks(response: aiohttp.ClientResponse) -> AsyncIterator[Iterator[Chunk]]:
    """Parses a streamed response. Chunks that arrive together are yielded as one group."""
    rest = b""
    async for block in response.content.iter_any():
        *lines, rest = (rest + block).replace(b"\r", b"\n").split(b"\n")
        yield _parse_lines(lines)
        if len(rest) > LONGEST_LINE:
            raise UpstreamError(f"The guard's upstream sent a line of over {LONGEST_LINE:,} bytes.")
    yield _parse_lines([rest])


def _parse_lines(lines: list[bytes]) -> Iterator[Chunk]:
    for line in map(bytes.strip, lines):
        if not line or line.startswith(NOT_EVENTS):
            continue
        event = line.removeprefix(codecs.BOM_UTF8).removeprefix(b"data:").lstrip()
        data = {} if event == DONE else json.loads(event.decode(errors="replace"))
        if data.get("error"):
            raise UpstreamError("The guard's upstream reported an error.", data)
        yield Chunk(data, event)
