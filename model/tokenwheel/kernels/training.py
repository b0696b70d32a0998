"""Calls c/training.c, which computes the next-token loss of our GPT and its gradients."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_int64, c_void_p
from typing import NamedTuple

import numpy as np

from tokenwheel.kernels.boundary import Float32s, Workspace, address, describe, fields
from tokenwheel.kernels.library import BFLOAT16, Library
from tokenwheel.network.shape import Shape
from tokenwheel.network.weights import weight_shapes
from tokenwheel.protocol import Ints

# From this width on, the avx512bf16 variant rounds the inputs of linear layers to bfloat16. On four
# corpora that changed the result by under 0.005 bits per byte. In a narrower network, converting
# costs as much time as the faster products save.
BFLOAT16_WIDTH = 64


class _CBatch(ctypes.Structure):
    _fields_ = (
        *fields(c_int, "windows length"),
        *fields(c_void_p, "ids losses mask_pool"),
        ("mask_pool_size", c_int64),
        ("mask_starts", c_void_p),
        ("bfloat16", c_int),
        ("look_ahead", c_float),
    )


class Masks(NamedTuple):
    """The dropout masks of a batch, given as offsets into one pool of random values."""

    pool: Float32s
    starts: Ints  # (windows, 1 + 2 × layers)


class NativeLoss:
    def __init__(self, library: Library, shape: Shape, rotations: Float32s) -> None:
        self.shape = shape
        self.sizes = weight_shapes(shape)
        # bfloat16 is used only for training steps. Evaluation is always in float32.
        self.bfloat16 = library.variant == BFLOAT16 and shape.width >= BFLOAT16_WIDTH
        self._rotations = rotations  # keeps the array alive
        self._described = describe(shape, rotations)
        self._workspace = Workspace(library)

    def __call__(
        self,
        weights: Sequence[Float32s],
        windows: Ints,
        masks: Masks | None = None,
        gradients: Sequence[Float32s] | None = None,
        look_ahead: float = 0.0,
    ) -> Float32s:
        """Returns each token's loss as (count, length), for `windows` of (count, length + 1) ids.

        If `gradients` is given, the gradients of the mean loss are written into it. Both it and
        `weights` are in the order of `self.sizes`. A fraction `look_ahead` of the gradient comes
        from predicting the token after next.
        """
        count, ids_each = windows.shape
        losses = np.empty((count, ids_each - 1), np.float32)
        batch = _CBatch(
            *losses.shape, address(windows, np.int64, windows.shape), losses.ctypes.data
        )
        batch.bfloat16 = self.bfloat16 and gradients is not None
        batch.look_ahead = look_ahead
        if masks:
            batch.mask_pool = address(masks.pool, np.float32, (masks.pool.size,))
            batch.mask_pool_size = masks.pool.size
            batch.mask_starts = address(masks.starts, np.int64, (count, 1 + 2 * self.shape.layers))
        self._workspace.run(
            "forward_backward",
            count,
            byref(self._described),
            byref(batch),
            self._addresses(weights),
            None if gradients is None else self._addresses(gradients),
        )
        return losses

    def _addresses(self, arrays: Sequence[Float32s]) -> ctypes.Array[c_void_p]:
        pairs = zip(arrays, self.sizes.values(), strict=True)
        return (c_void_p * len(arrays))(*(address(x, np.float32, size) for x, size in pairs))
