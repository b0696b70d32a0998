"""A large linear layer for a few tokens, through c/linear.c."""

import ctypes
from ctypes import byref, c_int, c_void_p

import numpy as np

from tokenwheel.kernels.boundary import PADDING, Float32s, Workspace, address, fields

PARTS = 16  # as in c/linear.c


class _CLinear(ctypes.Structure):
    _fields_ = (
        *fields(c_int, "tokens inputs outputs inputs_first"),
        *fields(c_void_p, "x weight bias y"),
    )


def suits(weight_shape: tuple[int, ...], inputs_first: bool) -> bool:
    """Whether the kernel takes a weight of this shape. It has no padding to run over into."""
    rows, columns = weight_shape
    return columns % PADDING == 0 and (rows % PADDING == 0 or not inputs_first)


class NativeLinear:
    def __init__(self, library: ctypes.CDLL) -> None:
        self._workspace = Workspace(library)

    def __call__(
        self, x: Float32s, weight: Float32s, bias: Float32s | None, inputs_first: bool
    ) -> Float32s:
        """x · weightᵀ + bias, or x · weight + bias where the weight has its inputs first."""
        if not suits(weight.shape, inputs_first):
            raise TypeError(f"The kernels cannot multiply by a matrix of {weight.shape}.")
        inputs, outputs = weight.shape if inputs_first else weight.shape[::-1]
        x = np.require(x, requirements=["C_CONTIGUOUS", "ALIGNED"])
        bias = None if bias is None else np.require(bias, requirements=["ALIGNED"])
        y = np.empty((len(x), outputs), np.float32)
        described = _CLinear(
            len(x),
            inputs,
            outputs,
            inputs_first,
            address(x, np.float32, (len(x), inputs)),
            address(weight, np.float32, weight.shape, aligned=False),
            None if bias is None else address(bias, np.float32, (outputs,)),
            y.ctypes.data,
        )
        self._workspace.run("linear", PARTS, byref(described))
        return y
