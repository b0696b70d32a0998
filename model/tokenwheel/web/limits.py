"""What one request may ask for, and the error that says no."""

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
BEAM_GB = 1.0  # a search's beams are read together, so this bounds its memory and its longest turn
SCORED_PROMPT_TOKENS = 4_096  # with echo and logprobs
WAITING_REQUESTS = 128  # a classroom's pages have up to four each under way
SPINS = 1_000
TYPED_SCORES = 50
REQUEST_GB = 0.1  # a request's samples are batched to stay under this


class Refusal(InputError):
    def __init__(self, message: str, param: str | None = None, status: int = 400) -> None:
        super().__init__(message)
        self.param = param
        self.status = status


def error_body(error: InputError) -> dict[str, Any]:
    """An error in OpenAI's shape."""
    kinds = {429: "rate_limit_error", 503: "server_error"}
    kind = kinds.get(getattr(error, "status", 400), "invalid_request_error")
    param = error.name if isinstance(error, SettingError) else getattr(error, "param", None)
    return {"error": {"message": str(error), "type": kind, "param": param, "code": None}}


def as_json(content: Any, status: int = 200) -> Response:
    """A JSON response, in ASCII so that a lone surrogate that we quote back cannot break it."""
    return Response(json.dumps(content), status, media_type="application/json")


def refuse(error: InputError) -> Response:
    return as_json(error_body(error), getattr(error, "status", 400))
