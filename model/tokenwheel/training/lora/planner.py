"""Opens a pretrained model, and plans a run that fine-tunes it."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any, cast

import torch

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.corpus.records.conversations import Message
from tokenwheel.errors import InputError, needs_extra, spelled
from tokenwheel.recipe import Recipe
from tokenwheel.store import hub, layout
from tokenwheel.store.chat_template import ChatTemplate
from tokenwheel.store.opening import open_model
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training import machine, sizing
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.learner import Planner
from tokenwheel.training.lora.learner import SMALL_CORPUS, LoRALearner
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
LEARNING_RATE = 5e-4
CONTEXT = 256
# With the usual context, a small corpus gives only about twenty steps, which changes little.
SMALL_CONTEXT = 64
MAX_PASSES = 6
# These guessed speeds set only the batch size and the number of checks. The clock ends the run.
FLOPS = {"cpu": 1e11, "cuda": 1e13, "mps": 1e12}
FLOPS_PER_WEIGHT = 4  # for one token; it is not 6, because a frozen weight needs no gradient
FINGERPRINT_VALUES = 256  # from the start of each weight tensor


class LoRAPlanner(Planner):
    max_held_out = 8_000  # bytes; each check reads all of them, at half the cost of training

    def __init__(self, name: str) -> None:
        self.name = name
        self.model = open_model(name, "cpu", in_torch=True)
        with needs_extra("hub", "Fine-tuning a pretrained model"):
            import peft  # noqa: F401
        self.base: Any = cast(Any, self.model.network).network  # the transformers model
        if hasattr(self.base, "peft_config"):
            raise InputError(f"{name} has an adapter. Merge it into the model with peft first.")
        self.longest_context = self.model.network.context - len(self.model.opening)
        self.their_tokenizer = hub.open_their_tokenizer(name)
        self.chat_template = self._render if self.their_tokenizer.chat_template else None
        self.used_chat_template = False
        public_name = Path(name).resolve().name if os.path.isdir(name) else name
        self.base_model = {"name": public_name, "sha256": self._fingerprint()}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles only the model's name, so that each process loads the weights for itself."""
        return LoRAPlanner, (self.name,)

    def _fingerprint(self) -> str:
        digest = hashlib.sha256()
        for weight in self.base.parameters():
            digest.update(weight.detach().flatten()[:FINGERPRINT_VALUES].numpy().tobytes())
        return digest.hexdigest()

    def _render(self, messages: list[Message]) -> str:
        self.used_chat_template = True
        return cast(ChatTemplate, self.model.chat_ids).text_of(messages)

    def check_recipe(self, recipe: Recipe) -> Recipe:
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

    def choose_tokenizer(self, corpus: Corpus, recipe: Recipe) -> Tokenizer:
        tokenizer = cast(Tokenizer, self.model.tokenizer)
        # The chat template writes special tokens into the text, and those must get their own ids.
        return tokenizer.obeying_special_tokens() if self.used_chat_template else tokenizer

    def choose_plan(
        self,
        recipe: Recipe,
        tokenizer: Tokenizer,
        tokens: Tokens,
        group: ProcessGroup,
        seconds_spent: float,
    ) -> tuple[Plan, int]:
        config = self.base.config.get_text_config()
        usual = SMALL_CONTEXT if len(tokens) < SMALL_CORPUS else CONTEXT
        context = recipe.context or min(usual, self.longest_context, len(tokens) // 2)
        max_passes = recipe.max_passes
        run_tokens = 0.0
        if recipe.minutes:
            max_passes = max_passes or MAX_PASSES
            seconds = sizing.training_seconds(recipe.minutes, seconds_spent)
            flops = seconds * FLOPS[group.device.type]
            run_tokens = group.size * flops / (FLOPS_PER_WEIGHT * self.model.parameters)
            run_tokens = min(run_tokens, max_passes * len(tokens))
        chosen: dict[str, Any] = {
            "pieces": len(tokenizer.pieces),
            "layers": config.num_hidden_layers,
            "width": config.hidden_size,
            "hidden": 4 * config.hidden_size,  # a typical size, used only to estimate memory
            "context": context,
            "early_context": context,
            "batch": sizing.batch_for(recipe, group.size, int(run_tokens**0.5 / context)),
            "learning_rate": LEARNING_RATE,
            "max_passes": max_passes,
            "lora_rank": RANK,
        }
        plan = Plan(**chosen | recipe.specified())
        memory = machine.lora_memory(plan, self.model.parameters)
        plan = machine.fit_in_memory(plan, group, recipe.accumulate is None, memory)
        if recipe.minutes:
            return plan, max(1, int(run_tokens / plan.step_tokens))
        return plan, sizing.last_step(plan, len(tokens)) or 1

    def files(self, plan: Plan, tokenizer: Tokenizer, manifest: dict[str, Any]) -> dict[str, str]:
        with tempfile.TemporaryDirectory() as folder:
            self.their_tokenizer.save_pretrained(folder, save_jinja_files=False)
            names = layout.TOKENIZER, layout.TOKENIZER_CONFIG
            files = {name: Path(folder, name).read_text("utf-8") for name in names}
        return files | {
            layout.CONFIG: self.base.config.to_json_string(),
            layout.GENERATION_CONFIG: self.base.generation_config.to_json_string(),
        }

    def build(
        self, plan: Plan, tokenizer: Tokenizer, tokens: Tokens, device: torch.device
    ) -> LoRALearner:
        self.base.to(device)
        return LoRALearner(plan, tokenizer, tokens, self.model)
