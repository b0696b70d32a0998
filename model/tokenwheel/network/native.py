"""Calls the C kernels, which compute what gpt.py does. The tests hold the two equal."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_long, c_void_p

import numpy as np
import torch
from torch import Tensor

from tokenwheel.language_model import Batch, Floats
from tokenwheel.network.compiler import kernel
from tokenwheel.network.gpt import GPT
from tokenwheel.network.shape import NORM_EPSILON, Shape

PANEL = 16  # the kernels work on this many columns at once
# Past these sizes a window no longer stays in cache, and torch's blocked products are faster.
MAX_WIDTH, MAX_PIECES, MAX_CONTEXT, MAX_LAYERS = 512, 8192, 1024, 64


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class _Shape(ctypes.Structure):
    _fields_ = (
        *_fields(c_long, "pieces layers width heads head_size hidden"),
        ("norm_epsilon", c_float),
        *_fields(c_void_p, "cos sin"),
    )


class _Batch(ctypes.Structure):
    _fields_ = (
        *_fields(c_long, "windows length"),
        *_fields(c_void_p, "ids targets losses mask_pool mask_starts"),
    )


class _Reading(ctypes.Structure):
    _fields_ = (
        *_fields(c_long, "rows length"),
        *_fields(c_void_p, "ids counts starts slots cache"),
        ("capacity", c_long),
        ("scores", c_void_p),
    )


class _Matrix(ctypes.Structure):
    _fields_ = (("at", c_void_p), *_fields(c_long, "down across"))


def library_for(name: str, shape: Shape, device: torch.device) -> ctypes.CDLL | None:
    suits = (
        device.type == "cpu"
        and shape.width <= MAX_WIDTH
        and shape.pieces <= MAX_PIECES
        and shape.context <= MAX_CONTEXT
        and shape.layers <= MAX_LAYERS
        and shape.head_size % PANEL == shape.hidden % PANEL == 0
    )
    return kernel(name) if suits else None


def in_kernel_order(network: GPT) -> list[Tensor]:
    return [network.embedding, *network.blocks.parameters(), network.last_norm]


def _describe(network: GPT) -> _Shape:
    shape, (cos, sin) = network.shape, network.rotations
    sizes = shape.pieces, shape.layers, shape.width, shape.heads, shape.head_size, shape.hidden
    return _Shape(*sizes, NORM_EPSILON, cos.data_ptr(), sin.data_ptr())


def _addresses(tensors: Sequence[Tensor]) -> ctypes.Array[c_void_p]:
    return (c_void_p * len(tensors))(*(tensor.data_ptr() for tensor in tensors))


def _whole_panels(count: int) -> int:
    return -(-count // PANEL) * PANEL


class NativeLoss:
    """The next-token loss and its gradients in one call."""

    def __init__(self, library: ctypes.CDLL, network: GPT) -> None:
        self.library, self.network, self.shape = library, network, _describe(network)
        self.library.training_floats.restype = c_long
        self.memory = torch.zeros(0)

    def __call__(
        self,
        weights: Sequence[Tensor],
        windows: Tensor,
        masks: tuple[Tensor, Tensor] | None = None,
        gradients: Sequence[Tensor] | None = None,
    ) -> Tensor:
        """windows (count, length + 1) → losses (count, length). Fills those of their mean's
        `gradients`. `masks` is dropout's pool and each window's starts in it."""
        ids, targets = windows[:, :-1].contiguous(), windows[:, 1:].contiguous()
        losses = torch.empty(ids.shape)
        threads = c_long(min(torch.get_num_threads(), len(ids)))
        needed = self.library.training_floats(byref(self.shape), c_long(ids.shape[1]), threads)
        if len(self.memory) < needed:
            self.memory = torch.zeros(needed)
        batch = _Batch(*ids.shape, *_addresses((ids, targets, losses, *(masks or ()))))
        self.library.train_step(
            byref(self.shape),
            byref(batch),
            _addresses(weights),
            _addresses(gradients) if gradients else None,
            c_void_p(self.memory.data_ptr()),
            threads,
        )
        return losses


class NativeReader:
    """Generation's forward pass, over a copy of the weights laid out for it."""

    def __init__(self, library: ctypes.CDLL, network: GPT) -> None:
        self.library, self.network, self.shape = library, network, _describe(network)
        self.copies = []
        for weight in in_kernel_order(network):
            transposed = weight.detach().T if weight.ndim == 2 else weight.detach()[None]
            rows, columns = transposed.shape
            padded = torch.zeros(rows, _whole_panels(columns) | PANEL)
            padded[:, :columns] = transposed
            self.copies.append(padded)
        matrices = [_Matrix(copy.data_ptr(), copy.shape[1], 1) for copy in self.copies]
        self.weights = (_Matrix * len(matrices))(*matrices)

    def new_cache(self, slots: int, capacity: int) -> Tensor:
        shape = self.network.shape
        size = slots, shape.layers, 2, _whole_panels(capacity), shape.width
        return torch.from_numpy(np.empty(size, np.float32))  # NumPy asks Linux for huge pages

    def next_scores(self, batch: Batch, cache: Tensor) -> Floats:
        scores = np.empty((len(batch.ids), self.shape.pieces), np.float32)
        inputs = [array.ctypes.data for array in batch]
        reading = _Reading(
            *batch.ids.shape, *inputs, cache.data_ptr(), cache.shape[3], scores.ctypes.data
        )
        threads = c_long(torch.get_num_threads())
        self.library.read_tokens(byref(self.shape), byref(reading), self.weights, threads)
        return scores
