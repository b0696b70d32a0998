"""HTTP to an engine's server: its address, its key, and retries.

The key leaves this file only in a header.
"""

import copy
import email.utils
import itertools
import json
import math
import os
import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from tokenwheel.errors import InputError, spelled

OWN_KEY = "TOKENWHEEL_API_KEY"
OPENAI_KEY = "OPENAI_API_KEY"
OPENAI_ADDRESS = re.compile(r"https://([a-z]+\.)?api\.openai\.com(:443)?/.*", re.IGNORECASE)
BUSY_STATUSES = 408, 429, 502, 503, 504
# Seconds before each retry. Rate limits go by the minute, so a busy server gets two.
PAUSES_IF_BUSY = 1, 2, 4, 8, 15, 30, 60
PAUSES_IF_FAILING = 0.5, 2
LONG_PAUSE = 5  # the user is told of one this long
LONGEST_PAUSE = 600
SHOWN_CHARACTERS = 300
# The values of finish_reason with which OpenRouter, vLLM and DeepSeek give up on a text.
FAILED_FINISHES = "error", "abort", "aborted", "insufficient_system_resource"
Body = dict[str, Any]


class RefusedError(InputError):
    """The server answered with an error."""

    def __init__(self, message: str, status: int, said: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.said = said  # the server's own words, whole
        self.field = field  # of the request, where the server names one


class TimedOutError(InputError):
    """The server stayed silent for too long."""


class Endpoint:
    def __init__(
        self, url: str, concurrency: int, timeout: float, notice: Callable[[str], None]
    ) -> None:
        self.url = base_url(url, "endpoint", f"Put the key in {OWN_KEY}.")
        self.root = self.url.removesuffix("/v1")
        self.is_openai = bool(OPENAI_ADDRESS.fullmatch(self.url))
        self.concurrency = concurrency
        self.timeout = timeout
        self.notice = notice
        self.retries_500 = True
        self._last_heard = 0.0  # when a part of any answer last came
        self._key = _read_key(OPENAI_KEY) if self.is_openai else ""
        self._key = self._key or _read_key(OWN_KEY)
        self._session = requests.Session()
        self._session.mount(self.root, HTTPAdapter(pool_maxsize=concurrency))
        self._session.auth = self.authorised

    def by_way_of(self, guard: str) -> "Endpoint":
        """Returns an endpoint that reaches this server through the guard at this address."""
        guarded = copy.copy(self)
        guarded.root = guard
        guarded.url = f"{guard}/v1"
        return guarded

    def authorised(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def ask(self, url: str, body: Body | None = None) -> Any:
        """The JSON answer to a POST, or with no body to a GET."""
        return _parsed(url, self.fetch(url, body))

    def ask_for_stream(self, url: str, body: Body, endings: Collection[str]) -> list[Any]:
        """Every event of a streamed answer. An error with one of `endings` in it is no failure."""
        content = self.fetch(url, body | {"stream": True}, endings)
        return [_parsed(url, event) for event in _events(content)]

    def fetch(self, url: str, body: Body | None = None, endings: Collection[str] = ()) -> bytes:
        """The answer's bytes. A busy or failing server is asked again."""
        for tries in itertools.count():
            try:
                response, content = self._send(url, body)
            except requests.RequestException as error:
                self._wait_after_silence(url, error, tries)
                continue
            refusal = self._refusal(url, response, content)
            if refusal is None or any(ending in refusal.said for ending in endings):
                break
            pauses: tuple[float, ...] = ()
            if refusal.status in BUSY_STATUSES and b"insufficient_quota" not in content:
                pauses = PAUSES_IF_BUSY
            elif refusal.status == 500 and self.retries_500:
                pauses = PAUSES_IF_FAILING
            if tries >= len(pauses):
                raise refusal
            self._wait(url, refusal.status, _retry_after(response) or pauses[tries])
        return content

    def _send(self, url: str, body: Body | None) -> tuple[requests.Response, bytes]:
        """Sends one request. For a stream, time in the server's queue does not count as silence."""
        method = "GET" if body is None else "POST"
        while True:
            try:
                response = self._session.request(
                    method, url, json=body, timeout=self.timeout, allow_redirects=False, stream=True
                )
                break
            except requests.ReadTimeout:
                # A stream that has not begun, while others are flowing, is waiting for its turn.
                others_flow = time.time() - self._last_heard < self.timeout
                if not (others_flow and body and body.get("stream")):
                    raise
        parts = []
        for part in response.iter_content(chunk_size=None):
            self._last_heard = time.time()
            parts.append(part)
        return response, b"".join(parts)

    def _wait(self, url: str, status: int, pause: float) -> None:
        if pause > LONGEST_PAUSE:
            raise InputError(
                f"{url}: status {status}, and it asks for a wait of {pause / 60:,.0f} minutes. "
                "Try again then."
            )
        if pause >= LONG_PAUSE:
            self.notice(f"The server is busy (status {status}), so requests wait {pause:.0f} s.")
        time.sleep(pause)

    def _wait_after_silence(self, url: str, error: requests.RequestException, tries: int) -> None:
        timed_out = "timed out" in str(error)
        if tries < len(PAUSES_IF_FAILING):
            if timed_out:
                self.notice(f"A request got no answer in {self.timeout:g} s, and is sent again.")
            time.sleep(PAUSES_IF_FAILING[tries])
        elif timed_out:
            raise TimedOutError(
                f"{url}: no answer within {self.timeout:g} s. Raise {spelled('timeout')}."
            )
        else:
            kind = type(error).__name__
            raise InputError(f"{url}: no answer ({kind}). Check that the server is running.")

    def _refusal(
        self, url: str, response: requests.Response, content: bytes
    ) -> RefusedError | None:
        """The error that an answer reports, by its status or in its body."""
        status = response.status_code
        error = _error_in(content, failed=status != 200)
        if status == 200 and not error:
            return None
        said = str(error.get("message") or response.reason)
        with suppress(LookupError, TypeError):  # OpenRouter passes on its provider's words here
            said += f": {error['metadata']['raw']}"
        problem = f"status {status}"
        if status == 200:  # the server failed after it had sent the status
            status = error["code"] if error.get("code") in range(400, 600) else 500
            problem = "the server failed to finish an answer"
        shown = self.shown(said)
        if status == 401:  # such a message often quotes a part of the key
            shown = "the key is refused" if self._key else "it needs a key"
        message = f"{url}: {problem} ({shown}). {self._way_out(status, said)}"
        return RefusedError(message, status, said, error.get("param"))

    def _way_out(self, status: int, said: str) -> str:
        if status == 403 and self._key:
            return "Check that the key may use this model."
        if status in (401, 403) and self.is_openai:
            return f"Set {OPENAI_KEY}."
        if status in (401, 403):
            return f"Set {OWN_KEY}: {OPENAI_KEY} is sent to OpenAI's own host alone."
        if status == 404:
            chat = spelled("chat", True)
            return f"Check the model's name and the address; a chat model may need {chat}."
        if status == 429:
            return f"Lower {spelled('concurrency')}, or try later."
        if "context" in said.lower():
            length = spelled("max_new_tokens")
            return f"Give the server a larger context. Or shorten the prompts, or lower {length}."
        return "Check the server's log."

    def shown(self, said: str) -> str:
        """The server's words, as a short line without the key or control characters."""
        words = "".join(letter if letter.isprintable() else " " for letter in said).split()
        if self._key:
            ends = self._key[:8], self._key[-4:]
            words = ["…" if any(end in word for end in ends) else word for word in words]
        return " ".join(words)[:SHOWN_CHARACTERS].rstrip(".")


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Set it again.")
    return key


def _parsed(url: str, content: bytes) -> Any:
    try:
        return json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise InputError(f"{url}: the answer is not JSON. Give the API's address.") from None


def _events(content: bytes) -> list[bytes]:
    """The parts of a stream: lines of JSON, or server-sent events."""
    events = (line.removeprefix(b"data: ") for line in content.splitlines())
    return [event for event in events if event not in (b"", b"[DONE]")]


def _error_in(content: bytes, failed: bool) -> Body:
    """The error object in a body or in a stream's last event. It is empty if there is none."""
    for text in (content, *_events(content)[-1:]):
        with suppress(ValueError, LookupError, AttributeError, TypeError, RecursionError):
            answer = json.loads(text.decode(errors="replace"))
            if isinstance(answer, list):  # as Gemini's errors are
                answer = answer[0]
            choice = (answer.get("choices") or [{}])[0]
            error = answer.get("error") or choice.get("error")
            if error:
                return error if isinstance(error, dict) else {"message": error}
            if choice.get("finish_reason") in FAILED_FINISHES:
                return {"message": f"its finish_reason is {choice['finish_reason']}"}
            if failed:  # the whole body is the error; FastAPI calls its message `detail`
                return {"message": answer.get("detail"), **answer}
    return {}


def _retry_after(response: requests.Response) -> float:
    """The seconds that the server asks us to wait, given as a number or a date, or else 0."""
    header = response.headers.get("Retry-After", "")
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        seconds = email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(header)
    return seconds if 0 < seconds < math.inf else 0


def base_url(typed: str, setting: str, about_keys: str) -> str:
    """The address of OpenAI's routes. People paste the server's, its /v1, or a whole route."""
    try:
        parts = urlsplit(typed.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(
            f"{spelled(setting)} is not an address. Give one such as http://localhost:8080."
        )
    if "@" in parts.netloc or parts.query:
        raise InputError(
            f"{spelled(setting)} is shown in the output, so it may hold no password or query. "
            f"{about_keys}"
        )
    path = parts.path.rstrip("/")
    if path in ("/api/chat", "/api/generate"):  # Ollama's own routes
        path = ""
    path = path.removesuffix("/completions").removesuffix("/chat")
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"
