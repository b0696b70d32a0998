"""The GPT's weights and rotary table as NumPy arrays, for code that avoids importing torch."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tokenwheel.network.shape import ROTARY_BASE, Shape

if TYPE_CHECKING:
    from tokenwheel.network.gpt import GPT

Weights = dict[str, NDArray[np.float32]]  # by the names of GPT.named_parameters()


def weight_shapes(shape: Shape) -> dict[str, tuple[int, ...]]:
    """Returns each weight's name and shape, in the order in which the C kernels take them."""
    block = {
        "attention_norm": (shape.width,),
        "qkv": (3 * shape.width, shape.width),
        "query_norm": (shape.head_size,),
        "key_norm": (shape.head_size,),
        "out": (shape.width, shape.width),
        "mlp_norm": (shape.width,),
        "gate_up": (2 * shape.hidden, shape.width),
        "down": (shape.width, shape.hidden),
    }
    shapes: dict[str, tuple[int, ...]] = {"embedding": (shape.pieces, shape.width)}
    for layer in range(shape.layers):
        shapes |= {f"blocks.{layer}.{name}": size for name, size in block.items()}
    shapes["last_norm"] = (shape.width,)
    return shapes


def weights_of(network: "GPT") -> Weights:
    """Returns NumPy views of a CPU network's weights. Writing into them changes the network."""
    return {name: weight.detach().numpy() for name, weight in network.named_parameters()}


def cache_bytes_per_token(shape: Shape) -> int:
    return 2 * shape.layers * shape.width * np.float32().itemsize


def rotary_table(shape: Shape) -> NDArray[np.float32]:
    """Computes `gpt.rotary_table` in NumPy, rounding to float32 at the same steps."""
    exponents = np.arange(0, shape.head_size, 2) / shape.head_size
    speeds = 1 / (ROTARY_BASE**exponents).astype(np.float32)
    angles = np.outer(np.arange(shape.context, dtype=np.float32), speeds)
    return np.stack((np.cos(angles), np.sin(angles)))
