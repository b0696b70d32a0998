"""Python's side of c/linear.c, which multiplies inputs by the weights of linear layers."""

import ctypes
import math
from ctypes import byref, c_int, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tokenwheel.kernels.boundary import (
    PADDING,
    Float32s,
    Workspace,
    address,
    aligned_zeros,
    fields,
    round_up,
)

PANEL = 16  # as in c/layers.h
BLOCK = 64
PARTS = 16  # as in c/linear.c
POOL_FLOATS = 8 << 20
BFLOAT16 = np.int16  # NumPy has no such type, so this holds its bits


class Layer(NamedTuple):
    """A layer's weight and bias.

    The weight is an (outputs, inputs) matrix for a linear layer, or a vector of gains for a norm.
    """

    weight: NDArray[Any]
    bias: Float32s | None = None


class Pool:
    """Allocates arrays as slices of large blocks, so that a network's weights are adjacent.

    On Linux, NumPy puts a large array in huge pages, from which weights are read a tenth faster.
    """

    def __init__(self) -> None:
        self._free = aligned_zeros(0)

    def zeros(self, *shape: int) -> Float32s:
        size = math.prod(shape)
        if size > len(self._free):
            self._free = aligned_zeros(max(size, POOL_FLOATS))
        part, self._free = np.split(self._free, [size])
        return part.reshape(shape)


class CLayer(ctypes.Structure):
    """The C struct `Layer`, which owns a copy of the weights in the layout given in c/layers.h."""

    _fields_ = (*fields(c_void_p, "weight bias"), *fields(c_int, "inputs outputs bfloat16"))

    @classmethod
    def of(cls, layer: Layer, pool: Pool) -> "CLayer":
        weight, bias = layer
        if weight.dtype not in (np.float32, BFLOAT16):
            raise TypeError(f"The kernels cannot read weights of {weight.dtype}.")
        described = cls(
            inputs=weight.shape[-1], outputs=len(weight), bfloat16=weight.dtype == BFLOAT16
        )
        described.packed = _packed(weight, pool)
        described.weight = described.packed.ctypes.data
        if bias is not None:
            described.packed_bias = _packed(bias, pool)
            described.bias = described.packed_bias.ctypes.data
        return described

    def without_inputs(self, part: int, parts: int) -> "CLayer":
        """Returns a copy of the layer that ignores some inputs, such as those from one head.

        The inputs are divided into `parts` equal slices, and the weights for slice `part` are
        zeroed.
        """
        result = CLayer.from_buffer_copy(self)
        vars(result).update(vars(self))  # this keeps the bias alive
        result.packed = aligned_zeros(*self.packed.shape)
        result.packed[:] = self.packed
        np.split(result.packed, parts, axis=1)[part][:] = 0
        result.weight = result.packed.ctypes.data
        return result


def _packed(weight: NDArray[Any], pool: Pool) -> Float32s:
    cells = np.ascontiguousarray(weight).view(np.float32).reshape(len(weight), -1)
    panels = pool.zeros(round_up(len(cells), BLOCK) // PANEL, cells.shape[1], PANEL)
    whole, left_over = divmod(len(cells), PANEL)
    panels[:whole] = cells[: whole * PANEL].reshape(whole, PANEL, cells.shape[1]).swapaxes(1, 2)
    panels[whole : whole + 1, :, :left_over] = cells[whole * PANEL :].T
    return panels


class _CLinear(ctypes.Structure):
    _fields_ = (*fields(c_int, "tokens inputs outputs"), *fields(c_void_p, "x weight y"))


def product(workspace: Workspace, x: Float32s, weight: Float32s) -> Float32s:
    """Returns x · weightᵀ without copying the weight.

    The number of columns in the weight must be a multiple of PADDING.
    """
    outputs, inputs = weight.shape
    x = np.require(x, requirements=["C_CONTIGUOUS", "ALIGNED"])
    y = np.empty((len(x), outputs), np.float32)
    described = _CLinear(
        len(x),
        inputs,
        outputs,
        address(x, np.float32, (len(x), round_up(inputs, PADDING))),
        address(weight, np.float32, weight.shape, aligned=False),
        y.ctypes.data,
    )
    workspace.run("linear", PARTS, byref(described))
    return y
