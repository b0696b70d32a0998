"""Implements the LanguageModel protocol with the forward pass in c/inference.c."""

import copy
import ctypes
from collections.abc import Collection, Iterable, Sequence
from ctypes import addressof, byref, c_int, c_void_p

import numpy as np

from tokenwheel.kernels.boundary import (
    PADDING,
    CShape,
    Float32s,
    Workspace,
    address,
    aligned_zeros,
    describe,
    fields,
    round_up,
)
from tokenwheel.kernels.linear import CLayer, Layer, Pool
from tokenwheel.kernels.prefix import Prefix
from tokenwheel.kernels.sampling import (
    CPenalties,
    Draws,
    SamplingParams,
    blank_draws,
    describe_params,
)
from tokenwheel.network.shape import PretrainedShape, Shape
from tokenwheel.network.weights import Weights, rotary_table, weight_shapes
from tokenwheel.protocol import Floats, HeadPlace, InferenceBatch, Ints

BYTES_A_THREAD = 1 << 19  # a thread with fewer bytes of weights would mostly wait for the others
LARGE_BYTES = 32 << 20  # more bytes of weights than this do not fit in the processor's cache
FIRST_OUT = 5  # the index of the first block's `out` among the layers, as in c/layers.h
PER_BLOCK = 8  # layers


class _CNetwork(ctypes.Structure):
    _fields_ = (("shape", CShape), *fields(c_void_p, "layers positions"), ("large", c_int))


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
    _fields_ = (("steps", c_int), *fields(c_void_p, "params draws endings penalties"))


class KeyValueCache:
    def __init__(self, shape: Shape | PretrainedShape, slots: int, capacity: int) -> None:
        capacity = round_up(capacity, PADDING)
        self.shape = shape
        self.data = aligned_zeros(slots, shape.layers, shape.kv_heads, 2, capacity, shape.head_size)
        self.described = _CCache(self.data.ctypes.data, slots, capacity)
        self.used = 0  # the number of positions in the fullest slot


