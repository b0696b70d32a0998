"""Helpers for calling the C kernels through ctypes.

`address` checks an array's type, shape and layout. The kernels check token ids and positions
themselves, and allocate no memory.
"""

import ctypes
import math
import threading
from ctypes import byref, c_float, c_int, c_int64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenwheel.kernels import threads
from tokenwheel.network.shape import PretrainedShape, Shape

Float32s = NDArray[np.float32]

PADDING = 32  # as in c/matrix.h
CACHE_LINE = 64
SMALLEST_WORKSPACE = 1 << 16
FAULTS = {
    -1: "an id is not in the model's vocabulary",
    -2: "a position lies outside the context, the cache or dropout's masks",
    -3: "a slot lies outside the cache",
}


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    """Returns the `_fields_` entries of a ctypes.Structure for several names of the same type."""
    return [(name, kind) for name in names.split()]


def address(
    array: NDArray[Any], dtype: type, shape: tuple[int, ...], aligned: bool = True
) -> c_void_p:
    """Returns a pointer to the array's data. The caller must keep the array alive."""
    if array.dtype != dtype or array.shape != shape:
        raise TypeError(
            f"The kernels expected {np.dtype(dtype)} {shape}, not {array.dtype} {array.shape}."
        )
    if not array.flags.c_contiguous or (aligned and not array.flags.aligned):
        raise TypeError("The kernels expected a contiguous, aligned array.")
    return c_void_p(array.ctypes.data)


def round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple


def aligned_zeros(*shape: int) -> Float32s:
    """Returns float32 zeros that start on a cache line, so that no SIMD load spans two lines."""
    size = math.prod(shape)
    itemsize = np.float32().itemsize
    oversized = np.zeros(size + CACHE_LINE // itemsize, np.float32)
    start = -oversized.ctypes.data % CACHE_LINE // itemsize
    return oversized[start : start + size].reshape(shape)


class CShape(ctypes.Structure):
    _fields_ = (
        *fields(c_int, "pieces context layers width heads kv_heads head_size hidden"),
        ("norm_epsilon", c_float),
        *fields(c_void_p, "cos sin"),
    )


def describe(shape: Shape | PretrainedShape, rotations: Float32s | None) -> CShape:
    """Converts a network's sizes to the C struct `Shape`.

    The struct points into the rotary table `rotations`, so the caller must keep that array alive.
    """
    described = CShape(
        shape.pieces,
        shape.context,
        shape.layers,
        shape.width,
        shape.heads,
        shape.kv_heads,
        shape.head_size,
        shape.hidden,
        shape.norm_epsilon,
    )
    if rotations is not None:
        table = shape.context, shape.head_size // 2
        described.cos = address(rotations[0], np.float32, table)
        described.sin = address(rotations[1], np.float32, table)
    return described


class _CArena(ctypes.Structure):
    _fields_ = (("memory", c_void_p), *fields(c_int64, "size used"))


class Workspace(threading.local):
    """Calls C kernels, and gives them the scratch memory that they ask for.

    Each calling thread has its own scratch memory.
    """

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self._memory = aligned_zeros(0)
        self._arena = _CArena()

    def run(self, kernel: str, tasks: int, *arguments: object) -> None:
        """Calls the named kernel with `arguments`, on at most `tasks` threads."""
        count = min(tasks, threads.thread_count()) if tasks > 1 else 1
        if count > 1:
            threads.wake(self.library, count - 1)
        while True:
            self._arena.used = 0
            result = getattr(self.library, kernel)(byref(self._arena), count, *arguments)
            if result == 0:
                return
            if result < 0:
                raise IndexError(f"The kernels refused their input: {FAULTS[result]}.")
            # A positive result is the bytes of scratch memory that the kernel needs.
            self._memory = aligned_zeros(max(result, SMALLEST_WORKSPACE) // self._memory.itemsize)
            self._arena = _CArena(self._memory.ctypes.data, self._memory.nbytes)
