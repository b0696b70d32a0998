"""Sampling and Recipe: checked once, whether they come from flags, TOML, Python or HTTP."""

import difflib
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from tokenwheel.errors import InputError

MAX_SEED = 2**32 - 1
DEFAULT_LENGTH = 256
MAX_NEW_TOKENS = 10_000_000
MAX_SAMPLES = 10_000
HEAD_SIZE = 32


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


def _between(default: float | None, low: float, high: float, note: str = "") -> Any:
    kind = "whole number" if isinstance(low, int) else "number"
    return Field(
        default, ge=low, le=high, description=f"a {kind} from {low:g} to {high:,.10g}{note}"
    )


class Sampling(Settings):
    """How scores become a wheel. A setting that is not named is off; `temperature=0` is greedy."""

    also_known = ("greedy",)

    temperature: float = Field(default=1.0, ge=0, description="a finite number, 0 (greedy) or more")
    top_k: int = Field(default=0, ge=0, description="a whole number, 0 (off) or more")
    top_p: float = _between(1.0, 0.0, 1, " (1 is off)")
    min_p: float = _between(0.0, 0.0, 1, " (0 is off)")
    repetition_penalty: float = _between(1.0, 0.01, 100, " (1 is off)")
    no_repeat_ngram_size: int = _between(0, 0, 100, " (0 is off)")
    presence_penalty: float = _between(0.0, -2.0, 2, " (0 is off)")
    frequency_penalty: float = _between(0.0, -2.0, 2, " (0 is off)")

    @property
    def greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1

    @classmethod
    def of(cls, greedy: bool, values: dict[str, Any]) -> "Sampling":
        """From what a user named, where greedy is a word of its own."""
        clashing = [name for name in ("temperature", "top_k", "top_p", "min_p") if name in values]
        if greedy and clashing:
            raise InputError(
                f"greedy always takes the favourite, so {clashing[0]} would do nothing. "
                "Drop one of the two."
            )
        return cls(**values | ({"temperature": 0} if greedy else {}))

    def _words(self) -> list[str]:
        named = self.named()
        words = [f"{name}={value:.12g}" for name, value in named.items()]
        return ["greedy", *words[1:]] if self._only_greedy(named) else words

    @staticmethod
    def _only_greedy(named: dict[str, Any]) -> bool:
        return named.get("temperature") == 0 and not named.keys() & {"top_k", "top_p", "min_p"}

    def spec(self) -> str:
        """As `compare --strategy` takes it."""
        return ",".join(self._words()) or "temperature=1"

    def flags(self) -> str:
        """As `generate` takes it."""
        words = self.spec().replace("_", "-").replace("=", " ").split(",")
        return " ".join(f"--{word}" for word in words)


class Recipe(Settings):
    """How to train. Whatever is left out is chosen from the time, the corpus and the machine."""

    minutes: float | None = _between(None, 0.01, 100_000)
    steps: int | None = _between(None, 1, 1_000_000_000)
    seed: int | None = _between(None, 0, MAX_SEED)
    pieces: int | None = _between(None, 257, 200_000)
    layers: int | None = _between(None, 1, 200)
    width: int | None = Field(
        default=None,
        ge=HEAD_SIZE,
        le=16_384,
        multiple_of=HEAD_SIZE,
        description="32, 64, 96 and so on",
    )
    hidden: int | None = _between(None, 16, 65_536)
    context: int | None = _between(None, 4, 32_768)
    early_context: int | None = _between(None, 4, 32_768)
    batch: int | None = _between(None, 1, 65_536)
    accumulate: int | None = _between(None, 1, 4_096)
    learning_rate: float | None = _between(None, 1e-6, 10)
    embedding_rate: float | None = _between(None, 1e-6, 10)
    weight_decay: float | None = _between(None, 0.0, 10)
    dropout: float | None = _between(None, 0.0, 0.9)
    split_pieces: float | None = _between(None, 0.0, 1)
    max_passes: float | None = _between(None, 0.01, 1_000_000)