class NativeInference:
    """Runs a network in C, on a copy of its weights that is laid out for generation."""

    def __init__(
        self,
        library: ctypes.CDLL,
        shape: Shape | PretrainedShape,
        layers: Iterable[Layer | None],
        rotations: Float32s | None = None,
        positions: Float32s | None = None,
    ) -> None:
        """Copies the layers' weights into the layout that the kernels read.

        `layers` is in the order of `weight_shapes`, with None for each layer that the network
        lacks. An output layer that is not tied to the embedding comes last. Pass either a rotary
        table as `rotations` or, for a model like GPT-2, a table of position embeddings as
        `positions`.
        """
        self._workspace = Workspace(library)
        self.shape = shape
        self.context = shape.context
        self._tables = rotations, positions
        pool = Pool()
        self._describe([CLayer.of(layer, pool) if layer else CLayer() for layer in layers])

    def _describe(self, layers: list[CLayer]) -> None:
        """Builds the C struct for a network with these layers, and clears the prefix cache."""
        shape = self.shape
        rotations, positions = self._tables
        self._layers = layers
        self._listed = (CLayer * (len(self._layers) + 1))(*self._layers, self._layers[0])
        self.weight_bytes = sum(layer.packed.nbytes for layer in self._layers if layer.weight)
        self.described = _CNetwork(
            describe(shape, rotations),
            addressof(self._listed),
            large=self.weight_bytes > LARGE_BYTES,
        )
        self._last_prompt = Prefix()
        if positions is not None:
            self.described.positions = address(positions, np.float32, (shape.context, shape.width))

    @classmethod
    def of_gpt(cls, library: ctypes.CDLL, shape: Shape, weights: Weights) -> "NativeInference":
        layers = [Layer(weights[name].reshape(size)) for name, size in weight_shapes(shape).items()]
        return cls(library, shape, layers, rotary_table(shape))

    def all_heads(self) -> list[HeadPlace]:
        return list(np.ndindex(self.shape.layers, self.shape.heads))

    def without_heads(self, heads: Sequence[HeadPlace]) -> "NativeInference":
        layers = list(self._layers)
        for layer, head in heads:
            out = FIRST_OUT + layer * PER_BLOCK
            layers[out] = layers[out].without_inputs(head, self.shape.heads)
        result = copy.copy(self)
        result._describe(layers)
        return result

    def new_cache(self, slots: int, capacity: int) -> KeyValueCache:
        return KeyValueCache(self.shape, slots, capacity)

    def next_scores(self, batch: InferenceBatch, cache: KeyValueCache) -> Floats:
        logits = np.empty((len(batch.ids), self.shape.pieces), np.float32)
        if self.described.large and not batch.starts.any():
            self._read_prompts(batch, cache, logits)
        else:
            self._run(batch, cache, logits)
        return logits

    def _read_prompts(self, batch: InferenceBatch, cache: KeyValueCache, logits: Float32s) -> None:
        """Runs the network on a batch of prompts, reusing the keys and values of shared prefixes.

        The first prompt is compared with the first prompt of the previous call. The other prompts
        are compared with the first prompt of this batch.
        """
        first = InferenceBatch(*(part[:1] for part in batch))
        others = InferenceBatch(*(part[1:] for part in batch))
        self._run(self._last_prompt.skip_in(first, cache.data), cache, logits[:1])
        self._last_prompt = prefix = Prefix.of_first_row(batch, cache.data)
        if len(others.ids):
            self._run(prefix.skip_in(others, cache.data), cache, logits[1:])

    def scores_after_each(self, batch: InferenceBatch, cache: KeyValueCache) -> Floats:
        """Returns the logits after every token of the batch, as (rows, time, vocabulary)."""
        logits = np.empty((*batch.ids.shape, self.shape.pieces), np.float32)
        self._run(batch, cache, logits, every_token=True)
        return logits

    def copy_slots(
        self, cache: KeyValueCache, sources: Sequence[int], targets: Sequence[int]
    ) -> None:
        used = cache.data[..., : round_up(cache.used, PADDING), :]  # keys are stored in panels
        for source, target in zip(sources, targets, strict=True):
            used[target] = used[source]

    def all_scores(self, ids: Ints) -> Floats:
        rows, length = ids.shape
        batch = InferenceBatch(
            np.ascontiguousarray(ids, np.int64),
            counts=np.full(rows, length),
            starts=np.zeros(rows, np.int64),
            slots=np.arange(rows),
        )
        return self.scores_after_each(batch, self.new_cache(rows, length))

    def generate(
        self,
        batch: InferenceBatch,
        cache: KeyValueCache,
        params: SamplingParams,
        uniforms: Floats,
        endings: Collection[int],
        penalties: CPenalties | None = None,
    ) -> Draws:
        """Runs the network on the batch, and then samples several tokens for each row, all in C.

        `uniforms` holds the random numbers, and its shape (rows, steps, 2) sets the number of
        steps. A row stops early at any id in `endings`. The last token sampled is not added to the
        cache.
        """
        steps = uniforms.shape[1]
        logits = np.empty((len(batch.ids), steps, self.shape.pieces), np.float32)
        draws, described_draws = blank_draws(logits, uniforms)
        described_params = describe_params(params)
        ends = np.zeros(self.shape.pieces, np.bool_)
        ends[[id_ for id_ in endings if id_ < len(ends)]] = True
        generation = _CGeneration(
            steps,
            addressof(described_params),
            addressof(described_draws),
            ends.ctypes.data,
            addressof(penalties) if penalties else None,
        )
        self._run(batch, cache, logits, generation)
        return draws

    def _run(
        self,
        batch: InferenceBatch,
        cache: KeyValueCache,
        logits: Float32s,
        generation: _CGeneration | None = None,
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
            "infer",
            max(rows, self.weight_bytes // BYTES_A_THREAD),
            byref(self.described),
            byref(cache.described),
            byref(described),
            byref(generation) if generation else None,
        )
        drawn = generation.steps if generation else 0
        cache.used = max(cache.used, max(batch.starts.tolist()) + length + drawn)
