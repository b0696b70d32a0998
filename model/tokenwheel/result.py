"""The base class of the results that commands print as JSON and can read back."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)
