"""The GPT, top to bottom. It is the layout that transformers and llama.cpp call `qwen3`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

NORM_EPSILON = 1e-6  # keeps the norm of an all-zero vector finite
ROTARY_BASE = 10_000.0  # the slowest pair of a head turns once in about this many × 2π positions

# (layer, queries, keys, values) → the mixed values; all (batch, heads, time, head_size)
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Shape:
    pieces: int
    context: int
    layers: int
    width: int
    hidden: int
    head_size: int = 32

    @property
    def heads(self) -> int:
        return self.width // self.head_size

    @property
    def matrix_parameters(self) -> int:
        return self.width * (self.pieces + self.layers * (4 * self.width + 3 * self.hidden))

    def training_flops(self, length: int) -> float:
        """For one token, forward and back. Attention counts its causal half only."""
        return 6 * (self.matrix_parameters + self.layers * self.width * length)


def rotary_table(shape: Shape) -> Tensor:
    """The cosine and sine of each pair's angle at each position: (2, context, head_size / 2)."""
    speeds = 1 / ROTARY_BASE ** (torch.arange(0, shape.head_size, 2) / shape.head_size)
    angles = torch.outer(torch.arange(shape.context).float(), speeds)
    return torch.stack((angles.cos(), angles.sin()))


def rotate(x: Tensor, rotation: Tensor) -> Tensor:
    """Turn pairs of a head by their position, so that query · key depends on distance."""
    cos, sin = rotation
    first, second = x.chunk(2, dim=-1)
    return torch.cat((first * cos - second * sin, second * cos + first * sin), dim=-1)


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x.float(), gain.shape, gain, NORM_EPSILON)


def attend_causally(_layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """softmax(queries · keys ÷ √head_size) · values, each position seeing no later one."""
    return functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)


def dropout(x: Tensor, masks: Iterator[Tensor] | None) -> Tensor:
    return x if masks is None else x * next(masks)


class Block(nn.Module):
    """Attention moves information between positions; the MLP works on each alone."""

    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        self.layer, self.heads = layer, shape.heads
        self.attention_norm = nn.Parameter(torch.ones(shape.width))
        self.qkv = nn.Parameter(torch.zeros(3 * shape.width, shape.width))
        self.query_norm = nn.Parameter(torch.ones(shape.head_size))
        self.key_norm = nn.Parameter(torch.ones(shape.head_size))
        self.out = nn.Parameter(torch.zeros(shape.width, shape.width))
        self.mlp_norm = nn.Parameter(torch.ones(shape.width))
        self.gate_up = nn.Parameter(torch.zeros(2 * shape.hidden, shape.width))
        self.down = nn.Parameter(torch.zeros(shape.width, shape.hidden))

    def attention(self, x: Tensor, rotation: Tensor, attend: Attend) -> Tensor:
        batch, time, _ = x.shape
        qkv = functional.linear(rms_norm(x, self.attention_norm), self.qkv)
        # (batch, time, 3 × width) → 3 × (batch, heads, time, head_size)
        queries, keys, values = (
            qkv.view(batch, time, 3 * self.heads, -1).transpose(1, 2).chunk(3, 1)
        )
        queries = rotate(rms_norm(queries, self.query_norm), rotation)
        keys = rotate(rms_norm(keys, self.key_norm), rotation)
        mixed = attend(self.layer, queries, keys, values)
        return functional.linear(mixed.transpose(1, 2).flatten(2), self.out)

    def mlp(self, x: Tensor) -> Tensor:
        gate, up = functional.linear(rms_norm(x, self.mlp_norm), self.gate_up).chunk(2, dim=-1)
        return functional.linear(functional.silu(gate) * up, self.down)

    def forward(
        self, x: Tensor, rotation: Tensor, attend: Attend, masks: Iterator[Tensor] | None
    ) -> Tensor:
        x = x + dropout(self.attention(x, rotation, attend), masks)
        return x + dropout(self.mlp(x), masks)


class GPT(nn.Module):
    """Weights start blank: training draws them, or a model folder supplies them."""

    rotations: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Parameter(torch.zeros(shape.pieces, shape.width))
        self.blocks = nn.ModuleList(Block(shape, layer) for layer in range(shape.layers))
        self.last_norm = nn.Parameter(torch.ones(shape.width))
        self.register_buffer("rotations", rotary_table(shape), persistent=False)

    def forward(
        self,
        ids: Tensor,
        positions: Tensor | None = None,
        attend: Attend = attend_causally,
        masks: Iterator[Tensor] | None = None,
        only: Tensor | None = None,
    ) -> Tensor:
        """ids (batch, time) → scores (batch, time, pieces), or (batch, pieces) at times `only`."""
        if positions is None:
            positions = torch.arange(ids.shape[1], device=ids.device)[None]
        rotation = self.rotations[:, positions[:, None]]  # (2, batch, 1, time, head_size / 2)
        x = dropout(functional.embedding(ids, self.embedding), masks)  # (batch, time, width)
        for block in self.blocks:
            x = block(x, rotation, attend, masks)
        if only is not None:
            x = x[torch.arange(len(x)), only]
        # Tied embeddings: a piece's score is how well the state matches that piece's own vector.
        return functional.linear(rms_norm(x, self.last_norm), self.embedding)
