"""The loss that training lowers, through the C kernel where there is one, else through torch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tokenwheel.network.gpt import GPT
from tokenwheel.network.native import NativeLoss, in_kernel_order, library_for

MASK_STARTS = 1 << 18  # distinct masks: enough that none is met often
BLOCK_DROPOUT = 0.4  # of the embedding's: noise helps most at the input
SCORES_AT_ONCE = 1 << 24


class _KernelLoss(torch.autograd.Function):
    """Lets autograd, and so DistributedDataParallel, receive the kernel's gradients."""

    @staticmethod
    def forward(
        ctx: Any, kernel: NativeLoss, windows: Tensor, masks: Any, *weights: Tensor
    ) -> Tensor:
        ctx.gradients = [torch.empty_like(weight) for weight in weights]
        return kernel(weights, windows, masks, ctx.gradients).mean()

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        gradients, ctx.gradients = ctx.gradients, None  # let go, so autograd need not copy them
        return (
            None,
            None,
            None,
            *(gradients if outer[0] == 1 else (g * outer[0] for g in gradients)),
        )


class Objective(nn.Module):
    """Dropout's masks are slices of one pool drawn at the start: fresh random numbers for each
    would cost a fifth of a step."""

    def __init__(self, network: GPT, dropout: float = 0.0, seed: int = 0) -> None:
        super().__init__()
        self.network, self.device = network, network.embedding.device
        library = library_for("train", network.shape, self.device)
        self.kernel = NativeLoss(library, network) if library else None
        self.pool: Tensor | None = None
        if dropout:
            size = MASK_STARTS + network.shape.context * network.shape.width
            draws = torch.rand(size, generator=torch.Generator().manual_seed(seed))
            masks = [(draws >= rate) / (1 - rate) for rate in (dropout, dropout * BLOCK_DROPOUT)]
            self.pool = torch.cat(masks).to(self.device)

    def draw_masks(self, windows: int, luck: np.random.Generator) -> Tensor:
        """Where in the pool each window's masks start: one for the embedding, two a block."""
        sites = 1 + 2 * self.network.shape.layers
        starts = luck.integers(MASK_STARTS, size=(windows, sites))
        starts[:, 1:] += 0 if self.pool is None else len(self.pool) // 2
        return torch.from_numpy(starts)

    def forward(self, windows: Tensor, mask_starts: Tensor) -> Tensor:
        """The mean loss, in nats, of predicting each id of `windows` from those before it."""
        if self.kernel:
            masks = None if self.pool is None else (self.pool, mask_starts.contiguous())
            weights = in_kernel_order(self.network)
            loss: Tensor = _KernelLoss.apply(self.kernel, windows, masks, *weights)  # type: ignore[no-untyped-call]
            return loss
        half = self.device.type == "cuda" and torch.cuda.is_bf16_supported(
            including_emulation=False
        )
        with torch.autocast("cuda" if half else "cpu", torch.bfloat16, enabled=half):
            return self._losses(windows, self._masks(mask_starts, windows.shape[1] - 1)).mean()

    @torch.no_grad()
    def losses(self, windows: Tensor) -> Tensor:
        """Each token's loss, in float32 and without dropout: (windows, length)."""
        if self.kernel:
            return self.kernel(in_kernel_order(self.network), windows)
        rows = max(1, SCORES_AT_ONCE // (windows.shape[1] * self.network.shape.pieces))
        return torch.cat([self._losses(part, None).cpu() for part in windows.split(rows)])

    def _losses(self, windows: Tensor, masks: Iterator[Tensor] | None) -> Tensor:
        windows = windows.to(self.device)
        scores = self.network(windows[:, :-1], masks=masks).flatten(0, 1)
        losses = functional.cross_entropy(scores, windows[:, 1:].flatten(), reduction="none")
        return losses.view(len(windows), -1)

    def _masks(self, starts: Tensor, length: int) -> Iterator[Tensor] | None:
        if self.pool is None:
            return None
        slices = self.pool.unfold(0, length * self.network.shape.width, 1)
        sites = starts.to(self.device).T
        return (slices.index_select(0, site).view(len(starts), length, -1) for site in sites)
