"""Fine-tunes a pretrained model with LoRA (Hu et al. 2021).

Its weights are frozen. Beside each linear layer two low-rank matrices are trained, and their
product is added to the layer's weight when the model is saved.
"""

import copy
import dataclasses
import warnings
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from tokenwheel import backend
from tokenwheel.errors import InputError, first_line, spelled
from tokenwheel.protocol import Ints, Model
from tokenwheel.store import hub
from tokenwheel.store.writing import FolderWriter
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training import batches
from tokenwheel.training.gpt.optimizer import AdamW
from tokenwheel.training.learner import Batch, Learner
from tokenwheel.training.lora.objective import Objective, seeded, token_losses
from tokenwheel.training.settings import Plan

SCALE = 2  # LoRA's alpha divided by its rank
MAX_GRADIENT_NORM = 1.0
SMALL_CORPUS = 16_000  # tokens
MAX_SCORING_CONTEXT = 1_024


class LoRALearner(Learner):
    """Adds LoRA adapters to a pretrained `model`, in place, and trains only those."""

    uses_every_weight = False  # an expert or an image encoder may get no input in a step

    def __init__(self, plan: Plan, tokenizer: Tokenizer, tokens: Tokens, model: Model) -> None:
        self.plan = plan
        self.end_of_text = tokenizer.end_of_text
        self.model = model
        self.network = _with_adapters(model, plan)
        self.objective = Objective(self.network, model.opening)
        self.weights: list[Tensor] = [
            weight for weight in self.network.parameters() if weight.requires_grad
        ]
        self.adam = AdamW(self.weights)
        self.optimizer_state = [*self.adam.means, *self.adam.squares, *self.adam.counts]
        is_small = len(tokens) < SMALL_CORPUS
        self.paragraph_starts = batches.ParagraphStarts(tokenizer, tokens) if is_small else None

        self.parameters = model.parameters
        self.scoring_context = min(model.network.context - len(model.opening), MAX_SCORING_CONTEXT)
        trained = sum(weight.numel() for weight in self.weights)
        self.description = (
            f"{model.name}, with {trained:,} weights of LoRA at rank {plan.lora_rank}, "
            f"context {plan.context}"
        )
        self.engine = "torch, bfloat16" if self.objective.in_bfloat16 else "torch"

    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        seeds = rng.integers(2**32, size=len(ids))
        if self.paragraph_starts:
            self.paragraph_starts.add(ids, rng)
        return Batch(torch.from_numpy(ids), torch.from_numpy(seeds))

    def update(self, lr_scale: float) -> None:
        nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad
            for weight in self.weights
        ]
        self.adam.step(gradients, lr_scale * self.plan.learning_rate, self.plan.weight_decay)

    @torch.no_grad()
    def losses(self, network: nn.Module, windows: Tensor) -> Tensor:
        losses = torch.zeros(windows[:, 1:].shape)
        for row, window in enumerate(windows):  # one at a time, since logits take much memory
            text_positions = np.flatnonzero(window[1:] != self.end_of_text)
            if len(text_positions):
                length = text_positions[-1] + 1  # the rest is padding
                unpadded = window[None, : length + 1]
                losses[row, :length] = token_losses(network, self.model.opening, unpadded)[0].cpu()
        return losses

    def as_model(self, network: Any) -> Model:
        from tokenwheel.network.pretrained import Pretrained  # it imports transformers

        base = network.get_base_model()
        runner = Pretrained(base, backend.fast_linear_for(base))
        return dataclasses.replace(self.model, network=runner)

    def save(self, network: Any, writer: FolderWriter) -> None:
        """Merges the adapters into a copy of the network, and saves that copy."""
        embedding = network.get_input_embeddings().weight  # large and frozen, so it is not copied
        merged = copy.deepcopy(network, {id(embedding): embedding}).merge_and_unload()
        # The folder has the real generation config already, and transformers may refuse to save it.
        merged.generation_config = type(merged.generation_config)()
        with hub.quietly():
            writer.save_pretrained(merged)


def _with_adapters(model: Model, plan: Plan) -> nn.Module:
    import peft

    assert plan.lora_rank
    base = cast(Any, model.network).network
    config = peft.LoraConfig(
        r=plan.lora_rank,
        lora_alpha=SCALE * plan.lora_rank,
        lora_dropout=plan.dropout,
        target_modules="all-linear",
    )
    with seeded(plan.seed, base.device), warnings.catch_warnings(action="ignore"):
        try:
            return peft.get_peft_model(base, config).train()
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{model.name}: peft cannot adapt it ({first_line(error)[:200]}). "
                f"Choose another model for {spelled('from_model')}."
            ) from error
