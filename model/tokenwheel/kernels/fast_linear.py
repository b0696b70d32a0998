"""Runs the linear layers of a transformers model in C, for models that inference.c cannot run.

With few tokens, the time goes into reading the weights from memory, and torch's matrix products
reach only a fraction of the memory bandwidth.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tokenwheel.kernels import linear, threads
from tokenwheel.kernels.boundary import PADDING, Workspace
from tokenwheel.kernels.library import Library

MAX_TOKENS = 32  # with more tokens the product is compute-bound, and torch does that well


class _ThreadFlag(threading.local):
    on = False


class FastLinear:
    def __init__(self, library: Library, network: nn.Module) -> None:
        self._workspace = Workspace(library)
        self._enabled = _ThreadFlag()
        self._layers = [layer for layer in network.modules() if _is_supported_layer(layer)]

    @contextmanager
    def __call__(self, tokens: int) -> Iterator[None]:
        """Context manager that runs the linear layers in C, if `tokens` is at most MAX_TOKENS.

        Only the calling thread is affected.
        """
        if tokens > MAX_TOKENS:
            yield
            return
        for layer in self._layers:
            vars(layer)["forward"] = partial(self._forward, layer)
        self._enabled.on = True
        try:
            with threads.single_threaded_torch():
                yield
        finally:
            self._enabled.on = False
            for layer in self._layers:
                vars(layer).pop("forward", None)

    def _forward(self, layer: Any, x: Tensor) -> Tensor:
        weight = layer.weight
        if not (self._enabled.on and _is_supported_weight(weight) and x.dtype == torch.float32):
            result: Tensor = type(layer).forward(layer, x)
            return result
        rows = x.reshape(-1, x.shape[-1]).numpy()
        y = linear.product(self._workspace, rows, weight.detach().numpy())
        if layer.bias is not None:
            y += layer.bias.detach().numpy()
        return torch.from_numpy(y.reshape(*x.shape[:-1], y.shape[-1]))


def _is_supported_layer(layer: Any) -> bool:
    plain = type(layer) is nn.Linear and "forward" not in vars(layer)
    return plain and layer.in_features % PADDING == 0


def _is_supported_weight(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and weight.is_contiguous()
