"""Muon, the optimizer for the blocks' matrices (Jordan et al. 2024)."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from tokenwheel.backend import kernels_for
from tokenwheel.kernels.muon import MuonMatrix, NativeMuon
from tokenwheel.network.gpt import GPT

MOMENTUM = 0.9
# Each iteration maps a singular value x to ax + bx³ + cx⁵, which is steep at 0 and flat near 1.
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
NEWTON_SCHULZ_STEPS = 4
# For each kind of matrix, whether the network's width is its output size (else its input size).
MATRICES = {"qkv": False, "out": True, "gate_up": False, "down": True}


def orthogonalise(stacks: Sequence[Tensor], outputs: Collection[bool]) -> list[Tensor]:
    """Returns the matrices with their singular values brought near 1 by Newton-Schulz iteration.

    This makes rare directions of an update learn as fast as common ones. `stacks[i]` has the shape
    (layers, width, n) if `outputs[i]` is true, and (layers, n, width) otherwise. For speed, the
    iteration runs on the width × width Gram matrices of all the stacks at once.
    """
    a, b, c = NEWTON_SCHULZ
    gram = torch.cat(
        [x @ x.mT if out else x.mT @ x for x, out in zip(stacks, outputs, strict=True)]
    )
    size = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-24
    gram /= size
    square = gram @ gram
    # The square bounds the largest singular value more tightly than the trace, which saves a step.
    bound = square.norm(dim=(1, 2), keepdim=True).sqrt() + 1e-12
    gram /= bound
    factor = square.mul_(c / bound**2).add_(gram, alpha=b)
    factor.diagonal(dim1=1, dim2=2).add_(a)
    overall = factor * (size * bound).rsqrt()
    for _ in range(NEWTON_SCHULZ_STEPS - 1):
        gram = factor @ gram @ factor
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        overall = factor @ overall
    parts = zip(overall.chunk(len(stacks)), stacks, outputs, strict=True)
    return [part @ x if out else x @ part.mT for part, x, out in parts]


class Muon:
    """Gradient descent with momentum, in which each matrix's update is orthogonalised."""

    def __init__(self, network: GPT) -> None:
        self.matrices = [
            [block.get_parameter(name) for block in network.blocks] for name in MATRICES
        ]
        self.momenta = [kind[0].new_zeros(len(kind), *kind[0].shape) for kind in self.matrices]
        self.kernel: NativeMuon | None = None
        if library := kernels_for(network):
            self.kernel = NativeMuon(
                library, network.shape.width, MOMENTUM, NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS
            )

    @torch.no_grad()
    def step(self, lr: float, weight_decay: float) -> None:
        if self.kernel:
            self.kernel.step(self._for_kernel(), lr, weight_decay)
            return
        directions = []
        for weights, momentum in zip(self.matrices, self.momenta, strict=True):
            gradients = torch.stack([gradient_of(weight) for weight in weights])
            momentum.lerp_(gradients, 1 - MOMENTUM)
            directions.append(gradients.lerp_(momentum, MOMENTUM))  # Nesterov momentum
        stacks = orthogonalise(directions, MATRICES.values())
        for weights, updates in zip(self.matrices, stacks, strict=True):
            # Gives each output the same size of change, whatever the matrix's shape.
            size = max(1, updates.shape[1] / updates.shape[2]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - lr * weight_decay)
                weight.sub_(update, alpha=lr * size)

    def _for_kernel(self) -> list[MuonMatrix]:
        kinds = zip(self.matrices, self.momenta, MATRICES.values(), strict=True)
        return [
            MuonMatrix(weight.detach().numpy(), gradient_of(weight).numpy(), momentum, outputs)
            for weights, momenta, outputs in kinds
            for weight, momentum in zip(weights, momenta.numpy(), strict=True)
        ]


def gradient_of(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    return weight.grad
