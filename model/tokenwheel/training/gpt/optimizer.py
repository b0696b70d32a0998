"""The optimizer of our GPT."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.optim.adamw import adamw  # the class would spend a second importing torch's compiler

from tokenwheel.network.gpt import GPT, Block, starting_embedding
from tokenwheel.training.gpt.muon import Muon, gradient_of
from tokenwheel.training.gpt.spelling import SpelledEmbedding
from tokenwheel.training.settings import Plan

ADAM_BETAS = 0.9, 0.95
EMBEDDING_DECAY = 2.5  # times the blocks' weight decay
GAIN_RATE = 0.5  # times the embedding's rate


class AdamW:
    """An AdamW optimizer that allocates its state up front, so a checkpoint can be copied in."""

    def __init__(self, weights: list[Tensor]) -> None:
        self.weights = weights
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.counts = [weight.new_zeros(()) for weight in weights]

    def step(self, gradients: list[Tensor], lr: float, weight_decay: float) -> None:
        adamw(
            self.weights,
            gradients,
            self.means,
            self.squares,
            max_exp_avg_sqs=[],
            state_steps=self.counts,
            fused=self.weights[0].device.type in ("cpu", "cuda"),
            amsgrad=False,
            beta1=ADAM_BETAS[0],
            beta2=ADAM_BETAS[1],
            lr=lr,
            weight_decay=weight_decay,
            eps=1e-10,
            maximize=False,
        )


class Optimizer:
    """Updates the blocks' matrices with Muon, and the embedding and the norms' gains with AdamW."""

    def __init__(self, network: GPT, pieces: Sequence[bytes], plan: Plan) -> None:
        self.network = network
        self.plan = plan
        self.muon = Muon(network)
        self.spelling = SpelledEmbedding(network.embedding, pieces)
        self.table = self.spelling.table  # AdamW trains this, and the embedding is computed from it
        self.gains: list[Tensor] = [weight for weight in network.parameters() if weight.ndim == 1]
        self.table_adam = AdamW([self.table])
        self.gain_adam = AdamW(self.gains)

    def state(self) -> list[Tensor]:
        """Returns the tensors that a checkpoint stores. Saved runs depend on their order."""
        means = self.table_adam.means + self.gain_adam.means
        squares = self.table_adam.squares + self.gain_adam.squares
        counts = self.table_adam.counts + self.gain_adam.counts
        return [self.table, *self.muon.momenta, *means, *squares, *counts]

    @torch.no_grad()
    def initialise_weights(self, seed: int) -> None:
        rng = torch.Generator().manual_seed(seed)
        self.table.copy_(starting_embedding(len(self.table), self.plan.width, rng))
        self.spelling.update_embedding()
        for block in self.network.blocks:
            cast(Block, block).initialise(rng)

    @torch.no_grad()
    def step(self, lr_scale: float) -> None:
        plan = self.plan
        self.muon.step(lr_scale * plan.learning_rate, plan.weight_decay)
        lr = lr_scale * plan.embedding_rate
        table_gradient = self.spelling.table_gradient(gradient_of(self.network.embedding))
        self.table_adam.step([table_gradient], lr, EMBEDDING_DECAY * plan.weight_decay)
        self.gain_adam.step([gradient_of(gain) for gain in self.gains], GAIN_RATE * lr, 0.0)
        self.spelling.update_embedding()
