"""Muon for the blocks' matrices; AdamW for the embedding and the norms' gains."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.optim.adamw import adamw  # the class would import the compiler: a second of our minute

from tokenwheel.network.gpt import GPT, Block, starting_embedding
from tokenwheel.training.muon import Muon, gradient_of
from tokenwheel.training.plan import Plan
from tokenwheel.training.spelling import SpelledEmbedding

ADAM_BETAS = 0.9, 0.95
EMBEDDING_DECAY = 2.5  # times the blocks' weight decay
GAIN_RATE = 0.5  # times the embedding's rate


class Optimizer:
    def __init__(self, network: GPT, pieces: Sequence[bytes], plan: Plan) -> None:
        self.network = network
        self.plan = plan
        self.muon = Muon(network)
        self.spelling = SpelledEmbedding(network.embedding, pieces)
        self.table = self.spelling.table
        self.gains: list[Tensor] = [weight for weight in network.parameters() if weight.ndim == 1]
        adam_weights = [self.table, *self.gains]
        self.means = [torch.zeros_like(weight) for weight in adam_weights]
        self.squares = [torch.zeros_like(weight) for weight in adam_weights]
        self.counts = [self.table.new_zeros(()) for _ in adam_weights]

    def state(self) -> list[Tensor]:
        return [self.table, *self.muon.momenta, *self.means, *self.squares, *self.counts]

    @torch.no_grad()
    def draw_weights(self, seed: int) -> None:
        rng = torch.Generator().manual_seed(seed)
        self.table.copy_(starting_embedding(len(self.table), self.plan.width, rng))
        self.spelling.update_embedding()
        for block in self.network.blocks:
            cast(Block, block).initialise(rng)

    @torch.no_grad()
    def step(self, pace: float) -> None:
        """`pace` is the schedule's share of the full learning rates."""
        self.muon.step(pace * self.plan.learning_rate, self.plan.weight_decay)
        table = self.spelling.table_gradient(gradient_of(self.network.embedding))
        gradients, weights = [table, *map(gradient_of, self.gains)], [self.table, *self.gains]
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
        self.spelling.update_embedding()
        self.network.zero_grad()
