"""A pretrained model as an Origin: `--from distilgpt2`."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any, cast

import torch

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.corpus.records.conversations import Message
from tokenwheel.errors import InputError, needs_extra
from tokenwheel.recipe import Recipe
from tokenwheel.store import hub, layout
from tokenwheel.store.opening import open_model
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training import machine, sizing
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.learner import Learner
from tokenwheel.training.plan import Plan

NOT_FOR_LORA = "pieces", "layers", "width", "hidden", "embedding_rate", "split_pieces", "copying"
RANK = 16
LEARNING_RATE = 5e-4
CONTEXT = 256
MAX_PASSES = 6
# Only a guess, for the size of the batch and the number of checks: the clock ends the run.
FLOPS = {"cpu": 1e11, "cuda": 1e13, "mps": 1e12}
FLOPS_PER_WEIGHT = 4  # for one token, forward and back; a frozen weight needs no gradient
FINGERPRINTED = 256  # numbers of each weight


class PretrainedOrigin:
    most_held_out = 8_000  # every check reads it all, at half the cost of training on it

    def __init__(self, name: str) -> None:
        self.name = name
        self.model = open_model(name, "cpu")
        with needs_extra("hub", "Fine-tuning a pretrained model"):
            import peft  # noqa: F401
        self.network: Any = cast(Any, self.model.network).network
        self.theirs = hub.open_their_tokenizer(name)
        self.chat_template = self._render if self.theirs.chat_template else None
        self.read_conversations = False
        self.base_model = {"name": name, "sha256": self._fingerprint()}

    def __reduce__(self) -> tuple[Any, ...]:
        return PretrainedOrigin, (self.name,)  # each process opens it for itself

    def _fingerprint(self) -> str:
        digest = hashlib.sha256()
        for weight in self.network.parameters():
            digest.update(weight.detach().flatten()[:FINGERPRINTED].numpy().tobytes())
        return digest.hexdigest()

    def _render(self, messages: list[Message]) -> str:
        for token in self.model.special_tokens:
            if any(token in message["content"] for message in messages):
                raise ValueError(f"a message spells its special token {token}")
        self.read_conversations = True
        return str(self.theirs.apply_chat_template(messages, tokenize=False))

    def settle(self, recipe: Recipe) -> Recipe:
        for name in NOT_FOR_LORA:
            if getattr(recipe, name):
                flag = "--" + name.replace("_", "-")
                raise InputError(f"{flag} is for our own models, not for {self.name}. Drop it.")
        if (recipe.context or 0) > self._longest_context():
            raise InputError(
                f"{self.name} reads at most {self._longest_context():,} tokens. Lower --context."
            )
        return recipe

    def _longest_context(self) -> int:
        return self.model.network.context - len(self.model.opening)

    def tokenizer_for(self, corpus: Corpus, recipe: Recipe) -> Tokenizer:
        """Once the template has written special tokens into the text, they count as such."""
        tokenizer = cast(Tokenizer, self.model.tokenizer)
        if not self.read_conversations:
            return tokenizer
        parts = json.loads(tokenizer.definition)
        for token in parts["added_tokens"]:
            token["special"] = False  # our Tokenizer reads only the special ones as plain text
        return Tokenizer(json.dumps(parts), tokenizer.end_token)

    def plan(
        self,
        recipe: Recipe,
        tokenizer: Tokenizer,
        tokens: Tokens,
        group: ProcessGroup,
        spent: float,
    ) -> tuple[Plan, int]:
        config = self.network.config.get_text_config()
        context = recipe.context or min(CONTEXT, self._longest_context(), len(tokens) // 2)
        max_passes = recipe.max_passes
        if recipe.minutes:
            max_passes = max_passes or MAX_PASSES
            flops = sizing.training_seconds(recipe.minutes, spent) * FLOPS[group.device.type]
            run_tokens = group.size * flops / (FLOPS_PER_WEIGHT * self.model.parameters)
            run_tokens = min(run_tokens, max_passes * len(tokens))
            windows = int(run_tokens**0.5 / context)
        else:
            windows = 1
        batch = sizing.batch_for(sizing.Constraints(recipe, len(tokens), group.size), windows)
        chosen: dict[str, Any] = {
            "minutes": None,
            "steps": None,
            "max_passes": max_passes,
            "context": context,
            "early_context": context,
            "batch": batch,
            "accumulate": 1,
            "learning_rate": LEARNING_RATE,
            "weight_decay": 0.0,
            "dropout": 0.0,
            "lora_rank": RANK,
        }
        fixed = {
            "pieces": len(tokenizer.pieces),
            "layers": config.num_hidden_layers,
            "width": config.hidden_size,
            "hidden": 4 * config.hidden_size,  # usual, and only for the memory check
            "embedding_rate": 0.0,
            "split_pieces": 0.0,
        }
        plan = Plan(**chosen | recipe.named() | fixed)
        memory = machine.lora_memory(plan, self.model.parameters)
        plan = machine.fit_in_memory(plan, group, recipe.accumulate is None, memory)
        if recipe.minutes:
            return plan, max(1, int(run_tokens / plan.step_tokens))
        return plan, sizing.last_step(plan, len(tokens)) or 1

    def files(self, plan: Plan, tokenizer: Tokenizer, manifest: dict[str, Any]) -> dict[str, str]:
        with tempfile.TemporaryDirectory() as folder:
            self.theirs.save_pretrained(folder, save_jinja_files=False)
            names = layout.TOKENIZER, layout.TOKENIZER_CONFIG
            files = {name: Path(folder, name).read_text("utf-8") for name in names}
        return files | {
            layout.CONFIG: self.network.config.to_json_string(),
            layout.GENERATION_CONFIG: self.network.generation_config.to_json_string(),
        }

    def learner(
        self, plan: Plan, tokenizer: Tokenizer, tokens: Tokens, device: torch.device
    ) -> Learner:
        from tokenwheel.training.lora.learner import LoRALearner

        return LoRALearner(plan, self.model, self.network.to(device))
