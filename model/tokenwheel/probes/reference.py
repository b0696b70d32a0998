"""Chooses the text on which to test a model when the user gives none."""

from collections.abc import Sequence

from tokenwheel.corpus.builtin import manual
from tokenwheel.progress import Progress
from tokenwheel.protocol import Model


def reference_text(model: Model, progress: Progress) -> Sequence[str]:
    if model.held_out:
        return model.held_out
    progress.notice(f"{model.name} has no held-out text, so Python's manual stands in for it.")
    return [manual.prose()]


def spread(count: int, wanted: int) -> list[int]:
    """Returns up to `wanted` evenly spaced indices from `range(count)`."""
    wanted = min(count, wanted)
    return [index * count // wanted for index in range(wanted)]
