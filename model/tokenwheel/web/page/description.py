"""Builds the description of the model that the page needs at start-up, served or exported."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tokenwheel.decoding.rules.sampling import CUTTING, LESSON, Sampling, Slider
from tokenwheel.protocol import Model
from tokenwheel.settings import Flag
from tokenwheel.store.layout import tokenizer_sha256

QUICK_PARAMETERS = 50_000_000  # For a larger model, finding a prompt that loops takes too long.
LARGE_MODELS_EXAMPLE = {"prompt": "The cat", "loops": False}
DIGEST_LETTERS = 6


def controls() -> list[dict[str, Any]]:
    """Returns the description of a slider for each field of `Sampling` that is marked `Slider`.

    `least` and `most` are the setting's valid range, which may be wider than the slider's. The page
    uses them to check values that come from its URL.
    """
    flags = Sampling.marked_with(Flag)
    return [
        {
            "name": name,
            "off": Sampling.model_fields[name].default,
            "help": flags[name].help,
            "letter": flags[name].metavar,  # The help text calls the value by this letter.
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
    """Returns a setting's minimum (`kind` is "ge") or maximum ("le"), or None if it has none."""
    marks = Sampling.model_fields[name].metadata
    return next((getattr(mark, kind) for mark in marks if hasattr(mark, kind)), None)


def describe_model(model: Model, name: str, lesson_part: Callable[[str], Any]) -> dict[str, Any]:
    """Returns what the page needs at start-up: the model's sizes, the sliders and a first prompt.

    `lesson_part` takes the name of a function in `lesson.PARTS`, and returns that function's
    result.
    """
    example = LARGE_MODELS_EXAMPLE if model.parameters > QUICK_PARAMETERS else lesson_part("loop")
    return {
        "name": name,
        "parameters": model.parameters,
        "pieces": len(model.tokenizer.pieces),
        # Links hold token ids, so they carry this hash to detect another vocabulary.
        "vocabulary": tokenizer_sha256(model.tokenizer.pieces)[:DIGEST_LETTERS],
        "endings": sorted(model.endings),
        "context": model.network.context,
        "controls": controls(),
        "example": example["prompt"],  # Every visitor sees this, so it is never held-out text.
        "example_loops": example["loops"],
    }
