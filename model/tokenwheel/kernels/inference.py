"""Our GPT behind the LanguageModel protocol, through c/inference.c."""

import ctypes
from collections.abc import Collection, Sequence
from ctypes import byref, c_int, c_void_p

import numpy as np

from tokenwheel.kernels.boundary import (
    PADDING,
    CMatrix,
    CShape,
    Float32s,
    Workspace,
    address,
    aligned_zeros,
    describe,
    fields,
    round_up,
)
from tokenwheel.kernels.sampling import Draws, SamplingParams, blank_draws, describe_params
from tokenwheel.network.shape import Shape
from tokenwheel.network.weights import Weights, rotary_table, weight_shapes
from tokenwheel.protocol import Floats, InferenceBatch, Ints


class _CNetwork(ctypes.Structure):
    _fields_ = (("shape", CShape), *fields(c_void_p, "embedding weights"))


class _CCache(ctypes.Structure):
    _fields_ = (("data", c_void_p), *fields(c_int, "slots capacity"))


class _CBatch(ctypes.Structure):
    _fields_ = (
        *fields(c_int, "rows length"),
        *fields(c_void_p, "ids counts starts slots"),
        ("every_token", c_int),
        ("logits", c_void_p),
    )


class _CGeneration(ctypes.Structure):
    _fields_ = (("steps", c_int), *fields(c_void_p, "params draws endings"))


class KeyValueCache:
    def __init__(self, shape: Shape, slots: int, capacity: int) -> None:
        capacity = round_up(capacity, PADDING)
        self.shape = shape
        self.data = aligned_zeros(slots, shape.layers, 2, capacity, shape.width)
        self.described = _CCache(self.data.ctypes.data, slots, capacity)


class NativeInference:
    """Runs the GPT in C, on a copy of the weights that is laid out for generation."""

    def __init__(self, library: ctypes.CDLL, shape: Shape, weights: Weights) -> None:
        self._workspace = Workspace(library)
        self.shape = shape
        self.context = shape.context
        self._rotations = rotary_table(shape)
        self._embedding = weights["embedding"].copy()
        sizes = weight_shapes(shape)
        self._copies = [_transposed(weights[name], size) for name, size in sizes.items()]
        matrices = [CMatrix(copy.ctypes.data, copy.shape[1], 1) for copy in self._copies]
        self._matrices = (CMatrix * len(matrices))(*matrices)
        self.described = _CNetwork(
            describe(shape, self._rotations),
            address(self._embedding, np.float32, sizes["embedding"]),
            ctypes.addressof(self._matrices),
        )

    def new_cache(self, slots: int, capacity: int) -> KeyValueCache:
        return KeyValueCache(self.shape, slots, capacity)

    def next_scores(self, batch: InferenceBatch, cache: KeyValueCache) -> Floats:
        logits = np.empty((len(batch.ids), self.shape.pieces), np.float32)
        self._run("infer", batch, cache, logits)
        return logits

    def copy_slots(
        self, cache: KeyValueCache, sources: Sequence[int], targets: Sequence[int]
    ) -> None:
        for source, target in zip(sources, targets, strict=True):
            cache.data[target] = cache.data[source]

    def all_scores(self, ids: Ints) -> Floats:
        rows, length = ids.shape
        logits = np.empty((rows, length, self.shape.pieces), np.float32)
        batch = InferenceBatch(
            np.ascontiguousarray(ids, np.int64),
            counts=np.full(rows, length),
            starts=np.zeros(rows, np.int64),
            slots=np.arange(rows),
        )
        self._run("infer", batch, self.new_cache(rows, length), logits, every_token=True)
        return logits

    def generate(
        self,
        batch: InferenceBatch,
        cache: KeyValueCache,
        params: SamplingParams,
        uniforms: Floats,
        endings: Collection[int],
    ) -> Draws:
        """Reads the batch, then draws and reads a token for each of `uniforms` (rows, steps, 2).

        The last token is left unread, and a row stops at any of `endings`.
        """
        steps = uniforms.shape[1]
        logits = np.empty((len(batch.ids), steps, self.shape.pieces), np.float32)
        draws, described_draws = blank_draws(logits, uniforms)
        described_params = describe_params(params)
        ends = np.zeros(self.shape.pieces, np.bool_)
        ends[[id_ for id_ in endings if id_ < len(ends)]] = True
        generation = _CGeneration(
            steps,
            ctypes.addressof(described_params),
            ctypes.addressof(described_draws),
            ends.ctypes.data,
        )
        self._run("generate", batch, cache, logits, byref(generation))
        return draws

    def _run(
        self,
        kernel: str,
        batch: InferenceBatch,
        cache: KeyValueCache,
        logits: Float32s,
        *more: object,
        every_token: bool = False,
    ) -> None:
        if cache.shape is not self.shape:
            raise TypeError("This cache was made by another model.")
        rows, length = batch.ids.shape
        described = _CBatch(
            rows,
            length,
            address(batch.ids, np.int64, (rows, length)),
            address(batch.counts, np.int64, (rows,)),
            address(batch.starts, np.int64, (rows,)),
            address(batch.slots, np.int64, (rows,)),
            every_token,
            logits.ctypes.data,
        )
        self._workspace.run(
            kernel, rows, byref(self.described), byref(cache.described), byref(described), *more
        )


def _transposed(weight: Float32s, size: tuple[int, ...]) -> Float32s:
    """(inputs, outputs), in rows that are padded as c/matrix.c pads them. A gain is one row."""
    address(weight, np.float32, size)
    turned = np.atleast_2d(weight.T)
    inputs, outputs = turned.shape
    stride = round_up(outputs, PADDING)
    padded = aligned_zeros(inputs, stride if stride % 128 else stride + 16)
    padded[:, :outputs] = turned
    return padded
