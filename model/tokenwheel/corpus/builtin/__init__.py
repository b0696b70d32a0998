"""The corpora that DATA can name without a file. A file or folder of the same name comes first."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tokenwheel.corpus.builtin import downloads, manual, sums

CORPORA: dict[str, Callable[[], Path]] = {
    "tinystories": downloads.tinystories,
    "shakespeare": downloads.shakespeare,
    "manual": manual.corpus,
    "sums": sums.corpus,
}
MODEL_WRITTEN = "stories", "tinystories"


def is_builtin(name: object) -> bool:
    return isinstance(name, str) and name in CORPORA and not os.path.exists(name)


def is_model_written(data: Sequence[object]) -> bool:
    return any(is_builtin(name) and name in MODEL_WRITTEN for name in data)
