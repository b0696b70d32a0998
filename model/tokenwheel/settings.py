"""The base class and helpers that validate settings from flags, TOML, Python and HTTP alike."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from tokenwheel.errors import InputError, SettingError

MAX_SEED = 2**32 - 1
DEFAULT_LENGTH = 256
MAX_NEW_TOKENS = 10_000_000
MAX_SAMPLES = 10_000
MEMORY_GB = 2.0  # the default memory for one batch, in addition to the weights
SHOWN_CHARACTERS = 60  # the most that an error message shows of a value
Mark = TypeVar("Mark")


@dataclass(frozen=True)
class Flag:
    """An annotation for a settings field, with the text that `--help` shows for its flag."""

    metavar: str | None
    help: str
    group: str | None = None


# Flags that several commands have, and their groups in --help.
PROMPTS = "Prompts"
FILES = "How files are read"
ENCODING_FLAG = Flag(
    "NAME", "Read files in this encoding, such as windows-1252. Default: UTF-8.", FILES
)
SEED_FLAG = Flag("S", "Use this random seed, to repeat a run. Default: one is drawn and shown.")
STOP_FLAG = Flag("TEXT", "End a text just before TEXT. You can give it more than once.", PROMPTS)
CHAT_FLAG = Flag(None, "Send the prompt as a user's message, through the chat template.", PROMPTS)
SYSTEM_FLAG = Flag(
    "TEXT", "Put this system message before the prompt. It turns on --chat.", PROMPTS
)


class Settings(BaseModel):
    """An immutable pydantic model that reports invalid values as one-line errors.

    A field's `description` says which values it accepts, and is quoted in the error message.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    also_known: ClassVar[tuple[str, ...]] = ()  # further names to suggest for a misspelled one

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            fields = type(self).model_fields
            name = str(error.errors()[0]["loc"][0])
            if name not in fields:
                raise unknown_key(name, [*fields, *self.also_known]) from None
            message = f"{name} cannot be {brief(values[name])}. Give {fields[name].description}."
            raise SettingError(name, message) from None
        self.check_together()

    def check_together(self) -> None:
        """Subclasses override this to refuse settings that are valid alone but not together."""

    @field_validator("*", mode="before")
    @classmethod
    def _not_a_truth_value(cls, value: object, info: ValidationInfo) -> object:
        kind = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
            raise ValueError("a number is needed")  # pydantic would take true for 1
        return value

    @classmethod
    def marked_with(cls, kind: type[Mark]) -> dict[str, Mark]:
        """Maps the name of each field that has an annotation of class `kind` to that annotation."""
        return {
            name: mark
            for name, field in cls.model_fields.items()
            for mark in field.metadata
            if isinstance(mark, kind)
        }

    def specified(self) -> dict[str, Any]:
        """Returns the settings that differ from their defaults."""
        fields = type(self).model_fields
        return {name: value for name, value in self if value != fields[name].default}

    def changed(self, **values: Any) -> Self:
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**given | values)


def listed(value: Any) -> list[Any]:
    """Returns an argument as a list, whether it holds one value, several or none."""
    if value is None:
        return []
    is_one = isinstance(value, str | Mapping | BaseModel) or not isinstance(value, Iterable)
    return [value] if is_one else list(value)


def brief(value: object) -> str:
    if isinstance(value, int) and abs(value) >= 10**SHOWN_CHARACTERS:
        return "a number with that many digits"
    shown = repr(value)
    return shown if len(shown) <= SHOWN_CHARACTERS else shown[:SHOWN_CHARACTERS] + "…"


def unknown_key(name: str, known: Iterable[str]) -> InputError:
    known = list(known)
    if name == "greedy":
        return SettingError(
            name, "'greedy' is not a setting here. For greedy decoding, set temperature=0."
        )
    close = difflib.get_close_matches(name, known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."
    return SettingError(name, f"{name!r} is not a setting. {advice}")


def require_whole(name: str, value: int, low: int, high: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not low <= value <= high:
        raise InputError(
            f"{name} cannot be {brief(value)}. Give a whole number from {low} to {high:,}."
        )
    return int(value)


def between(default: float | None, low: float, high: float, note: str = "") -> Any:
    kind = "whole number" if isinstance(low, int) else "number"
    return Field(
        default, ge=low, le=high, description=f"a {kind} from {low:g} to {high:,.10g}{note}"
    )
