"""Calls c/muon.c, which takes one step of the Muon optimizer."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_void_p
from typing import NamedTuple

import numpy as np

from tokenwheel.kernels.boundary import PADDING, Float32s, Workspace, address, fields


class _CMatrix(ctypes.Structure):
    _fields_ = (
        *fields(c_void_p, "weight gradient momentum"),
        *fields(c_int, "rows columns width_is_rows"),
    )


class _CMuon(ctypes.Structure):
    _fields_ = (
        ("matrices", c_void_p),
        *fields(c_int, "count width longest"),
        *fields(c_float, "lr weight_decay momentum a b c"),
        ("iterations", c_int),
    )


class MuonMatrix(NamedTuple):
    weight: Float32s
    gradient: Float32s
    momentum: Float32s
    width_is_rows: bool  # else the network's width is its columns


class NativeMuon:
    def __init__(
        self,
        library: ctypes.CDLL,
        width: int,
        momentum: float,
        newton_schulz: tuple[float, float, float],
        iterations: int,
    ) -> None:
        self._settings = _CMuon(width=width, momentum=momentum, iterations=iterations)
        self._settings.a, self._settings.b, self._settings.c = newton_schulz
        self._workspace = Workspace(library)

    def step(self, matrices: Sequence[MuonMatrix], lr: float, weight_decay: float) -> None:
        """Changes each matrix's weight and momentum in place."""
        described = (_CMatrix * len(matrices))(*map(self._describe, matrices))
        settings = self._settings
        settings.matrices = ctypes.addressof(described)
        settings.count = len(matrices)
        settings.longest = max(max(matrix.weight.shape) for matrix in matrices)
        settings.lr = lr
        settings.weight_decay = weight_decay
        self._workspace.run("muon_step", len(matrices), byref(settings))

    def _describe(self, matrix: MuonMatrix) -> _CMatrix:
        size = rows, columns = matrix.weight.shape
        width = rows if matrix.width_is_rows else columns
        if width != self._settings.width or width % PADDING or columns % 16 or not rows * columns:
            raise TypeError(f"The kernels cannot update a matrix of {rows} × {columns}.")
        return _CMatrix(
            address(matrix.weight, np.float32, size),
            address(matrix.gradient, np.float32, size),
            address(matrix.momentum, np.float32, size),
            rows,
            columns,
            matrix.width_is_rows,
        )
