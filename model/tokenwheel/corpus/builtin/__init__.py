"""The built-in corpora, such as `stories`. A file or folder of the same name takes precedence."""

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
PREFIX = "builtin:"  # selects a built-in corpus even if a file has the same name
DEFAULT = PREFIX + "stories"


def name_of(source: object) -> str | None:
    if not isinstance(source, str) or os.path.exists(source):
        return None
    name = source.removeprefix(PREFIX)
    return name if name in CORPORA else None


def is_model_written(data: Sequence[object]) -> bool:
    return any(name_of(source) in MODEL_WRITTEN for source in data)
