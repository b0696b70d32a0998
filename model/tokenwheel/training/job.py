"""What the user asked `train` for."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenwheel.corpus.files import STDIN, Source
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records.conversations import ChatTemplate
from tokenwheel.recipe import Recipe


class Inputs(Reading):
    """Where the text and its pieces come from, and how it is read."""

    data: tuple[Any, ...] = ()
    validation: Any = None
    max_bytes: int | None = None
    tokenizer: str | None = None
    from_model: Any = None

    def with_chat_template(self, chat_template: ChatTemplate | None) -> "Inputs":
        return self.changed(chat_template=chat_template)

    def as_notes(self) -> dict[str, Any]:
        """Returns what a run stores of these. Paths are absolute, so it resumes from any folder."""
        notes = dict(vars(self))
        del notes["chat_template"]
        for name in ("validation", "tokenizer", "from_model"):
            notes[name] = _absolute(notes[name])
        notes["data"] = [_absolute(name) for name in self.data]
        return notes

    def or_else(self, notes: dict[str, Any]) -> "Inputs":
        """Takes from a run's notes whatever was not named this time, and its rules for reading."""
        defaults = vars(Inputs())
        named = {name: value for name, value in vars(self).items() if value != defaults[name]}
        named.pop("rules_version", None)
        if self.text_column or self.template:  # they exclude each other, so one replaces either
            named |= {"text_column": self.text_column, "template": self.template}
        return Inputs(**{"rules_version": 1} | notes | named)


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
