"""The whole GPT. It has the architecture that transformers and llama.cpp call `qwen3`."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from tokenwheel.network.shape import NORM_EPSILON, ROTARY_BASE, Shape

EMBEDDING_SPREAD = 0.06  # the standard deviation of the embedding at the start
HEAD_GAIN = 1.2  # the starting gain of queries and keys; at 1, attention is not sharp enough

# It takes a layer's number, queries, keys and values, and returns the mixed values.
# Each of those tensors is (batch, heads, time, head_size).
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


def rotary_table(shape: Shape) -> Tensor:
    """Returns the cosines and sines of the angles by which `rotate` turns a vector.

    There is one angle for each position and each pair of a head's dimensions, so the table has the
    shape (2, context, head_size / 2).
    """
    speeds = 1 / ROTARY_BASE ** (torch.arange(0, shape.head_size, 2) / shape.head_size)
    angles = torch.outer(torch.arange(shape.context).float(), speeds)
    return torch.stack((angles.cos(), angles.sin()))


def rotate(x: Tensor, rotation: Tensor) -> Tensor:
    """Turns each pair of a head's dimensions by an angle that grows with the position (RoPE).

    The product of a query and a key then depends on how far apart they are.
    """
    cos, sin = rotation
    first, second = x.chunk(2, dim=-1)
    return torch.cat((first * cos - second * sin, second * cos + first * sin), dim=-1)


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x.float(), gain.shape, gain, NORM_EPSILON)


def attend_causally(_layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Returns softmax(queries · keys ÷ √head_size) · values. No position sees a later one."""
    return functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)


def dropout(x: Tensor, masks: Iterator[Tensor] | None) -> Tensor:
    """Zeroes some numbers in x by multiplying by the next mask. Outside training, masks is None."""
    return x if masks is None else x * next(masks)


def starting_embedding(rows: int, width: int, rng: torch.Generator) -> Tensor:
    return EMBEDDING_SPREAD * torch.randn(rows, width, generator=rng)


class Block(nn.Module):
    """One transformer block. Attention mixes positions, and the MLP treats each one separately."""

    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        self.layer = layer
        self.heads = shape.heads
        self.attention_norm = nn.Parameter(torch.ones(shape.width))
        self.qkv = nn.Parameter(torch.zeros(3 * shape.width, shape.width))
        self.query_norm = nn.Parameter(torch.ones(shape.head_size))
        self.key_norm = nn.Parameter(torch.ones(shape.head_size))
        self.out = nn.Parameter(torch.zeros(shape.width, shape.width))
        self.mlp_norm = nn.Parameter(torch.ones(shape.width))
        self.gate_up = nn.Parameter(torch.zeros(2 * shape.hidden, shape.width))
        self.down = nn.Parameter(torch.zeros(shape.width, shape.hidden))

    @torch.no_grad()
    def initialise(self, rng: torch.Generator) -> None:
        """Draws the starting weights. `out` and `down` stay zero, so at first the block adds 0."""
        for weight in (self.qkv, self.gate_up):
            inputs = weight.shape[1]
            weight.copy_(torch.randn(weight.shape, generator=rng) * inputs**-0.5)
        self.query_norm.fill_(HEAD_GAIN)
        self.key_norm.fill_(HEAD_GAIN)

    def attention(self, x: Tensor, rotation: Tensor, attend: Attend) -> Tensor:
        batch, time, _ = x.shape
        qkv = functional.linear(rms_norm(x, self.attention_norm), self.qkv)
        # Split (batch, time, 3 × width) into three tensors of (batch, heads, time, head_size).
        heads = qkv.view(batch, time, 3 * self.heads, -1).transpose(1, 2)
        queries, keys, values = heads.chunk(3, dim=1)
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
    """A decoder-only transformer. Its matrices are zero until they are initialised or loaded."""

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
        attend: Attend | None = None,
        masks: Iterator[Tensor] | None = None,
        only: Tensor | None = None,
    ) -> Tensor:
        """Returns the score of every possible next piece, at each position of `ids`.

        `ids` is (batch, time), and the result is (batch, time, pieces). `only` can pick one
        position in each row. The result then has the scores at those positions only, and is (batch,
        pieces).
        """
        if positions is None:
            positions = torch.arange(ids.shape[1], device=ids.device)[None]
        rotation = self.rotations[:, positions[:, None]]  # (2, batch, 1, time, head_size / 2)
        x = dropout(functional.embedding(ids, self.embedding), masks)  # (batch, time, width)
        for block in self.blocks:
            x = block(x, rotation, attend or attend_causally, masks)
        if only is not None:
            x = x[torch.arange(len(x)), only]
        # Tied embeddings: a piece's score is how well the state matches that piece's own vector.
        return functional.linear(rms_norm(x, self.last_norm), self.embedding)
