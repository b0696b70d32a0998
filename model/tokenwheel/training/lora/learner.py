"""A pretrained model as a Learner, through LoRA (Hu et al. 2021).

Its weights stay as they are. Beside each linear layer two thin matrices are trained, and their
product is added to the layer's own when the model is saved.
"""

import copy
import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import peft
import torch
from torch import Tensor, nn

from tokenwheel.errors import InputError, first_line
from tokenwheel.network.devices import multiplies_bfloat16
from tokenwheel.network.pretrained import Pretrained
from tokenwheel.protocol import Ints, Model
from tokenwheel.training.gpt.optimizer import AdamW
from tokenwheel.training.learner import Batch
from tokenwheel.training.plan import Plan
from tokenwheel.training.step import next_token_losses

SCALE = 2  # of the product: LoRA's alpha ÷ rank
MAX_GRADIENT_NORM = 1.0
MAX_SCORING_CONTEXT = 1_024


def _losses(network: Any, opening: tuple[int, ...], windows: Tensor) -> Tensor:
    """Each token's loss. The model reads its `opening`, such as <s>, before every window."""

    def logits(ids: Tensor) -> Tensor:
        ids = torch.cat([ids.new_tensor(opening).expand(len(ids), -1), ids], dim=1)
        scores: Tensor = network(input_ids=ids, use_cache=False).logits
        return scores[:, len(opening) :].float()

    return next_token_losses(logits, windows.to(network.device))


class _Objective(nn.Module):
    def __init__(self, network: Any, opening: tuple[int, ...]) -> None:
        super().__init__()
        self.network = network
        self.opening = opening
        self.in_bfloat16 = multiplies_bfloat16(network.device)

    def forward(self, windows: Tensor, seeds: Tensor) -> Tensor:
        device_type = self.network.device.type if self.in_bfloat16 else "cpu"
        with (
            _seeded(int(seeds[0]), self.network.device),
            torch.autocast(device_type, torch.bfloat16, enabled=self.in_bfloat16),
        ):
            return _losses(self.network, self.opening, windows).mean()


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """peft and dropout draw from torch's global generators. This puts them back afterwards."""
    on_cpu = device.type == "cpu"
    cards = [] if on_cpu else [device.index or 0]
    with torch.random.fork_rng(cards, device_type="cuda" if on_cpu else device.type):
        if on_cpu:
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)
        yield


class LoRALearner:
    def __init__(self, plan: Plan, model: Model, network: Any) -> None:
        """`network` is the transformers model within `model`."""
        assert plan.lora_rank
        self.plan = plan
        self.model = model
        self.scoring_context = min(model.network.context - len(model.opening), MAX_SCORING_CONTEXT)
        config = peft.LoraConfig(
            r=plan.lora_rank,
            lora_alpha=SCALE * plan.lora_rank,
            lora_dropout=plan.dropout,
            target_modules="all-linear",
        )
        with _seeded(plan.seed, network.device), warnings.catch_warnings(action="ignore"):
            try:
                self.network: Any = peft.get_peft_model(network, config)
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{model.name}: peft cannot adapt it ({first_line(error)[:200]}). "
                    "Choose another model for --from."
                ) from error
        self.network.train()
        self.objective = _Objective(self.network, model.opening)
        self.weights: list[Tensor] = [
            weight for weight in self.network.parameters() if weight.requires_grad
        ]
        self.adam = AdamW(self.weights)

    def own_threads(self) -> AbstractContextManager[None]:
        return nullcontext()

    def describe(self) -> str:
        trained = sum(weight.numel() for weight in self.weights)
        return (
            f"{self.model.name}, with {trained:,} weights of LoRA at rank {self.plan.lora_rank}, "
            f"context {self.plan.context}"
        )

    def engine(self) -> str:
        return "torch, bfloat16" if self.objective.in_bfloat16 else "torch"

    def parameters(self) -> int:
        return self.model.parameters

    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        seeds = rng.integers(2**32, size=len(ids))
        return Batch(torch.from_numpy(ids), torch.from_numpy(seeds))

    def update(self, lr_scale: float) -> None:
        nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad
            for weight in self.weights  # an expert or an image encoder may have had no work
        ]
        self.adam.step(gradients, lr_scale * self.plan.learning_rate, self.plan.weight_decay)

    def optimizer_state(self) -> list[Tensor]:
        return [*self.adam.means, *self.adam.squares, *self.adam.counts]

    @torch.no_grad()
    def losses(self, network: nn.Module, windows: Tensor) -> Tensor:
        losses = torch.zeros(windows[:, 1:].shape)
        for row, window in enumerate(windows):  # one at a time: the scores take much memory
            text_places = np.flatnonzero(window[1:] != self.model.tokenizer.end_of_text)
            if len(text_places):
                length = text_places[-1] + 1  # the rest is padding
                unpadded = window[None, : length + 1]
                losses[row, :length] = _losses(network, self.model.opening, unpadded)[0].cpu()
        return losses

    def as_model(self, network: Any) -> Model:
        return dataclasses.replace(self.model, network=Pretrained(network.get_base_model()))

    def standard_weights(self, network: Any) -> dict[str, Tensor]:
        """Merges a copy, so that training can go on."""
        embedding = network.get_input_embeddings().weight  # large, and never changed
        twin = copy.deepcopy(network, {id(embedding): embedding})
        merged = twin.merge_and_unload()
        weights: dict[int, tuple[str, Tensor]] = {}
        for name, weight in merged.state_dict(keep_vars=True).items():
            weights.setdefault(id(weight), (name, weight))  # a tied weight is saved once
        return dict(weights.values())
