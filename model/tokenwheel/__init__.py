"""Train a small GPT on your own text, then watch it choose each next piece.

The names in `__all__` are the public interface. They load on first use, so that importing the
package does not import torch.
"""

import importlib
import inspect
from typing import TYPE_CHECKING, Any

from tokenwheel.display import Shown
from tokenwheel.errors import InputError
from tokenwheel.network import forks as _forks  # noqa: F401  (importing it registers a fork handler)
from tokenwheel.progress import Progress

if TYPE_CHECKING:
    from tokenwheel.api.comparison import compare
    from tokenwheel.api.evaluation import evaluate
    from tokenwheel.api.explanation import explain
    from tokenwheel.api.generation import distribution, generate, stream
    from tokenwheel.api.instruments import calibrate, reinforce
    from tokenwheel.api.loading import load
    from tokenwheel.api.training import train
    from tokenwheel.decoding.rules.sampling import Sampling
    from tokenwheel.decoding.samples import Sample
    from tokenwheel.decoding.step import Step
    from tokenwheel.measures.loops import Loop, LoopDetector, find_loop
    from tokenwheel.protocol import Model

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Loop",
    "LoopDetector",
    "Model",
    "Progress",
    "Sample",
    "Sampling",
    "Step",
    "calibrate",
    "compare",
    "distribution",
    "evaluate",
    "explain",
    "find_loop",
    "generate",
    "load",
    "reinforce",
    "stream",
    "train",
]
_MODULES = {
    "Loop": "measures.loops",
    "LoopDetector": "measures.loops",
    "find_loop": "measures.loops",
    "Model": "protocol",
    "Sample": "decoding.samples",
    "Step": "decoding.step",
    "Sampling": "decoding.rules.sampling",
    "calibrate": "api.instruments",
    "compare": "api.comparison",
    "distribution": "api.generation",
    "evaluate": "api.evaluation",
    "explain": "api.explanation",
    "generate": "api.generation",
    "load": "api.loading",
    "reinforce": "api.instruments",
    "stream": "api.generation",
    "train": "api.training",
}
Shown.views = lambda: importlib.import_module("tokenwheel.views.html.notebook")


def __getattr__(name: str) -> Any:
    """Imports a public name on first use. Slow functions get a progress bar for notebooks."""
    if name not in _MODULES:
        raise AttributeError(f"module 'tokenwheel' has no attribute {name!r}")
    found = getattr(importlib.import_module(f"tokenwheel.{_MODULES[name]}"), name)
    if inspect.isfunction(found) and "progress" in inspect.signature(found).parameters:
        from tokenwheel.views.html.notebook_progress import with_notebook_progress

        found = with_notebook_progress(found)
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    return __all__
