"""Finds, checks and loads the best variant of the kernel library that this processor can run."""

import ctypes
import functools
import sys
import threading
from pathlib import Path

import numpy as np

from tokenwheel.kernels import build, threads
from tokenwheel.kernels.boundary import PADDING, address
from tokenwheel.network.shape import Shape

# Past these sizes a window no longer stays in cache, and torch's blocked products are faster.
MAX_WIDTH = 512
MAX_PIECES = 8192
MAX_CONTEXT = 1024
MAX_LAYERS = 64
BFLOAT16 = "avx512bf16"  # the variant that trains in bfloat16
KERNELS = "infer", "sample", "linear", "forward_backward", "muon_step"
CHECKOUT_FILE = Path(__file__).parents[3] / "setup.py"

_loading = threading.Lock()


class Unusable(Exception):
    """Raised when the kernels cannot be loaded. The message is a clause that gives the reason."""


class Library(ctypes.CDLL):
    variant: str


def load(wanted: str = "") -> Library:
    """Loads the variant named `wanted` if this processor can run it, or else the best one."""
    try:
        with _loading:
            return _load(_choose_variant(wanted))
    except (build.BuildError, OSError) as error:
        raise Unusable(error) from error


def suits(shape: Shape) -> bool:
    return (
        shape.width <= MAX_WIDTH
        and 1 < shape.pieces <= MAX_PIECES
        and shape.context <= MAX_CONTEXT
        and 0 < shape.layers <= MAX_LAYERS
        and shape.width % shape.head_size == 0
        and shape.head_size % PADDING == 0
        and shape.hidden % 16 == 0
        and shape.hidden <= 16 * MAX_WIDTH
    )


def runnable_variants() -> list[str]:
    """Returns the variants that this processor can run, from the most basic to the fastest."""
    variants = list(build.variants_of(build.native_target()))
    if not variants:
        raise Unusable(f"there are none for {build.architecture()} processors")
    if len(variants) == 1:
        return variants
    return variants[: _load(variants[0]).best_variant() + 1]


def _choose_variant(wanted: str) -> str:
    variants = runnable_variants()
    if wanted in variants:
        return wanted
    # bfloat16's gain has been measured only on AMD, and Intel's instruction may be no faster.
    if variants[-1] == BFLOAT16 and not _load(variants[0]).made_by_amd():
        return variants[-2]
    return variants[-1]


@functools.cache
def _load(variant: str) -> Library:
    path = _find(variant)
    # Loading a truncated library kills the process, so this must come first.
    if build.digest(path.read_bytes()) != path.name.split(".")[2]:
        raise Unusable(f"{path} is damaged")
    loaded = Library(str(path))
    loaded.variant = variant
    for name in KERNELS:
        getattr(loaded, name).restype = ctypes.c_int64
    threads.prepare(loaded)
    _self_check(loaded)
    return loaded


def _find(variant: str) -> Path:
    """Returns the path of a variant's library. In a checkout, a missing one is built first."""
    pattern = f"{variant}.{build.source_digest()}.*"
    if not any(build.BUILT.glob(pattern)) and CHECKOUT_FILE.exists():
        # A checkout can use what `pip install .` built from the same source.
        for folder in sys.path:
            if path := next(Path(folder, "tokenwheel/kernels/built").glob(pattern), None):
                return path
        build.build_variant(build.native_target(), variant, build.BUILT)  # the C was edited
    if path := next(build.BUILT.glob(pattern), None):
        return path
    if (build.BUILT / build.FAILURE).exists():
        raise Unusable(f"their build failed ({(build.BUILT / build.FAILURE).read_text('utf-8')})")
    raise Unusable(f"{variant} is missing from {build.BUILT}, or was not built from this source")


def _self_check(loaded: Library) -> None:
    """Raises Unusable unless a small matrix product and softmax in C agree with NumPy's."""
    square = PADDING, PADDING
    x, weight = np.sin(np.arange(2 * PADDING**2, dtype=np.float32) ** 1.5).reshape(2, *square)
    ours = np.zeros(square, np.float32)
    loaded.self_check(*(address(array, np.float32, square) for array in (ours, x, weight)))
    exponentials = np.exp(np.einsum("ik,kj->ij", x, weight))
    if not np.allclose(ours, exponentials / exponentials.sum(1, keepdims=True), atol=1e-4):
        raise Unusable(f"the {loaded.variant} library gives wrong answers")
