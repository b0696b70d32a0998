"""The arguments that the user gave to `train`, and the plan that is chosen from them."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenwheel.corpus import builtin
from tokenwheel.corpus.files import STDIN, Source
from tokenwheel.corpus.reading import Reading
from tokenwheel.errors import InputError
from tokenwheel.network.shape import Shape
from tokenwheel.recipe import HEAD_SIZE, Recipe
from tokenwheel.settings import Flag

ENOUGH_BYTES = 60_000
ENOUGH_TEXT = f"A new model needs about {ENOUGH_BYTES // 1000} kB of training text to learn words."


@dataclass(frozen=True)
class RunSettings:
    """The validated arguments of `train`."""

    data: list[Source]
    validation: Source | None
    max_bytes: int | None
    tokenizer: Source | None
    from_model: Source | None
    reading: Reading
    recipe: Recipe
    folder: Path
    resume: bool
    overwrite: bool
    device: str | None
    started: float  # on time.monotonic: `minutes` counts from here

    def inputs(self) -> dict[str, Any]:
        """Returns the arguments that select the corpus and the model, with paths made absolute."""
        return {
            "data": [_absolute(name) for name in self.data],
            "validation": _absolute(self.validation),
            "max_bytes": self.max_bytes,
            "tokenizer": _absolute(self.tokenizer),
            "from_model": _absolute(self.from_model),
            **self.reading.model_dump(mode="json", include=set(Reading.marked_with(Flag))),
        }

    def resuming(self, inputs: dict[str, Any], recipe: Recipe) -> "RunSettings":
        """Returns the settings for resuming a run that was saved with `inputs` and `recipe`.

        Any input that the user has given this time replaces the saved one.
        """
        reading = {name: inputs.get(name) for name in Reading.marked_with(Flag)}
        if self.reading.text_column or self.reading.template:  # a new one replaces both saved ones
            reading |= {"text_column": None, "template": None}
        reading |= self.reading.model_dump(include=set(reading), exclude_defaults=True)
        return replace(
            self,
            # Early releases saved no data for their default corpus, which was the manual.
            data=self.data or inputs["data"] or [builtin.PREFIX + "manual"],
            validation=self.validation or inputs["validation"],
            max_bytes=self.max_bytes or inputs["max_bytes"],
            tokenizer=self.tokenizer or inputs["tokenizer"],
            from_model=self.from_model or inputs["from_model"],
            reading=Reading.from_keywords(reading),
            recipe=recipe,
        )


def _absolute(name: Source | None) -> str | None:
    if name is None:
        return None
    return os.path.abspath(name) if name != STDIN and os.path.exists(name) else str(name)


@dataclass(frozen=True)
class Plan:
    """The final hyperparameters of a run, both those that the user set and those chosen for it.

    Exactly one of `minutes` and `steps` is set.
    """

    seed: int
    pieces: int
    layers: int
    width: int
    hidden: int
    context: int
    early_context: int
    batch: int
    learning_rate: float
    minutes: float | None = None
    steps: int | None = None
    max_passes: float | None = None
    growing_batch: bool = False
    accumulate: int = 1
    embedding_rate: float = 0.0
    weight_decay: float = 0.0
    dropout: float = 0.0
    split_pieces: float = 0.0
    look_ahead: float = 0.0
    copying: bool = False
    lora_rank: int | None = None  # only where a pretrained model is fine-tuned

    def __post_init__(self) -> None:
        if self.early_context > self.context:
            raise InputError(f"early_context is more than the context of {self.context}. Lower it.")

    @property
    def shape(self) -> Shape:
        return Shape(self.pieces, self.context, self.layers, self.width, self.hidden, HEAD_SIZE)

    @property
    def step_tokens(self) -> int:
        """The number of tokens in one step. If the batch grows in the run, this is the average."""
        return self.batch * self.context
