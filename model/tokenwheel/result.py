"""The base of every result that is printed as JSON and can be read back from it."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)
