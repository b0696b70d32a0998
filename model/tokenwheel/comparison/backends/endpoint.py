"""The HTTP client for an inference server, which handles its address, its API key and retries.

The key is put in the Authorization header and nowhere else, so it is never printed or saved.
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
# The seconds to wait before each retry. Rate limits are counted by the minute, so the pauses for
# a busy server add up to two minutes.
PAUSES_IF_BUSY = 1, 2, 4, 8, 15, 30, 60
PAUSES_IF_FAILING = 0.5, 2
LONG_PAUSE = 5  # seconds; the user is told about a pause of this length or more
LONGEST_PAUSE = 600  # seconds; if Retry-After asks for more, the request fails instead
SHOWN_CHARACTERS = 300
# The values of finish_reason with which OpenRouter, vLLM and DeepSeek report a failed generation.
FAILED_FINISHES = "error", "abort", "aborted", "insufficient_system_resource"
Body = dict[str, Any]


class RefusedError(InputError):
    """The server answered with an error."""

    def __init__(self, message: str, status: int, reason: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason  # the server's own error message, in full
        self.field = field  # the request's field that the server blames, if it names one


class TimedOutError(InputError):
    """The server stayed silent for too long."""


class Endpoint:
    """A connection to one inference server. `notice` is called with messages for the user."""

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
        self._last_heard = 0.0  # the time at which data last arrived, for any request
        self._key = _read_key(OPENAI_KEY) if self.is_openai else ""
        self._key = self._key or _read_key(OWN_KEY)
        self._session = requests.Session()
        self._session.mount(self.root, HTTPAdapter(pool_maxsize=concurrency))
        self._session.auth = self.authorised

    def through_guard(self, address: str) -> "Endpoint":
        guarded = copy.copy(self)
        guarded.root = address
        guarded.url = f"{address}/v1"
        return guarded

    def authorised(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def front_page(self) -> bytes:
        try:
            return self._send(f"{self.root}/", None)[1]
        except requests.RequestException:
            return b""

    def ask(self, url: str, body: Body | None = None) -> Any:
        """POSTs `body`, or sends a GET if there is none, and returns the answer's parsed JSON."""
        values = self._request(url, body)
        if len(values) != 1 or None in values:
            raise _not_json(url)
        return values[0]

    def ask_for_stream(self, url: str, body: Body, tolerated: Collection[str]) -> list[Any]:
        """Requests a streamed answer, and returns all of its events as parsed JSON.

        If the server's error message contains a phrase from `tolerated`, the error is returned as
        the last event instead of being raised.
        """
        events = self._request(url, body | {"stream": True}, tolerated)
        if None in events:
            raise _not_json(url)
        return events

    def _request(self, url: str, body: Body | None, tolerated: Collection[str] = ()) -> list[Any]:
        """Sends a request, retries if the server is busy or fails, and returns the JSON values.

        We cannot use urllib3's Retry, which decides before the body is read. A server may report an
        error in the body of a 200 response, or fall silent in the middle of a stream.
        """
        for tries in itertools.count():
            try:
                response, content = self._send(url, body)
            except requests.RequestException as error:
                self._wait_after_no_answer(url, error, tries)
                continue
            values = _json_values(content)
            refusal = self._refusal(url, response, values)
            if refusal is None or any(phrase in refusal.reason for phrase in tolerated):
                break
            pauses: tuple[float, ...] = ()
            # OpenAI also answers 429 when the credit has run out, and waiting does not help then.
            if refusal.status in BUSY_STATUSES and b"insufficient_quota" not in content:
                pauses = PAUSES_IF_BUSY
            elif refusal.status == 500 and self.retries_500:
                pauses = PAUSES_IF_FAILING
            if tries >= len(pauses):
                raise refusal
            self._wait(url, refusal.status, _retry_after(response) or pauses[tries])
        return values

    def _send(self, url: str, body: Body | None) -> tuple[requests.Response, bytes]:
        """Sends a request, and returns the response and its whole body.

        A server may generate one answer at a time and queue the rest, as Ollama does by default.
        So a request for a stream does not time out while data is arriving for other requests.
        """
        method = "GET" if body is None else "POST"
        while True:
            try:
                response = self._session.request(
                    method, url, json=body, timeout=self.timeout, allow_redirects=False, stream=True
                )
                break
            except requests.ReadTimeout:
                is_serving_others = time.time() - self._last_heard < self.timeout
                if not (is_serving_others and body and body.get("stream")):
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

    def _wait_after_no_answer(self, url: str, error: requests.RequestException, tries: int) -> None:
        """Pauses before a retry, or raises an error if the retries are used up."""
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
        self, url: str, response: requests.Response, values: list[Any]
    ) -> RefusedError | None:
        status = response.status_code
        error = _error_in(values[-1], failed=status != 200) if values else {}
        if status == 200 and not error:
            return None
        reason = str(error.get("message") or response.reason)
        with suppress(LookupError, TypeError):  # OpenRouter puts its provider's message here
            reason += f": {error['metadata']['raw']}"
        problem = f"status {status}"
        if status == 200:  # the server failed after it had sent the status
            status = error["code"] if error.get("code") in range(400, 600) else 500
            problem = "the server failed to finish an answer"
        shown = self._safe_to_print(reason)
        if status == 401:  # such a message often quotes a part of the key
            shown = "the key is refused" if self._key else "it needs a key"
        message = f"{url}: {problem} ({shown}). {self._advice(status, reason)}"
        return RefusedError(message, status, reason, error.get("param"))

    def _advice(self, status: int, reason: str) -> str:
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
        if "context" in reason.lower():
            length = spelled("max_new_tokens")
            return f"Give the server a larger context. Or shorten the prompts, or lower {length}."
        return "Check the server's log."

    def _safe_to_print(self, message: str) -> str:
        """Returns a server's message as a short line, without the key or control characters."""
        words = "".join(letter if letter.isprintable() else " " for letter in message).split()
        if self._key:
            ends = self._key[:8], self._key[-4:]
            words = ["…" if any(end in word for end in ends) else word for word in words]
        return " ".join(words)[:SHOWN_CHARACTERS].rstrip(".")


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Set it again.")
    return key


