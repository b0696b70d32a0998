"""Our own GPT as an Origin: a new one, or one from a folder."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.errors import InputError
from tokenwheel.network.gpt import GPT
from tokenwheel.recipe import Recipe
from tokenwheel.store import layout, qwen3, reading, short_documents
from tokenwheel.store.writing import as_json
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training import machine, sizing
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt import copying, vocabulary
from tokenwheel.training.gpt.learner import GPTLearner
from tokenwheel.training.plan import Plan
from tokenwheel.training.state import TrainState

SHAPE_FIELDS = "pieces", "layers", "width", "hidden"


@dataclass(frozen=True)
class GPTOrigin:
    tokenizer: Tokenizer | None = None  # else one is learnt
    start: GPT | None = None  # else the weights are drawn
    has_circuit: bool = False  # `start` was trained with --copying

    chat_template = None
    most_held_out = None
    base_model = None

    @classmethod
    def from_folder(cls, folder: Path) -> "GPTOrigin":
        stored = reading.read_model(folder)
        return cls(stored.tokenizer, stored.network, reading.has_circuit(folder))

    def settle(self, recipe: Recipe) -> Recipe:
        if recipe.lora_rank:
            raise InputError("--lora-rank is for a pretrained model. Name one with --from.")
        if self.start:
            recipe = self._with_own_shape(recipe, self.start)
        if recipe.copying:
            copying.require_room(recipe)
        return recipe

    def _with_own_shape(self, recipe: Recipe, start: GPT) -> Recipe:
        fixed = {name: getattr(start.shape, name) for name in SHAPE_FIELDS}
        for name, value in fixed.items():
            if getattr(recipe, name) not in (None, value):
                raise InputError(f"--from: that model has {name} = {value}. Drop your own {name}.")
        if recipe.copying and not self.has_circuit:
            raise InputError("--copying plants its circuit in a new model. Drop it, or --from.")
        if recipe.copying is None:
            fixed["copying"] = self.has_circuit
        return recipe.changed(**fixed, context=recipe.context or start.shape.context)

    def tokenizer_for(self, corpus: Corpus, recipe: Recipe) -> Tokenizer:
        return self.tokenizer or vocabulary.learn_tokenizer(corpus, recipe)

    def plan(
        self,
        recipe: Recipe,
        tokenizer: Tokenizer,
        tokens: Tokens,
        group: ProcessGroup,
        spent: float,
    ) -> tuple[Plan, int]:
        def fitted(plan: Plan) -> Plan:
            may_accumulate = recipe.accumulate is None
            return machine.fit_in_memory(plan, group, may_accumulate, machine.gpt_memory(plan))

        def steps_a_second(plan: Plan) -> float:
            # The leader alone takes every process's micro-batches.
            micro_batches = min(plan.batch, fitted(plan).accumulate * group.size)
            plan = dataclasses.replace(plan, accumulate=micro_batches)
            learner = GPTLearner(plan, tokenizer, tokens, group.device)
            state = TrainState(learner, plan, tokens, ProcessGroup(group.device))
            return group.size / machine.step_seconds(state)

        recipe = recipe.changed(pieces=len(tokenizer.pieces))
        constraints = sizing.Constraints(recipe, len(tokens), group.size, self.start is not None)
        if recipe.minutes is None:
            plan, steps = sizing.plan_for_steps(constraints)
        else:
            seconds = sizing.training_seconds(recipe.minutes, spent)
            plan, steps = sizing.plan_for_time(constraints, seconds, steps_a_second)
        return fitted(plan), steps

    def files(self, plan: Plan, tokenizer: Tokenizer, manifest: dict[str, Any]) -> dict[str, str]:
        return {
            layout.CONFIG: as_json(qwen3.config_of(plan.shape, tokenizer)),
            layout.TOKENIZER: short_documents.tokenizer_json(tokenizer, manifest),
            layout.TOKENIZER_CONFIG: as_json(qwen3.tokenizer_config_of(tokenizer)),
        }

    def learner(
        self, plan: Plan, tokenizer: Tokenizer, tokens: Tokens, device: torch.device
    ) -> GPTLearner:
        return GPTLearner(plan, tokenizer, tokens, device, self.start)
