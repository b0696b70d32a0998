"""Our own GPT as a Learner."""

from contextlib import AbstractContextManager
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from tokenwheel.network.gpt import GPT
from tokenwheel.network.runner import as_model
from tokenwheel.progress import counted
from tokenwheel.protocol import Ints, Model
from tokenwheel.store.qwen3 import standard_weights
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training import batches, schedule
from tokenwheel.training.gpt import copying
from tokenwheel.training.gpt.objective import Objective
from tokenwheel.training.gpt.optimizer import Optimizer
from tokenwheel.training.learner import Batch
from tokenwheel.training.plan import Plan


class GPTLearner:
    def __init__(
        self,
        plan: Plan,
        tokenizer: Tokenizer,
        tokens: Tokens,
        device: torch.device,
        start: GPT | None = None,
    ) -> None:
        self.plan = plan
        self.tokenizer = tokenizer
        self.scoring_context = plan.context
        self.network = GPT(plan.shape).to(device)
        if start:
            self.network.load_state_dict(start.state_dict())
        self.optimizer = Optimizer(self.network, tokenizer.pieces, plan)
        if not start:
            self.optimizer.draw_weights(plan.seed)
        self.circuit = copying.Circuit(self.network) if plan.copying else None
        if self.circuit:
            if not start:
                self.circuit.plant()
            self.circuit.hold()
        self.repeats = copying.Repeats(tokenizer.pieces) if plan.copying else None
        spared = copying.DIMENSIONS if plan.copying else 0
        self.objective = Objective(self.network, plan.dropout, plan.seed, spared)
        self.openings = batches.Openings(tokenizer, tokens)
        self.halves = batches.halves_of(tokenizer) if plan.split_pieces else None

    def own_threads(self) -> AbstractContextManager[None]:
        return self.objective.own_threads()

    def describe(self) -> str:
        plan = self.plan
        return (
            f"{counted(plan.layers, 'layer')} × {plan.width} wide, context {plan.context}, "
            f"{plan.pieces:,} pieces"
        )

    def engine(self) -> str:
        return "C kernels" if self.objective.kernel else "torch"

    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.network.parameters())

    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        if self.halves is not None and fraction < schedule.SPLITTING_SHARE:
            ids = batches.split_some(ids, self.halves, self.plan.split_pieces, rng)
        self.openings.add(ids, rng)
        if self.repeats:
            self.repeats.paste(ids, fraction, rng)
        return Batch(torch.from_numpy(ids), self.objective.draw_masks(len(ids), rng))

    def update(self, lr_scale: float) -> None:
        if self.circuit:
            self.circuit.hide_gradients()
        self.optimizer.step(lr_scale)
        if self.circuit:
            self.circuit.hold()

    def optimizer_state(self) -> list[Tensor]:
        return self.optimizer.state()

    def losses(self, network: nn.Module, windows: Tensor) -> Tensor:
        return Objective(cast(GPT, network)).losses(windows)

    def as_model(self, network: nn.Module) -> Model:
        return as_model("training", cast(GPT, network), self.tokenizer, [])

    def standard_weights(self, network: nn.Module) -> dict[str, Tensor]:
        return standard_weights(cast(GPT, network))
