"""A pretrained model as a Learner, through LoRA (Hu et al. 2021).

Its weights stay as they are. Beside each linear layer two thin matrices are trained, and their
product is added to the layer's own when the model is saved.
"""

import copy
import dataclasses
import hashlib
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from tokenwheel import backend
from tokenwheel.corpus.corpus import Corpus
from tokenwheel.corpus.records.conversations import Message
from tokenwheel.errors import InputError, first_line, needs_extra, spelled
from tokenwheel.protocol import Ints, Model
from tokenwheel.recipe import Recipe
from tokenwheel.store import hub, layout
from tokenwheel.store.chat_template import ChatTemplate
from tokenwheel.store.opening import open_model
from tokenwheel.store.writing import FolderWriter
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training import batches, machine, sizing
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt.optimizer import AdamW
from tokenwheel.training.learner import Batch, Learner
from tokenwheel.training.lora.objective import Objective, seeded, token_losses
from tokenwheel.training.settings import Plan

NOT_FOR_LORA = (
    "pieces",
    "layers",
    "width",
    "hidden",
    "embedding_rate",
    "split_pieces",
    "look_ahead",
    "copying",
)
RANK = 16
SCALE = 2  # of the product: LoRA's alpha ÷ rank
LEARNING_RATE = 5e-4
MAX_GRADIENT_NORM = 1.0
CONTEXT = 256
# A few pages in full windows give some twenty steps, too few to change the model's habits.
SMALL_CORPUS = 16_000  # tokens
SMALL_CONTEXT = 64
MAX_SCORING_CONTEXT = 1_024
MAX_PASSES = 6
# Only a guess, for the size of the batch and the number of checks: the clock ends the run.
FLOPS = {"cpu": 1e11, "cuda": 1e13, "mps": 1e12}
FLOPS_PER_WEIGHT = 4  # for one token, forward and back; a frozen weight needs no gradient
FINGERPRINTED = 256  # numbers of each weight


