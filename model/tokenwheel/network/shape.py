"""The sizes and constants of a GPT, in a module that does not import torch."""

from dataclasses import dataclass

NORM_EPSILON = 1e-6  # keeps the norm of an all-zero vector finite
ROTARY_BASE = 10_000.0  # the slowest pair of a head turns once in about this many × 2π positions


@dataclass(frozen=True)
class Shape:
    """The sizes of our GPT. `pieces` is the vocabulary size, and `hidden` is the MLP's width."""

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
    def kv_heads(self) -> int:
        return self.heads

    @property
    def norm_epsilon(self) -> float:
        return NORM_EPSILON

    @property
    def matrix_parameters(self) -> int:
        return self.width * (self.pieces + self.layers * (4 * self.width + 3 * self.hidden))

    def training_flops(self, length: int) -> float:
        """Returns the FLOPs per token of a forward and backward pass, in windows of `length`."""
        # This counts only the half of attention that the causal mask leaves.
        return 6 * (self.matrix_parameters + self.layers * self.width * length)


@dataclass(frozen=True)
class PretrainedShape:
    """The sizes of a pretrained network, in which several heads may share their keys and values."""

    pieces: int
    context: int
    layers: int
    width: int
    hidden: int
    head_size: int
    heads: int
    kv_heads: int
    norm_epsilon: float
