"""Parses and validates the JSON bodies of requests. An error message names the field at fault."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from starlette.requests import ClientDisconnect, Request

from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import InputError
from tokenwheel.protocol import Model
from tokenwheel.web.limits import BODY_BYTES, BODY_SECONDS, Refusal


class Body(BaseModel):
    """The base class of request bodies. It rejects unknown fields, and converts no types."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    async def of(cls, request: Request) -> Self:
        """Reads the request's body as this class. Raises Refusal for the first invalid field."""
        try:
            return cls.model_validate_json(await _content_of(request))
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0]) if problem["loc"] else None
            if problem["type"] == "extra_forbidden":
                raise Refusal(f"{name} is not supported. Leave it out.", name) from None
            cause = problem["msg"].replace(" after validation", "")
            raise Refusal(f"{name or 'The body'}: {cause}.", name) from None


async def _content_of(request: Request) -> bytes:
    content = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                content += chunk
                if len(content) > BODY_BYTES:
                    raise Refusal(f"The body is over {BODY_BYTES:,} bytes. Send less.", status=413)
    except (TimeoutError, ClientDisconnect):
        raise Refusal(f"The body took over {BODY_SECONDS} s to arrive.", status=408) from None
    return content


def _http_type(annotation: Any) -> Any:
    """Converts a setting's Python type to the type that a JSON request may use for it.

    Any setting may be null, and a dict such as `logit_bias` has strings as keys.
    """
    return (dict[str, float] if get_origin(annotation) is dict else annotation) | None


# A request may give every sampling setting except `custom`, which would let it run code.
# As in OpenAI's API, null means the default.
_FIELDS: Any = {
    name: (_http_type(field.annotation), None)
    for name, field in Sampling.model_fields.items()
    if name != "custom"
}
if TYPE_CHECKING:
    SamplingBody = Body
else:
    SamplingBody = create_model("SamplingBody", __base__=Body, **_FIELDS)


def sampling_of(body: Body) -> Sampling:
    named = body.model_dump(include=set(_FIELDS), exclude_none=True)
    if biases := named.get("logit_bias"):
        if not all(key.isdecimal() and len(key) < 10 for key in biases):
            raise Refusal('logit_bias: its keys are ids, as in {"42": -5}.', "logit_bias")
        named["logit_bias"] = {int(key): bias for key, bias in biases.items()}
    return Sampling(**named)


def checked_ids(model: Model, ids: Iterable[int], param: str) -> list[int]:
    try:
        return model.checked(ids)
    except InputError as error:
        raise Refusal(f"{param}: {error}", param) from None


def short_name(model: Model) -> str:
    """Returns the model's name for clients. For a folder, that is its name without the path."""
    return Path(model.name).resolve().name if Path(model.name).is_dir() else model.name
