"""The next-token loss and its gradients, through c/training.c."""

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

BFLOAT16_WIDTH = 64  # in a narrower network, converting costs what the faster products save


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
    """Dropout's masks, as slices of one pool."""

    pool: Float32s
    starts: Ints  # (windows, 1 + 2 × layers)


class NativeLoss:
    def __init__(self, library: Library, shape: Shape, rotations: Float32s) -> None:
        self.shape = shape
        self.sizes = weight_shapes(shape)
        # Only where gradients are taken: a loss that is reported is always float32's.
        self.bfloat16 = library.variant == BFLOAT16 and shape.width >= BFLOAT16_WIDTH
        self._rotations = rotations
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
        """windows (count, length + 1) → losses (count, length).

        Writes the gradients of their mean into `gradients`, which are in the order of `sizes`, as
        the weights are. The share `look_ahead` of them comes from the piece after next.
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
