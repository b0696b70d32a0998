"""JSON bodies → checked objects, with a message that names the field."""

from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.requests import Request

from tokenwheel.decoding.rules import Sampling
from tokenwheel.errors import InputError
from tokenwheel.language_model import Model
from tokenwheel.web.limits import Refusal


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    async def of(cls, request: Request) -> Self:
        try:
            return cls.model_validate_json(await request.body())
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0]) if problem["loc"] else None
            if problem["type"] == "extra_forbidden":
                raise Refusal(f"{name} is not supported. Leave it out.", name) from None
            cause = problem["msg"].replace(" after validation", "")
            raise Refusal(f"{name or 'The body'}: {cause}.", name) from None


def checked_sampling(values: dict[str, Any]) -> Sampling:
    named = {name: value for name, value in values.items() if value is not None}
    for name, value in named.items():
        try:
            Sampling(**{name: value})
        except InputError as error:
            raise Refusal(str(error), name) from None
    return Sampling(**named)


def checked_ids(model: Model, ids: Iterable[int], param: str) -> list[int]:
    ids, count = list(ids), len(model.tokenizer.pieces)
    if unknown := [id_ for id_ in ids if not 0 <= id_ < count]:
        raise Refusal(
            f"{param}: this model has no piece {unknown[0]}. Ids run from 0 to {count - 1}.", param
        )
    return ids
