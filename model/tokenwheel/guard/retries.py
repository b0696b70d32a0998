"""Reads an answer from the upstream, and sends a new request each time that the answer loops."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress

from aiohttp import ClientError, ClientResponse

from tokenwheel.comparison.backends.endpoint import Body
from tokenwheel.comparison.backends.engines import Engine, engine_owned_by
from tokenwheel.guard.answer import Answer
from tokenwheel.guard.continuation import continuation
from tokenwheel.guard.penalties import penalised
from tokenwheel.guard.upstream import Upstream, UpstreamError, as_upstream_errors, read_chunks

# Ollama 0.24 can stop answering, until it is restarted, if a request is closed while a very fast
# model is writing. So above this speed, a looping answer gets some time to end before it is closed.
FAST_CHUNKS_A_SECOND = 250
SECONDS_TO_END = 2


class Retries:
    """Makes the requests that follow the first one, until an answer ends without a loop."""

    def __init__(
        self, upstream: Upstream, target: str, answer: Answer, engine: Engine | None
    ) -> None:
        self.upstream = upstream
        self.target = target  # the path and the query that the client asked for
        self.answer = answer
        self.engine = engine  # If this is None, it is detected at the first loop.
        # The guard must see an answer as it is written, even if the client wants it whole.
        self.request: Body = answer.request | {"stream": True}
        if not (answer.is_streamed or answer.route.is_ollama):
            self.request["stream_options"] = {"include_usage": True}

    async def read(self, response: ClientResponse | None) -> AsyncGenerator[None, None]:
        """Feeds this response and any retries into the answer. Yields whenever chunks arrive."""
        answer = self.answer
        while response:
            begun = time.monotonic()
            count = 0
            try:
                with as_upstream_errors():
                    async for chunks in read_chunks(response):
                        for chunk in chunks:
                            count += 1
                            answer.add_chunk(chunk)
                            if answer.is_looping:
                                break
                        if answer.is_looping:
                            break
                        yield
                is_fast = count > FAST_CHUNKS_A_SECOND * (time.monotonic() - begun)
                if answer.is_looping and is_fast and self._is_ollama:
                    await _drain(response)
                if not (answer.is_looping or answer.finish_reason):
                    raise UpstreamError("The guard's upstream stopped before its answer was done.")
            except UpstreamError as error:
                answer.handle_early_end(error)
            finally:
                response.close()  # This stops the engine's work.
            response = await self._retry() if answer.is_looping and answer.can_rewind else None
        if answer.was_cut:
            answer.send_ending()

    async def _retry(self) -> ClientResponse | None:
        """Asks the upstream again, with a penalty. Returns its response, or None to give up."""
        answer = self.answer
        engine = self.engine = self.engine or await self._detect_engine()
        attempts = []  # Continuing the kept text is preferred to writing the answer again.
        if found := await continuation(self.upstream, engine, self.target, self.request, answer):
            attempts.append((False, *found))
        if not answer.client_has_text:
            attempts.append((True, self.target, self.request))
        for from_start, target, request in attempts:
            kept_tokens = 0 if from_start else answer.kept_tokens
            if body := penalised(engine, target, request, answer.rewinds, kept_tokens):
                response = await self.upstream.post(target, body)
                if response.status == 200:
                    answer.rewind(from_start)
                    return response
                response.close()
        return None

    @property
    def _is_ollama(self) -> bool:
        fingerprint = self.answer.metadata.get("system_fingerprint")
        return self.answer.route.is_ollama or fingerprint == "fp_ollama"

    async def _detect_engine(self) -> Engine:
        if self._is_ollama:
            return "ollama"
        owner = await self.upstream.look_up("/v1/models", None, "data", 0, "owned_by")
        return engine_owned_by(owner) or "openai"


async def _drain(response: ClientResponse) -> None:
    with suppress(TimeoutError, ClientError):
        async with asyncio.timeout(SECONDS_TO_END):
            async for _ in response.content.iter_any():
                pass
