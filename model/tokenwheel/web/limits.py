"""The limits on one request, and the error responses of the server."""

import json
from typing import Any

from starlette.responses import Response

from tokenwheel.errors import InputError, SettingError

BODY_BYTES = 256_000
BODY_SECONDS = 10
MAX_TOKENS = 4_096
CHOICES = 32  # prompts × n
STOP_STRINGS, STOP_CHARACTERS = 16, 200
LOGPROBS = 20
BEAM_TOKENS = 4_096  # num_beams × max_tokens
BEAM_GB = 1.0  # The beams form one batch, so this limits their memory and the time of one step.
SCORED_PROMPT_TOKENS = 4_096  # This applies to a request with both echo and logprobs.
WAITING_REQUESTS = 128  # This is enough for a classroom: each open page makes up to four at once.
SPINS = 1_000
TYPED_SCORES = 50
REQUEST_GB = 0.1  # A request's samples are generated in batches that need at most this memory.


class Refusal(InputError):
    """An error to send to the client, with its HTTP status and the request's field at fault."""

    def __init__(self, message: str, param: str | None = None, status: int = 400) -> None:
        super().__init__(message)
        self.param = param
        self.status = status


def error_body(error: InputError) -> dict[str, Any]:
    """Returns the JSON body for an error, in the format of OpenAI's API."""
    kinds = {429: "rate_limit_error", 503: "server_error"}
    kind = kinds.get(getattr(error, "status", 400), "invalid_request_error")
    param = error.name if isinstance(error, SettingError) else getattr(error, "param", None)
    return {"error": {"message": str(error), "type": kind, "param": param, "code": None}}


def as_json(content: Any, status: int = 200) -> Response:
    """Returns a JSON response in which all non-ASCII characters are escaped.

    An error message may quote a lone surrogate, which cannot be encoded as UTF-8.
    """
    return Response(json.dumps(content), status, media_type="application/json")


def error_response(error: InputError) -> Response:
    return as_json(error_body(error), getattr(error, "status", 400))
