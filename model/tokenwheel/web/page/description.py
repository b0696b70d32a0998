"""What the page is told about its model at the start, whether served or exported."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tokenwheel.decoding.rules.sampling import CUTTING, LESSON, Sampling, Slider
from tokenwheel.protocol import Model
from tokenwheel.settings import Flag
from tokenwheel.store.layout import tokenizer_sha256

QUICK_PARAMETERS = 50_000_000  # a larger model would take too long to find its example
LARGE_MODELS_EXAMPLE = {"prompt": "The cat", "loops": False}
DIGEST_LETTERS = 6


def controls() -> list[dict[str, Any]]:
    """A slider for each setting that declares one. A link may go as far as `least` or `most`."""
    flags = Sampling.marked_with(Flag)
    return [
        {
            "name": name,
            "off": Sampling.model_fields[name].default,
            "help": flags[name].help,
            "letter": flags[name].metavar,  # the help's name for the value
            "basic": flags[name].group == LESSON,
            "needs_text": name not in CUTTING,
            "whole": Sampling.model_fields[name].annotation is int,
            "least": _bound(name, "ge"),
            "most": _bound(name, "le"),
            **dataclasses.asdict(slider),
        }
        for name, slider in Sampling.marked_with(Slider).items()
    ]


def _bound(name: str, kind: str) -> float | None:
    marks = Sampling.model_fields[name].metadata
    return next((getattr(mark, kind) for mark in marks if hasattr(mark, kind)), None)


def describe_model(model: Model, name: str, lesson_part: Callable[[str], Any]) -> dict[str, Any]:
    example = LARGE_MODELS_EXAMPLE if model.parameters > QUICK_PARAMETERS else lesson_part("loop")
    return {
        "name": name,
        "parameters": model.parameters,
        "pieces": len(model.tokenizer.pieces),
        # A link's ids spell its text only in the vocabulary that it was made with.
        "vocabulary": tokenizer_sha256(model.tokenizer.pieces)[:DIGEST_LETTERS],
        "endings": sorted(model.endings),
        "context": model.network.context,
        "controls": controls(),
        "example": example["prompt"],  # every visitor sees it
        "example_loops": example["loops"],
    }
