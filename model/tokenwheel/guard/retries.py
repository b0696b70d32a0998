"""Reads an answer from the upstream, and at each loop asks the engine to try again."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress

from aiohttp import ClientError, ClientResponse

from tokenwheel.comparison.backends.engines import ENGINES, Engine, engine_owned_by
from tokenwheel.comparison.backends.writer import ServerDefaults
from tokenwheel.decoding.rewind.policy import PENALTIES
from tokenwheel.guard.answer import Answer
from tokenwheel.guard.upstream import Upstream, UpstreamError, failures, read_chunks
from tokenwheel.guard.wire import Body

LENGTH_FIELDS = "max_tokens", "max_completion_tokens", "n_predict", "num_predict"
# An engine applies these from the start of what it writes, so it cannot continue under them.
GRAMMAR_FIELDS = "format", "grammar", "json_schema", "structured_outputs", "guided_json"
SHORTEST_WINDOW = 64  # tokens that a penalty looks back
# These rise with each try. They are for engines that lack our penalties, or may ignore them.
FREQUENCY_PENALTIES = 0.4, 0.8, 1.2, 1.6
TEMPERATURES = None, 0.7, 0.9, 1.1
# Ollama 0.24 can hang for good if a very fast answer is closed, so that gets time to end by itself.
FAST_CHUNKS_A_SECOND = 250
SECONDS_TO_END = 2
# Ollama's OpenAI routes take these settings, and give them these values if they are left out.
OLLAMA_OPTIONS = {"temperature": 1, "top_p": 1} | dict.fromkeys(
    ["seed", "stop", "frequency_penalty", "presence_penalty"]
)


class Retries:
    def __init__(
        self, upstream: Upstream, target: str, answer: Answer, engine: Engine | None
    ) -> None:
        self.upstream = upstream
        self.target = target
        self.answer = answer
        self.route = answer.route
        self.engine = engine
        # The guard must see an answer as it is written, even if the client wants it whole.
        self.request: Body = answer.request | {"stream": True}
        if not (answer.is_streamed or self.route.is_ollama):
            self.request["stream_options"] = {"include_usage": True}

    async def read(self, response: ClientResponse | None) -> AsyncGenerator[None, None]:
        """Reads this response and any further tries. It yields whenever chunks have arrived."""
        answer = self.answer
        while response:
            begun = time.monotonic()
            count = 0
            try:
                with failures():
                    async for chunks in read_chunks(response):
                        for chunk in chunks:
                            count += 1
                            answer.take(chunk)
                            if answer.looped:
                                break
                        if answer.looped:
                            break
                        yield
                is_fast = count > FAST_CHUNKS_A_SECOND * (time.monotonic() - begun)
                if answer.looped and is_fast and self._is_ollama:
                    await _let_end(response)
                if not (answer.looped or answer.finish):
                    raise UpstreamError("The guard's upstream stopped before its answer was done.")
            except UpstreamError as error:
                answer.break_off(error)
            finally:
                response.close()  # This stops the engine's work.
            response = await self._next_try() if answer.looped and answer.can_rewind else None
        if answer.is_touched:
            answer.close()

    async def _next_try(self) -> ClientResponse | None:
        """Continues the kept text if the engine can, or else starts again if nothing was seen."""
        self.engine = self.engine or await self._detect_engine()
        tries = []
        if continuing := await self._continuing():
            tries.append((False, *continuing))
        if not self.answer.is_seen:
            tries.append((True, self.target, self.request))
        for afresh, target, request in tries:
            kept_tokens = 0 if afresh else self.answer.kept_tokens
            if adjusted := self._adjusted(request, target.startswith("/api/"), kept_tokens):
                response = await self.upstream.post(target, adjusted)
                if response.status == 200:
                    self.answer.rewind(afresh)
                    return response
                response.close()
        return None

    @property
    def _is_ollama(self) -> bool:
        return self.route.is_ollama or self.answer.head.get("system_fingerprint") == "fp_ollama"

    async def _detect_engine(self) -> Engine:
        if self._is_ollama:
            return "ollama"
        owner = await self.upstream.look_up("/v1/models", None, "data", 0, "owned_by")
        return engine_owned_by(owner) or "openai"

    async def _continuing(self) -> tuple[str, Body] | None:
        """Returns the route and the request that continue the kept text, if any do."""
        request = self.request
        kept = self.answer.kept
        has_grammar = request.get("response_format") not in (None, {"type": "text"})
        if has_grammar or any(map(request.get, GRAMMAR_FIELDS)) or kept["arguments"]:
            return None
        dialect = ENGINES[self.engine or "openai"]
        if not (kept["answer"] or (kept["thinking"] and dialect.continues_thinking)):
            return None
        if not self.route.is_chat and isinstance(request.get("prompt"), str):
            continued = request | {"prompt": request["prompt"] + kept["answer"]}
        elif self.route.is_chat and dialect.continuing is not None:
            continued = request | dialect.continuing | {"messages": self._messages()}
        else:
            return None
        if self.engine == "ollama" and not request.get("raw"):
            return await self._continuing_in_ollama(continued)
        return self.target, continued

    def _messages(self) -> list[Body]:
        """Returns the conversation, ending in an assistant's message that has the kept text."""
        kept = self.answer.kept
        *earlier, last = self.request["messages"]
        if last.get("role") != "assistant" or not isinstance(last.get("content"), str):
            earlier.append(last)
            last = {"role": "assistant", "content": ""}
        last = last | {"content": last["content"] + kept["answer"]}
        if kept["thinking"]:
            last["thinking" if self.route.is_ollama else "reasoning_content"] = kept["thinking"]
        return [*earlier, last]

    async def _continuing_in_ollama(self, continued: Body) -> tuple[str, Body] | None:
        """Many of Ollama's templates close a final assistant message, so we read the prompt first.

        A raw prompt can end anywhere, but then Ollama parses no thinking, tool call or image.
        """
        kept = self.answer.kept
        asked = continued if self.route.is_chat else self.request
        target = self.target if self.route.is_chat else "/api/generate"
        # A version that does not know the first of these writes an answer, which must be short.
        asked = asked | {"_debug_render_only": True, "stream": False, "max_tokens": 1}
        asked["options"] = self._ollama_options() | {"num_predict": 1}
        info = await self.upstream.look_up(target, asked, "_debug_info")
        if not isinstance(info, dict):  # This Ollama is too old to show its prompt.
            return (self.target, continued) if self.route.is_chat else None
        prompt = str(info.get("rendered_template"))
        if not self.route.is_chat:
            prompt += kept["answer"]
        before, found, after = prompt.rpartition(kept["answer"].strip() or kept["answer"])
        if kept["thinking"] or info.get("image_count") or self.request.get("tools") or not found:
            is_open = self.route.is_chat and found and not after.strip()
            return (self.target, continued) if is_open else None
        ending = kept["answer"][len(kept["answer"].rstrip()) :]
        raw = {"model": self.request.get("model"), "prompt": before + found + ending, "raw": True}
        raw |= {name: self.request[name] for name in ["keep_alive"] if name in self.request}
        return "/api/generate", raw | {"options": self._ollama_options()}

    def _ollama_options(self) -> Body:
        if self.route.is_ollama:
            return self.request.get("options") or {}
        options = {name: self.request.get(name, usual) for name, usual in OLLAMA_OPTIONS.items()}
        options["num_predict"] = self.request.get("max_tokens")
        if isinstance(options["stop"], str):
            options["stop"] = [options["stop"]]
        return {name: value for name, value in options.items() if value is not None}

    def _adjusted(self, request: Body, has_options: bool, kept_tokens: int) -> Body | None:
        """Adds the next penalty and lowers the token limit. Returns None if no tokens are left."""
        settings = dict(request.get("options") or {}) if has_options else dict(request)
        for name in LENGTH_FIELDS:
            if isinstance(limit := settings.get(name), int) and limit > 0:
                if limit <= kept_tokens:
                    return None
                settings[name] = limit - kept_tokens
        # Ollama's OpenAI routes take only OpenAI's settings.
        is_limited = self.engine == "ollama" and not has_options
        engine = "openai" if is_limited else self.engine or "openai"
        for name, value in _penalty(engine, self.answer.rewinds, kept_tokens).items():
            given = settings.get(name)
            settings[name] = max(value, given) if isinstance(given, int | float) else value
        if isinstance(samplers := settings.get("samplers"), list):  # llama.cpp runs only these.
            settings["samplers"] = list(dict.fromkeys(["penalties", "dry", *samplers]))
        return request | {"options": settings} if has_options else settings


async def _let_end(response: ClientResponse) -> None:
    with suppress(TimeoutError, ClientError):
        async with asyncio.timeout(SECONDS_TO_END):
            async for _ in response.content.iter_any():
                pass


def _penalty(engine: Engine, tries: int, kept_tokens: int) -> Body:
    """Returns the policy's next penalty in an engine's words, as far as that engine has it."""
    dialect = ENGINES[engine]
    values: Body = {
        name: value for name, value in PENALTIES[tries].items() if name in dialect.takes
    }
    values = values or {"frequency_penalty": FREQUENCY_PENALTIES[tries]}
    if dialect.may_ignore_penalties and (temperature := TEMPERATURES[tries]):
        values["temperature"] = temperature
    sampling = ServerDefaults(**values)
    fields = dialect.translate(sampling)
    for name, value in dialect.fields(sampling).items():
        if name.endswith("_last_n"):  # A window as long as the kept text leaves out the prompt.
            fields[name] = max(SHORTEST_WINDOW, kept_tokens)
        elif name == "dry_sequence_breakers":
            fields[name] = value
    return fields
