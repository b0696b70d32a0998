"""Calls c/sampling.c, which applies temperature, top-k, top-p and min-p, and samples a token."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import byref, c_double, c_int, c_int64, c_void_p
from typing import NamedTuple

import numpy as np

from tokenwheel.kernels.boundary import Workspace, address, fields
from tokenwheel.protocol import Floats, Ints

LARGEST_TOP_K = 2**62  # a larger k would overflow in C, and keeps every token too
NO_TOKEN = -1  # in place of an id: the logits were unusable, or the text had ended


class SamplingParams(NamedTuple):
    """The sampling settings that the kernel supports, in the order in which it applies them."""

    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


class Draws(NamedTuple):
    """The sampled tokens of several texts. Each array's shape begins with (rows, steps)."""

    ids: Ints
    landings: Floats  # where the random number fell within the token's probability, from 0 to 1
    logits: Floats
    probs: Floats


class _CParams(ctypes.Structure):
    _fields_ = (("temperature", c_double), ("top_k", c_int64), *fields(c_double, "top_p min_p"))


class _CDraws(ctypes.Structure):
    _fields_ = fields(c_void_p, "uniforms ids landings probabilities")


class CPenalties(ctypes.Structure):
    """The struct `Penalties` of c/sampling.h. decoding/rules/penalties.py defines the penalties."""

    _fields_ = (
        *fields(c_double, "repetition presence frequency"),
        ("dry", c_void_p),
        *fields(c_int, "longest_match look_back"),
        ("room", c_int64),
        *fields(c_void_p, "ids lengths written"),
    )

    def set_dry(self, by_length: Floats) -> None:
        """Sets the penalties of DRY ("don't repeat yourself") sampling.

        `by_length[n]` is the penalty for a token that would extend a repeat of n tokens.
        """
        self.dry_array = by_length  # keeps the array alive
        self.dry = address(by_length, np.float64, (len(by_length),))
        self.longest_match = len(by_length) - 1

    def set_texts(self, recent: Sequence[Ints], written: Sequence[int], steps: int) -> None:
        """Stores each text's recent token ids, which the kernel needs for repetition penalties.

        Room is left for `steps` more ids. `written` holds the number of tokens that each text has
        generated after its prompt.
        """
        self.counts = np.array([list(map(len, recent)), written], np.int64)
        self.room = max(map(len, recent)) + steps
        self.history = np.empty((len(recent), self.room), np.int64)
        for row, ids in zip(self.history, recent, strict=True):
            row[: len(ids)] = ids
        self.ids = self.history.ctypes.data
        self.lengths = self.counts[0].ctypes.data
        self.written = self.counts[1].ctypes.data


def describe_params(params: SamplingParams) -> _CParams:
    temperature, top_k, top_p, min_p = params
    if not (temperature > 0 and 0 <= top_p <= 1 and 0 <= min_p <= 1):
        raise ValueError(f"The kernels cannot apply {params}.")
    return _CParams(temperature, min(top_k, LARGEST_TOP_K), top_p, min_p)


def blank_draws(logits: Floats, uniforms: Floats) -> tuple[Draws, _CDraws]:
    """Allocates the arrays that the sampling kernel fills, and a C struct that points to them.

    `logits` has the shape (rows, steps, vocabulary).
    """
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
        """Samples one token from each row of logits.

        `uniforms` holds two random numbers from 0 to 1 for each row, and has the shape (rows, 1,
        2).
        """
        rows, pieces = logits.shape
        if not pieces:
            raise ValueError("Cannot sample from an empty vocabulary.")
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
