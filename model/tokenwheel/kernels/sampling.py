"""The common cuts, softmax and the draw, through c/sampling.c."""

import ctypes
import functools
from ctypes import byref, c_double, c_int64, c_void_p
from typing import NamedTuple

import numpy as np

from tokenwheel.kernels.boundary import Workspace, address, fields
from tokenwheel.protocol import Floats, Ints

LARGEST_TOP_K = 2**62  # any larger would wrap around in C, and cuts as little
NO_TOKEN = -1  # in place of an id: the logits were unusable, or the text had ended


class SamplingParams(NamedTuple):
    """The rules that the kernel applies, in this order."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


class Draws(NamedTuple):
    """The tokens drawn for some texts. Each array's shape begins (rows, steps)."""

    ids: Ints
    landings: Floats
    logits: Floats
    probs: Floats


class _CParams(ctypes.Structure):
    _fields_ = (("temperature", c_double), ("top_k", c_int64), *fields(c_double, "top_p min_p"))


class _CDraws(ctypes.Structure):
    _fields_ = fields(c_void_p, "uniforms ids landings probabilities")


def describe_params(params: SamplingParams) -> _CParams:
    temperature, top_k, top_p, min_p = params
    if not (temperature > 0 and 0 <= top_p <= 1 and 0 <= min_p <= 1):
        raise ValueError(f"The kernels cannot apply {params}.")
    return _CParams(temperature, min(top_k, LARGEST_TOP_K), top_p, min_p)


def blank_draws(logits: Floats, uniforms: Floats) -> tuple[Draws, _CDraws]:
    """Room for a draw from each row of `logits`, which are (rows, steps, pieces)."""
    size = logits.shape[:2]
    draws = Draws(np.full(size, NO_TOKEN, np.int64), np.zeros(size), logits, np.empty(logits.shape))
    described = _CDraws(
        address(uniforms, np.float64, (*size, 2)),
        draws.ids.ctypes.data,
        draws.landings.ctypes.data,
        draws.probs.ctypes.data,
    )
    return draws, described


class NativeSampler:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._workspace = Workspace(library)

    def sample(self, logits: Floats, params: SamplingParams, uniforms: Floats) -> Draws:
        """One draw from each row of logits. `uniforms` (rows, 1, 2) are the random numbers."""
        rows, pieces = logits.shape
        if not pieces:
            raise ValueError("A wheel needs a piece.")
        precise = np.ascontiguousarray(logits, np.float64)
        draws, described = blank_draws(logits[:, None], uniforms)
        self._workspace.run(
            "sample",
            rows,
            address(precise, np.float64, (rows, pieces)),
            rows,
            pieces,
            byref(describe_params(params)),
            byref(described),
        )
        return draws


sampler_of = functools.cache(NativeSampler)  # one for each library, so that its memory is reused
