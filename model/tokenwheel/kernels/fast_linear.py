"""For a pretrained model that the kernels do not run whole: sends its linear layers through one.

For a few tokens the time goes in fetching the weights, and torch's products fetch them at a
fraction of the memory's speed.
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

MAX_TOKENS = 32  # with more, arithmetic is the limit, and torch does that well


class _Switch(threading.local):
    on = False


class FastLinear:
    def __init__(self, library: Library, network: nn.Module) -> None:
        self._workspace = Workspace(library)
        self._switch = _Switch()
        self._layers = [layer for layer in network.modules() if _suits(layer)]

    @contextmanager
    def __call__(self, tokens: int) -> Iterator[None]:
        """Goes around one call of the network, in one thread. It leaves the layers as they were."""
        if tokens > MAX_TOKENS:
            yield
            return
        for layer in self._layers:
            vars(layer)["forward"] = partial(self._forward, layer)
        self._switch.on = True
        try:
            with threads.single_threaded_torch():
                yield
        finally:
            self._switch.on = False
            for layer in self._layers:
                vars(layer).pop("forward", None)

    def _forward(self, layer: Any, x: Tensor) -> Tensor:
        weight = layer.weight
        if not (self._switch.on and _is_plain(weight) and x.dtype == torch.float32):
            result: Tensor = type(layer).forward(layer, x)
            return result
        rows = x.reshape(-1, x.shape[-1]).numpy()
        y = linear.product(self._workspace, rows, weight.detach().numpy())
        if layer.bias is not None:
            y += layer.bias.detach().numpy()
        return torch.from_numpy(y.reshape(*x.shape[:-1], y.shape[-1]))


def _suits(layer: Any) -> bool:
    plain = type(layer) is nn.Linear and "forward" not in vars(layer)
    return plain and layer.in_features % PADDING == 0


def _is_plain(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and weight.is_contiguous()
