"""The training loss of our GPT, computed by the C kernel if possible and otherwise by torch."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tokenwheel.backend import kernels_for
from tokenwheel.kernels.training import Masks, NativeLoss
from tokenwheel.network.devices import multiplies_bfloat16
from tokenwheel.network.gpt import GPT
from tokenwheel.training import step
from tokenwheel.training.learner import Batch

MASK_STARTS = 1 << 18  # the number of different masks, which is enough that few repeat
BLOCK_DROPOUT = 0.4  # times the embedding's rate, because noise helps most at the input
LOGITS_AT_ONCE = 1 << 24


class _KernelLoss(torch.autograd.Function):
    """Wraps the C kernel for autograd, so that DistributedDataParallel sees its gradients."""

    @staticmethod
    def forward(ctx: Any, kernel: Callable[..., Any], *weights: Tensor) -> Tensor:
        ctx.gradients = [torch.empty_like(weight) for weight in weights]
        losses = kernel(_arrays(weights), gradients=_arrays(ctx.gradients))
        return torch.from_numpy(losses).mean()

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.gradients
        ctx.gradients = None  # with no other reference to them, autograd need not copy them
        if outer[0] != 1:
            gradients = [gradient * outer[0] for gradient in gradients]
        return None, *gradients


def _array(tensor: Tensor) -> Any:
    return tensor.detach().contiguous().numpy()


def _arrays(tensors: Iterable[Tensor]) -> list[Any]:
    return [_array(tensor) for tensor in tensors]


class Objective(nn.Module):
    """Computes a GPT's next-token loss, with dropout.

    The dropout masks are slices of one random array that is drawn at the start, because drawing new
    masks would take a fifth of each step's time. Dropout never zeroes the first `never_dropped`
    dimensions of the residual stream.
    """

    def __init__(
        self, network: GPT, dropout: float = 0.0, seed: int = 0, never_dropped: int = 0
    ) -> None:
        super().__init__()
        self.network = network
        self.device = network.embedding.device
        self.kernel: NativeLoss | None = None
        self.kernel_weights: list[Tensor] = []  # in the order in which the kernel takes them
        if library := kernels_for(network):
            self.kernel = NativeLoss(library, network.shape, network.rotations.numpy())
            self.kernel_weights = [network.get_parameter(name) for name in self.kernel.sizes]
        self.pool: Tensor | None = None
        # To keep the same dimensions in every mask, masks must start at multiples of the width.
        self.mask_stride = network.shape.width if never_dropped else 1
        if dropout:
            size = MASK_STARTS + network.shape.context * network.shape.width
            size -= size % self.mask_stride
            rng = torch.Generator().manual_seed(seed)
            draws = torch.rand(size, generator=rng, dtype=torch.float32)
            rates = dropout, dropout * BLOCK_DROPOUT
            masks = [(draws >= rate).float() / (1 - rate) for rate in rates]
            self.pool = torch.cat(masks).to(self.device)
            self.pool.view(-1, self.mask_stride)[:, :never_dropped] = 1

    def draw_masks(self, windows: int, rng: np.random.Generator) -> Tensor:
        """Picks a random dropout mask for each window and each place where dropout is applied.

        The result has the shape (windows, places), and holds each mask's offset in `self.pool`.
        """
        sites = 1 + 2 * self.network.shape.layers  # the embedding, and two in each block
        starts = rng.integers(MASK_STARTS, size=(windows, sites))
        starts -= starts % self.mask_stride
        starts[:, 1:] += 0 if self.pool is None else len(self.pool) // 2
        return torch.from_numpy(starts)

    def forward(self, batch: Batch, look_ahead: float = 0.0) -> Tensor:
        """Returns the mean of `step.next_token_losses` over the batch, with dropout."""
        if self.kernel:
            return self._loss_in_c(self.kernel, batch, look_ahead)

        def with_dropout(inputs: Tensor) -> Tensor:
            logits: Tensor = self.network(inputs, masks=self._masks(batch.noise, inputs.shape[1]))
            return logits

        windows = batch.windows.to(self.device)
        half = self.device.type == "cuda" and multiplies_bfloat16(self.device)
        with torch.autocast("cuda" if half else "cpu", torch.bfloat16, enabled=half):
            return step.next_token_losses(with_dropout, windows, look_ahead).mean()

    def _loss_in_c(self, kernel: NativeLoss, batch: Batch, look_ahead: float) -> Tensor:
        masks = None if self.pool is None else Masks(_array(self.pool), _array(batch.noise))
        call = partial(kernel, windows=_array(batch.windows), masks=masks, look_ahead=look_ahead)
        loss: Tensor = _KernelLoss.apply(call, *self.kernel_weights)  # type: ignore[no-untyped-call]
        return loss

    @torch.no_grad()
    def losses(self, windows: Tensor) -> Tensor:
        """Returns each token's loss in float32 and without dropout, shaped (windows, length)."""
        if self.kernel:
            return torch.from_numpy(self.kernel(_arrays(self.kernel_weights), _array(windows)))
        rows = max(1, LOGITS_AT_ONCE // (windows.shape[1] * self.network.shape.pieces))
        parts = windows.to(self.device).split(rows)
        return torch.cat([step.next_token_losses(self.network, part).cpu() for part in parts])

    def _masks(self, starts: Tensor, length: int) -> Iterator[Tensor] | None:
        """Returns the dropout masks for one forward pass, each shaped (windows, length, width)."""
        if (pool := self.pool) is None:
            return None
        size = length * self.network.shape.width
        # Plain slices: to index an overlapping view, MPS would copy all its gigabytes.
        return (
            torch.stack([pool[start : start + size] for start in site]).view(len(site), length, -1)
            for site in starts.T.tolist()
        )
