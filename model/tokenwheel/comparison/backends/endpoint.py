"""A client for an OpenAI-compatible server. The key never leaves this file but in a header."""

import os
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from tokenwheel.errors import InputError

KEY_VARIABLES = "TOKENWHEEL_API_KEY", "OPENAI_API_KEY"
RETRIES = 5
RETRIED_STATUSES = 408, 429, 500, 502, 503, 504
SHOWN_CHARACTERS = 300


class RefusedError(InputError):
    def __init__(self, message: str, status: int, said: str) -> None:
        super().__init__(message)
        self.status = status
        self.said = said  # the server's own words, whole


class Endpoint:
    def __init__(self, url: str, concurrency: int, timeout: float) -> None:
        self.url = _base_url(url)
        self.timeout = timeout
        self._key = next(
            filter(None, (os.environ.get(name, "").strip() for name in KEY_VARIABLES)), ""
        )
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("The API key holds a character that no key has. Set it again.")
        self._retry = Retry(
            RETRIES,
            connect=2,
            read=2,
            backoff_factor=0.5,
            status_forcelist=RETRIED_STATUSES,  # where there is a Retry-After, it waits that long
            allowed_methods=None,
            raise_on_status=False,
        )
        self._session = requests.Session()
        self._session.mount(
            self.url, HTTPAdapter(pool_maxsize=concurrency, max_retries=self._retry)
        )
        self._session.auth = self._authorised

    def never_retry(self, status: int) -> None:
        self._retry.status_forcelist = set(RETRIED_STATUSES) - {status}

    def _authorised(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def ask(self, route: str, body: dict[str, Any] | None = None) -> Any:
        """The JSON answer to a POST, or with no body to a GET."""
        url = f"{self.url}/{route}"
        try:
            response = self._session.request(
                "GET" if body is None else "POST",
                url,
                json=body,
                timeout=self.timeout,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            if "timed out" in str(error):
                raise InputError(
                    f"{url}: no answer within {self.timeout:g} s. "
                    "Raise --timeout, or lower --concurrency."
                ) from None
            raise InputError(
                f"{url}: no answer ({type(error).__name__}). Check that the server is running."
            ) from None
        if response.status_code != 200:
            raise self._refusal(url, response)
        try:
            return response.json()
        except (ValueError, RecursionError):
            raise InputError(f"{url}: the answer is not JSON. Give the API's address.") from None

    def _refusal(self, url: str, response: requests.Response) -> RefusedError:
        try:
            error = response.json()
            error = error.get("error", error)
            said = str(error if isinstance(error, str) else error["message"])
        except (ValueError, LookupError, AttributeError, TypeError):
            said = str(response.reason)
        if self._key:
            said = said.replace(self._key, "…")
        way_out = "Check the server's log."
        if response.status_code in (401, 403):
            said = "the key is refused" if self._key else "it needs a key"  # it may quote a part
            way_out = f"Set {KEY_VARIABLES[0]}."
        elif response.status_code == 404:
            way_out = "Check the model's name and the address; a chat model may need --chat."
        elif response.status_code == 429:
            way_out = "Lower --concurrency, or try later."
        short = " ".join(said.split())[:SHOWN_CHARACTERS].rstrip(".")
        status = response.status_code
        return RefusedError(f"{url}: status {status} ({short}). {way_out}", status, said)


def _base_url(typed: str) -> str:
    """People paste the server's address, its /v1, or a whole route."""
    try:
        parts = urlsplit(typed.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--endpoint is not an address. Write such as http://localhost:8080/v1.")
    if "@" in parts.netloc or parts.query:
        raise InputError(
            "--endpoint is saved with the result, so it may hold no password or query. "
            f"Put the key in {KEY_VARIABLES[0]}."
        )
    path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
    return f"{parts.scheme}://{parts.netloc}{path or '/v1'}"
