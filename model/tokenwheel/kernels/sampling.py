"""The common wheel and its spin, through c/sampling.c."""

import ctypes
from ctypes import byref, c_double, c_int64, c_void_p

import numpy as np

from tokenwheel.kernels.boundary import Workspace, address, fields
from tokenwheel.protocol import NO_WHEEL, Floats, Spins, Wheel

LARGEST_TOP_K = 2**62  # any larger would wrap around in C, and cuts as little


class CWheel(ctypes.Structure):
    _fields_ = (("temperature", c_double), ("top_k", c_int64), *fields(c_double, "top_p min_p"))


class CSpins(ctypes.Structure):
    _fields_ = fields(c_void_p, "pointers ids landings probabilities")


def describe_wheel(wheel: Wheel) -> CWheel:
    if not (wheel.temperature > 0 and 0 <= wheel.top_p <= 1 and 0 <= wheel.min_p <= 1):
        raise ValueError(f"The kernels cannot build {wheel}.")
    return CWheel(wheel.temperature, min(wheel.top_k, LARGEST_TOP_K), wheel.top_p, wheel.min_p)


def blank_spins(logits: Floats, pointers: Floats) -> tuple[Spins, CSpins]:
    """Room for a spin of each row of `logits`, which are (rows, steps, pieces)."""
    size = logits.shape[:2]
    spins = Spins(np.full(size, NO_WHEEL, np.int64), np.zeros(size), logits, np.empty(logits.shape))
    described = CSpins(
        address(pointers, np.float64, (*size, 2)),
        spins.ids.ctypes.data,
        spins.landings.ctypes.data,
        spins.probs.ctypes.data,
    )
    return spins, described


class NativeSpinner:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._workspace = Workspace(library)

    def spin(self, logits: Floats, wheel: Wheel, pointers: Floats) -> Spins:
        rows, pieces = logits.shape
        if not pieces:
            raise ValueError("A wheel needs a piece.")
        precise = np.ascontiguousarray(logits, np.float64)
        spins, described = blank_spins(logits[:, None], pointers)
        self._workspace.run(
            "spin_wheels",
            rows,
            address(precise, np.float64, (rows, pieces)),
            rows,
            pieces,
            byref(describe_wheel(wheel)),
            byref(described),
        )
        return spins
