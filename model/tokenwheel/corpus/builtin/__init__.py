"""The corpora that DATA can name without a file. A file or folder of the same name comes first."""

import os
from collections.abc import Callable, Sequence

from tokenwheel.corpus.builtin import downloads, manual, stories, sums

CORPORA: dict[str, Callable[[], str]] = {
    "stories": stories.text,
    "tinystories": downloads.tinystories,
    "shakespeare": downloads.shakespeare,
    "manual": manual.prose,
    "sums": sums.text,
}
MODEL_WRITTEN = "stories", "tinystories"
PREFIX = "builtin:"  # names one of these, whatever files there are
DEFAULT = PREFIX + "stories"


def name_of(source: object) -> str | None:
    """Returns the key in CORPORA that a source stands for, if any."""
    if not isinstance(source, str) or os.path.exists(source):
        return None
    name = source.removeprefix(PREFIX)
    return name if name in CORPORA else None


def is_model_written(data: Sequence[object]) -> bool:
    return any(name_of(source) in MODEL_WRITTEN for source in data)
