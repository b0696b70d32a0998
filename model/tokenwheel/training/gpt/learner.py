"""Our own GPT in training, with its optimizer and its data augmentation."""

from contextlib import AbstractContextManager, nullcontext
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from tokenwheel.kernels import threads
from tokenwheel.network.gpt import GPT
from tokenwheel.progress import counted
from tokenwheel.protocol import Ints, Model
from tokenwheel.store import qwen3
from tokenwheel.store.own import as_model
from tokenwheel.store.writing import FolderWriter
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training import batches, schedule
from tokenwheel.training.gpt import copying
from tokenwheel.training.gpt.objective import Objective
from tokenwheel.training.gpt.optimizer import Optimizer
from tokenwheel.training.learner import Batch, Learner
from tokenwheel.training.settings import Plan


class GPTLearner(Learner):
    """Trains a GPT from the weights of `start`, or from random weights if that is None."""

    network: GPT
    objective: Objective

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
        self.network = GPT(plan.shape).to(device)
        if start:
            self.network.load_state_dict(start.state_dict())
        self.optimizer = Optimizer(self.network, tokenizer.pieces, plan)
        self.optimizer_state = self.optimizer.state()
        if not start:
            self.optimizer.initialise_weights(plan.seed)
        self.circuit = copying.Circuit(self.network) if plan.copying else None
        if self.circuit:
            if not start:
                self.circuit.plant()
            self.circuit.write_frozen()
        never_dropped = copying.DIMENSIONS if plan.copying else 0
        self.objective = Objective(self.network, plan.dropout, plan.seed, never_dropped)

        self.repeats = copying.Repeats(tokenizer.pieces, plan.shape) if plan.copying else None
        self.rare_starts = batches.RareStarts(tokenizer, tokens)
        self.halves = batches.halves_of(tokenizer) if plan.split_pieces else None

        self.parameters = sum(weight.numel() for weight in self.network.parameters())
        self.scoring_context = plan.context
        self.description = (
            f"{counted(plan.layers, 'layer')} × {plan.width} wide, context {plan.context}, "
            f"{plan.pieces:,} pieces"
        )
        self.engine = "C kernels" if self.objective.kernel else "torch"

    def own_threads(self) -> AbstractContextManager[None]:
        return threads.single_threaded_torch() if self.objective.kernel else nullcontext()

    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        if self.halves is not None and fraction < schedule.SPLITTING_END:
            ids = batches.split_some(ids, self.halves, self.plan.split_pieces, rng)
        self.rare_starts.add(ids, rng)
        if self.repeats:
            self.repeats.paste(ids, fraction, rng)
        return Batch(torch.from_numpy(ids), self.objective.draw_masks(len(ids), rng))

    def update(self, lr_scale: float) -> None:
        if self.circuit:
            self.circuit.zero_frozen_gradients()
        self.optimizer.step(lr_scale)
        if self.circuit:
            self.circuit.write_frozen()

    def losses(self, network: nn.Module, windows: Tensor) -> Tensor:
        return Objective(cast(GPT, network)).losses(windows)

    def as_model(self, network: nn.Module) -> Model:
        return as_model("training", cast(GPT, network), self.tokenizer, [])

    def save(self, network: nn.Module, writer: FolderWriter) -> None:
        writer.save_weights(qwen3.standard_weights(cast(GPT, network)), self.tokenizer)
