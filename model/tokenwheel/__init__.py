"""Train a small GPT on your own text, then watch it choose each next piece.

The names in `__all__` are the public interface. They load on first use, so that importing the
package does not import torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tokenwheel.errors import InputError
from tokenwheel.progress import Progress

if TYPE_CHECKING:
    from tokenwheel.api import (
        calibrate,
        compare,
        distribution,
        evaluate,
        generate,
        load,
        reinforce,
        stream,
        train,
    )
    from tokenwheel.settings import Sampling

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Progress",
    "Sampling",
    "calibrate",
    "compare",
    "distribution",
    "evaluate",
    "generate",
    "load",
    "reinforce",
    "stream",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'tokenwheel' has no attribute {name!r}")
    home = "settings" if name == "Sampling" else "api"
    return getattr(importlib.import_module(f"tokenwheel.{home}"), name)


def __dir__() -> list[str]:
    return __all__