class LoRALearner(Learner):
    most_held_out = 8_000  # every check reads it all, at half the cost of training on it
    uses_every_weight = False  # an expert or an image encoder may have no work
    objective: Objective

    def __init__(self, name: str) -> None:
        self.name = name
        self.model = open_model(name, "cpu", in_torch=True)
        with needs_extra("hub", "Fine-tuning a pretrained model"):
            import peft  # noqa: F401
        self.base: Any = cast(Any, self.model.network).network  # transformers' own
        if hasattr(self.base, "peft_config"):
            raise InputError(f"{name} has an adapter. Merge it into the model with peft first.")
        self.parameters = self.model.parameters
        self.longest_context = self.model.network.context - len(self.model.opening)
        self.tokenizer = cast(Tokenizer, self.model.tokenizer)
        self.their_tokenizer = hub.open_their_tokenizer(name)
        self.chat_template = self._render if self.their_tokenizer.chat_template else None
        self.read_conversations = False
        public_name = Path(name).resolve().name if os.path.isdir(name) else name
        self.base_model = {"name": public_name, "sha256": self._fingerprint()}

    def __reduce__(self) -> tuple[Any, ...]:
        return LoRALearner, (self.name,)  # each process opens it for itself

    def _fingerprint(self) -> str:
        digest = hashlib.sha256()
        for weight in self.base.parameters():
            digest.update(weight.detach().flatten()[:FINGERPRINTED].numpy().tobytes())
        return digest.hexdigest()

    def _render(self, messages: list[Message]) -> str:
        self.read_conversations = True
        return cast(ChatTemplate, self.model.chat_ids).text_of(messages)

    def settle(self, recipe: Recipe) -> Recipe:
        for name in NOT_FOR_LORA:
            if getattr(recipe, name):
                raise InputError(
                    f"{spelled(name)} is for our own models, not for {self.name}. Drop it."
                )
        if (recipe.context or 0) > self.longest_context:
            raise InputError(
                f"{self.name} reads at most {self.longest_context:,} tokens. "
                f"Lower {spelled('context')}."
            )
        return recipe

    def choose_tokenizer(self, corpus: Corpus, recipe: Recipe) -> None:
        """Once the template has written special tokens into the text, they count as such."""
        if self.read_conversations:
            self.tokenizer = self.tokenizer.obeying_special_tokens()

    def choose_plan(
        self, recipe: Recipe, tokens: Tokens, group: ProcessGroup, spent: float
    ) -> tuple[Plan, int]:
        config = self.base.config.get_text_config()
        usual = SMALL_CONTEXT if len(tokens) < SMALL_CORPUS else CONTEXT
        context = recipe.context or min(usual, self.longest_context, len(tokens) // 2)
        max_passes = recipe.max_passes
        run_tokens = 0.0
        if recipe.minutes:
            max_passes = max_passes or MAX_PASSES
            flops = sizing.training_seconds(recipe.minutes, spent) * FLOPS[group.device.type]
            run_tokens = group.size * flops / (FLOPS_PER_WEIGHT * self.parameters)
            run_tokens = min(run_tokens, max_passes * len(tokens))
        chosen: dict[str, Any] = {
            "pieces": len(self.tokenizer.pieces),
            "layers": config.num_hidden_layers,
            "width": config.hidden_size,
            "hidden": 4 * config.hidden_size,  # usual, and only for the memory check
            "context": context,
            "early_context": context,
            "batch": sizing.batch_for(recipe, group.size, int(run_tokens**0.5 / context)),
            "learning_rate": LEARNING_RATE,
            "max_passes": max_passes,
            "lora_rank": RANK,
        }
        plan = Plan(**chosen | recipe.named())
        memory = machine.lora_memory(plan, self.parameters)
        plan = machine.fit_in_memory(plan, group, recipe.accumulate is None, memory)
        if recipe.minutes:
            return plan, max(1, int(run_tokens / plan.step_tokens))
        return plan, sizing.last_step(plan, len(tokens)) or 1

    def files(self, plan: Plan, manifest: dict[str, Any]) -> dict[str, str]:
        with tempfile.TemporaryDirectory() as folder:
            self.their_tokenizer.save_pretrained(folder, save_jinja_files=False)
            names = layout.TOKENIZER, layout.TOKENIZER_CONFIG
            files = {name: Path(folder, name).read_text("utf-8") for name in names}
        return files | {
            layout.CONFIG: self.base.config.to_json_string(),
            layout.GENERATION_CONFIG: self.base.generation_config.to_json_string(),
        }

    def build(self, plan: Plan, tokens: Tokens, device: torch.device) -> None:
        import peft

        assert plan.lora_rank
        self.plan = plan
        self.scoring_context = min(self.longest_context, MAX_SCORING_CONTEXT)
        config = peft.LoraConfig(
            r=plan.lora_rank,
            lora_alpha=SCALE * plan.lora_rank,
            lora_dropout=plan.dropout,
            target_modules="all-linear",
        )
        self.base.to(device)
        with seeded(plan.seed, device), warnings.catch_warnings(action="ignore"):
            try:
                self.network = peft.get_peft_model(self.base, config).train()
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"{self.name}: peft cannot adapt it ({first_line(error)[:200]}). "
                    f"Choose another model for {spelled('from_model')}."
                ) from error
        self.objective = Objective(self.network, self.model.opening)
        self.weights: list[Tensor] = [
            weight for weight in self.network.parameters() if weight.requires_grad
        ]
        self.adam = AdamW(self.weights)
        is_small = len(tokens) < SMALL_CORPUS
        self.paragraphs = batches.Paragraphs(self.tokenizer, tokens) if is_small else None

    def describe(self) -> tuple[str, str]:
        trained = sum(weight.numel() for weight in self.weights)
        model = (
            f"{self.name}, with {trained:,} weights of LoRA at rank {self.plan.lora_rank}, "
            f"context {self.plan.context}"
        )
        return model, "torch, bfloat16" if self.objective.in_bfloat16 else "torch"

    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        seeds = rng.integers(2**32, size=len(ids))
        if self.paragraphs:
            self.paragraphs.add(ids, rng)
        return Batch(torch.from_numpy(ids), torch.from_numpy(seeds))

    def update(self, lr_scale: float) -> None:
        nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        gradients = [
            torch.zeros_like(weight) if weight.grad is None else weight.grad
            for weight in self.weights
        ]
        self.adam.step(gradients, lr_scale * self.plan.learning_rate, self.plan.weight_decay)

    def optimizer_state(self) -> list[Tensor]:
        return [*self.adam.means, *self.adam.squares, *self.adam.counts]

    @torch.no_grad()
    def losses(self, network: nn.Module, windows: Tensor) -> Tensor:
        losses = torch.zeros(windows[:, 1:].shape)
        for row, window in enumerate(windows):  # one at a time: the scores take much memory
            text_places = np.flatnonzero(window[1:] != self.tokenizer.end_of_text)
            if len(text_places):
                length = text_places[-1] + 1  # the rest is padding
                unpadded = window[None, : length + 1]
                losses[row, :length] = token_losses(network, self.model.opening, unpadded)[0].cpu()
        return losses

    def as_model(self, network: Any) -> Model:
        from tokenwheel.network.pretrained import Pretrained  # it imports transformers

        base = network.get_base_model()
        adapter = Pretrained(base, backend.fast_linear_for(base))
        return dataclasses.replace(self.model, network=adapter)

    def save(self, network: Any, writer: FolderWriter) -> None:
        """Merges a copy, so that training can go on."""
        embedding = network.get_input_embeddings().weight  # large, and never changed
        merged = copy.deepcopy(network, {id(embedding): embedding}).merge_and_unload()
        # `files` has written the real one, which transformers refuses to save if it finds it odd.
        merged.generation_config = type(merged.generation_config)()
        with hub.quietly():
            writer.save_pretrained(merged)
