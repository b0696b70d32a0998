"""Muon for the blocks' matrices; AdamW for the embedding and the norms' gains."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw  # the class would import the compiler: a second of our minute

from tokenwheel.network.gpt import GPT
from tokenwheel.training.plan import Plan

MOMENTUM = 0.9
ADAM_BETAS = 0.9, 0.95
EMBEDDING_DECAY = 2.5  # times the blocks' weight decay
GAIN_RATE = 0.5  # times the embedding's rate
EMBEDDING_SPREAD = 0.06
HEAD_GAIN = 1.2  # of queries and keys at the start: at 1, attention cannot be sharp enough
# x ← ax + bx³ + cx⁵ on the singular values: steep at 0, and flat near 1 (Jordan et al. 2024).
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
NEWTON_SCHULZ_STEPS = 4
# Each kind of matrix, and whether the network's width is its outputs (else its inputs).
MATRICES = {"qkv": False, "out": True, "gate_up": False, "down": True}
MAX_SPELLED_PIECES = 8_192  # beyond this, the table of parts costs more time than it earns


def orthogonalise(stacks: Sequence[Tensor], outputs: Collection[bool]) -> list[Tensor]:
    """Brings every singular value near 1, so that rare directions learn as fast as common ones.

    Each stack is (layers, rows, columns), with the width as its rows where `outputs` says so and
    else as its columns. The iteration runs on the width × width squares of all the stacks at once,
    and only its overall factor is applied to the matrices.
    """
    a, b, c = NEWTON_SCHULZ
    gram = torch.cat(
        [x @ x.mT if out else x.mT @ x for x, out in zip(stacks, outputs, strict=True)]
    )
    size = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-24
    gram /= size
    square = gram @ gram
    # The square gives a tighter bound on the largest value than the trace does: it saves a step.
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


def spelling_parts(pieces: Sequence[bytes]) -> Tensor:
    """(pieces, parts): rows of a table that similar pieces share, such as " King" and "king"."""
    if len(pieces) > MAX_SPELLED_PIECES:
        return torch.arange(len(pieces))[:, None]
    rows: dict[tuple[int, object], int] = {}
    described = (
        (id_, piece.lstrip(b" ").lower(), piece[:1], piece[:2], piece[-1:], piece[-2:])
        for id_, piece in enumerate(pieces)
    )
    return torch.tensor(
        [[rows.setdefault(part, len(rows)) for part in enumerate(parts)] for parts in described]
    )


class Optimizer:
    """A piece's embedding is trained as the sum of its parts' rows, so that a rare piece learns
    from its relatives. Only the sum is in the network."""

    def __init__(self, network: GPT, pieces: Sequence[bytes], plan: Plan) -> None:
        self.network, self.plan, device = network, plan, network.embedding.device
        self.parts = spelling_parts(pieces).to(device)
        self.part_scale = self.parts.shape[1] ** -0.5
        self.table = torch.zeros(int(self.parts.max()) + 1, network.shape.width, device=device)
        self.table[self.parts[:, 0]] = network.embedding.detach() / self.part_scale
        rows, order = self.parts.flatten().sort(stable=True)
        self.users = order // self.parts.shape[1]  # the pieces that use row 0, then row 1, …
        self.first_user = torch.searchsorted(rows, torch.arange(len(self.table), device=device))

        self.matrices = [
            [block.get_parameter(name) for block in network.blocks] for name in MATRICES
        ]
        self.momenta = [
            torch.zeros(len(kind), *kind[0].shape, device=device) for kind in self.matrices
        ]
        self.gains: list[Tensor] = [weight for weight in network.parameters() if weight.ndim == 1]
        adam_weights = [self.table, *self.gains]
        self.means = [torch.zeros_like(weight) for weight in adam_weights]
        self.squares = [torch.zeros_like(weight) for weight in adam_weights]
        self.counts = [torch.zeros((), device=device) for _ in adam_weights]

    def state(self) -> list[Tensor]:
        return [self.table, *self.momenta, *self.means, *self.squares, *self.counts]

    @torch.no_grad()
    def draw_weights(self, seed: int) -> None:
        """Each block's output matrices stay zero, so every block starts by changing nothing."""
        luck = torch.Generator().manual_seed(seed)
        self.table.copy_(EMBEDDING_SPREAD * torch.randn(self.table.shape, generator=luck))
        self._sum_parts()
        for block in self.network.blocks:
            for name in ("qkv", "gate_up"):
                weight = block.get_parameter(name)
                weight.copy_(torch.randn(weight.shape, generator=luck) * weight.shape[1] ** -0.5)
            for name in ("query_norm", "key_norm"):
                block.get_parameter(name).fill_(HEAD_GAIN)

    @torch.no_grad()
    def step(self, pace: float) -> None:
        """`pace` is the schedule's share of the full learning rates."""
        self._muon(pace * self.plan.learning_rate)
        embedding = _gradient(self.network.embedding)
        table = functional.embedding_bag(self.users, embedding, self.first_user, mode="sum")
        gradients, weights = [table, *map(_gradient, self.gains)], [self.table, *self.gains]
        rate = pace * self.plan.embedding_rate
        groups = (
            (slice(1), rate, EMBEDDING_DECAY * self.plan.weight_decay),
            (slice(1, None), GAIN_RATE * rate, 0.0),
        )
        for group, group_rate, decay in groups:
            adamw(
                weights[group],
                gradients[group],
                self.means[group],
                self.squares[group],
                max_exp_avg_sqs=[],
                state_steps=self.counts[group],
                fused=self.table.device.type in ("cpu", "cuda"),
                amsgrad=False,
                beta1=ADAM_BETAS[0],
                beta2=ADAM_BETAS[1],
                lr=group_rate,
                weight_decay=decay,
                eps=1e-10,
                maximize=False,
            )
        self._sum_parts()
        self.network.zero_grad()

    def _muon(self, rate: float) -> None:
        wanted = []
        for weights, momentum in zip(self.matrices, self.momenta, strict=True):
            gradients = torch.stack([_gradient(weight) for weight in weights])
            momentum.lerp_(gradients, 1 - MOMENTUM)
            wanted.append(gradients.lerp_(momentum, MOMENTUM))  # Nesterov's look ahead
        stacks = orthogonalise(wanted, MATRICES.values())
        for weights, updates in zip(self.matrices, stacks, strict=True):
            # Gives each output the same size of change, whatever the matrix's shape.
            size = max(1, updates.shape[1] / updates.shape[2]) ** 0.5
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(1 - rate * self.plan.weight_decay).sub_(update, alpha=rate * size)

    def _sum_parts(self) -> None:
        sums = functional.embedding_bag(self.parts, self.table, mode="sum")
        torch.mul(sums, self.part_scale, out=self.network.embedding.data)


def _gradient(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    return weight.grad
