"""Settings are checked once, whether they come from flags, TOML, Python or HTTP."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tokenwheel.errors import InputError

MAX_SEED = 2**32 - 1
DEFAULT_LENGTH = 256
MAX_NEW_TOKENS = 10_000_000
MAX_SAMPLES = 10_000


@dataclass(frozen=True)
class Flag:
    """Annotates a field with how `--help` shows it."""

    metavar: str | None
    help: str
    group: str | None = None


class Settings(BaseModel):
    """A field's description says what it accepts, for the message when it is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    also_known: ClassVar[tuple[str, ...]] = ()

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            fields, name = type(self).model_fields, str(error.errors()[0]["loc"][0])
            if name not in fields:
                raise unknown_key(name, [*fields, *self.also_known]) from None
            accepted = fields[name].description
            raise InputError(f"{name} cannot be {values[name]!r}. Give {accepted}.") from None

    @field_validator("*", mode="before")
    @classmethod
    def _not_a_truth_value(cls, value: object) -> object:
        if isinstance(value, bool):  # pydantic would take true for 1
            raise ValueError("a number is needed")
        return value

    @classmethod
    def flag_of(cls, name: str) -> Flag | None:
        return next((m for m in cls.model_fields[name].metadata if isinstance(m, Flag)), None)

    def named(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        return self.model_dump(exclude_defaults=True)

    def changed(self, **values: Any) -> Self:
        return type(self)(**self.named() | values)


def unknown_key(name: str, known: Iterable[str]) -> InputError:
    known = list(known)
    if name == "greedy":
        return InputError("'greedy' is not a setting here. For greedy decoding, set temperature=0.")
    close = difflib.get_close_matches(name, known, n=1)
    way_out = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
    return InputError(f"{name!r} is not a setting. {way_out}")


def require_whole(name: str, value: int, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value <= high:
        raise InputError(f"{name} cannot be {value!r}. Give a whole number from {low} to {high:,}.")
    return int(value)


def between(default: float | None, low: float, high: float, note: str = "") -> Any:
    kind = "whole number" if isinstance(low, int) else "number"
    return Field(
        default, ge=low, le=high, description=f"a {kind} from {low:g} to {high:,.10g}{note}"
    )
