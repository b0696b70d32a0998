"""What the user asked `train` for."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenwheel.recipe import Recipe
from tokenwheel.text.files import STDIN, Source
from tokenwheel.text.sources import Reading


@dataclass(frozen=True)
class Inputs:
    """Where the text and its pieces come from."""

    data: tuple[Source, ...] = ()
    validation: Source | None = None
    max_bytes: int | None = None
    tokenizer: str | None = None
    from_model: Source | None = None
    encoding: str = "utf-8"
    text_column: str | None = None
    lines: bool = False

    @property
    def reading(self) -> Reading:
        return Reading(self.encoding, self.text_column, self.lines)

    def as_notes(self) -> dict[str, Any]:
        """With absolute paths, so that a run resumes from any folder."""
        return (
            dataclasses.asdict(self)
            | {
                name: _absolute(getattr(self, name))
                for name in ("validation", "tokenizer", "from_model")
            }
            | {"data": [_absolute(name) for name in self.data]}
        )

    def or_else(self, notes: dict[str, Any]) -> "Inputs":
        """Whatever was not named this time is as it was."""
        named = {
            name: value for name, value in vars(self).items() if value != getattr(Inputs, name)
        }
        return Inputs(**notes | named)


def _absolute(name: Source | None) -> str | None:
    if name is None:
        return None
    return os.path.abspath(name) if name != STDIN and os.path.exists(name) else str(name)


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    recipe: Recipe
    folder: Path
    resume: bool
    overwrite: bool
    device: str | None
    started: float  # on time.monotonic: `minutes` counts from here