def _not_json(url: str) -> InputError:
    return InputError(f"{url}: the answer is not JSON. Give the API's address.")


def _json_values(content: bytes) -> list[Any]:
    """Parses one JSON value, lines of JSON, or server-sent events. A bad line gives None."""
    if (whole := _json_or_none(content)) is not None:
        return [whole]
    events = (line.removeprefix(b"data: ") for line in content.splitlines())
    return [_json_or_none(event) for event in events if event not in (b"", b"[DONE]")]


def _json_or_none(content: bytes) -> Any:
    try:
        return json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def _error_in(answer: Any, failed: bool) -> Body:
    """Returns the error object in a JSON answer, or {}. `failed` means the status was not 200."""
    with suppress(LookupError, AttributeError, TypeError):
        if isinstance(answer, list):  # Gemini wraps its errors in a list
            answer = answer[0]
        choice = (answer.get("choices") or [{}])[0]
        if error := answer.get("error") or choice.get("error"):
            return error if isinstance(error, dict) else {"message": error}
        if choice.get("finish_reason") in FAILED_FINISHES:
            return {"message": f"its finish_reason is {choice['finish_reason']}"}
        if failed:  # the whole body is the error; FastAPI calls its message `detail`
            return {"message": answer.get("detail"), **answer}
    return {}


def _retry_after(response: requests.Response) -> float:
    """Returns how many seconds the Retry-After header asks us to wait, or 0 if it does not say."""
    header = response.headers.get("Retry-After", "")
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        seconds = email.utils.parsedate_to_datetime(header).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(header)
    return seconds if 0 < seconds < math.inf else 0


def base_url(typed: str, setting: str, about_keys: str) -> str:
    """Returns the base URL of a server's OpenAI-compatible API, which usually ends in /v1.

    The user may have typed the server's address, its /v1, or a whole route. In an error message,
    `setting` names the flag that gave the address, and `about_keys` says where a key belongs.
    """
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
