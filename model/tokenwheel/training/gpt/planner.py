"""Plans a run that trains our own GPT, either from scratch or from a saved model."""

import dataclasses
from pathlib import Path
from typing import Any

import torch

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.errors import InputError, spelled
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
from tokenwheel.training.learner import Planner
from tokenwheel.training.settings import Plan
from tokenwheel.training.state import TrainState

SHAPE_FIELDS = "pieces", "layers", "width", "hidden"


@dataclasses.dataclass
class GPTPlanner(Planner):
    given_tokenizer: Tokenizer | None = None  # if None, one is learnt from the corpus
    start: GPT | None = None  # the model to continue from; if None, the weights start at random
    start_has_circuit: bool = False  # whether `start` was trained with --copying

    @classmethod
    def from_folder(cls, folder: Path) -> "GPTPlanner":
        stored = reading.read_model(folder)
        return cls(stored.tokenizer, stored.network, reading.has_circuit(folder))

    def check_recipe(self, recipe: Recipe) -> Recipe:
        if recipe.lora_rank:
            raise InputError(
                f"{spelled('lora_rank')} is for a pretrained model. "
                f"Name one with {spelled('from_model')}."
            )
        if self.start:
            recipe = self._recipe_to_continue(self.start, recipe)
        if recipe.copying:
            copying.require_room(recipe)
        return recipe

    def _recipe_to_continue(self, start: GPT, recipe: Recipe) -> Recipe:
        """Adapts the training settings to fine-tuning the model `start`.

        The sizes are taken from that model, and the default learning rates are halved.
        """
        fixed = {name: getattr(start.shape, name) for name in SHAPE_FIELDS}
        for name, value in fixed.items():
            if getattr(recipe, name) not in (None, value):
                raise InputError(
                    f"{spelled('from_model')}: that model has {name} = {value}. "
                    f"Drop your own {name}."
                )
        if recipe.copying and not self.start_has_circuit:
            raise InputError(
                f"{spelled('copying', True)} can plant its circuit only in a new model. "
                f"Drop either it or {spelled('from_model')}."
            )
        defaults: dict[str, Any] = {
            "copying": self.start_has_circuit,
            "context": start.shape.context,
            "look_ahead": 0.0,
            "learning_rate": sizing.LEARNING_RATE / 2,
            "embedding_rate": sizing.EMBEDDING_RATE / 2,
        }
        return Recipe(**defaults | recipe.specified() | fixed)

    def choose_tokenizer(self, corpus: Corpus, recipe: Recipe) -> Tokenizer:
        return self.given_tokenizer or vocabulary.learn_tokenizer(corpus, recipe)

    def choose_plan(
        self,
        recipe: Recipe,
        tokenizer: Tokenizer,
        tokens: Tokens,
        group: ProcessGroup,
        seconds_spent: float,
    ) -> tuple[Plan, int]:
        def fitted(plan: Plan) -> Plan:
            may_accumulate = recipe.accumulate is None
            return machine.fit_in_memory(plan, group, may_accumulate, machine.gpt_memory(plan))

        def steps_a_second(plan: Plan) -> float:
            # Only the leader is timed, so it runs the micro-batches of all the processes.
            micro_batches = min(plan.batch, fitted(plan).accumulate * group.size)
            plan = dataclasses.replace(plan, accumulate=micro_batches, growing_batch=False)
            learner = GPTLearner(plan, tokenizer, tokens, group.device)
            state = TrainState(learner, plan, tokens, ProcessGroup(group.device))
            return group.size / machine.step_seconds(state)

        recipe = recipe.changed(pieces=len(tokenizer.pieces))
        if recipe.minutes is None:
            plan, steps = sizing.plan_for_steps(recipe, len(tokens), group.size)
        else:
            seconds = sizing.training_seconds(recipe.minutes, seconds_spent)
            flops = sizing.flops_in_time(recipe, len(tokens), group.size, seconds, steps_a_second)
            flops = machine.cached_flops(flops, recipe, len(tokens), group)
            plan, steps = sizing.plan_for_flops(recipe, len(tokens), group.size, flops)
        return fitted(plan), steps

    def files(self, plan: Plan, tokenizer: Tokenizer, manifest: dict[str, Any]) -> dict[str, str]:
        return {
            layout.CONFIG: as_json(qwen3.config_of(plan.shape, tokenizer)),
            layout.TOKENIZER: short_documents.tokenizer_json(tokenizer, manifest),
            layout.TOKENIZER_CONFIG: as_json(qwen3.tokenizer_config_of(tokenizer)),
        }

    def build(
        self, plan: Plan, tokenizer: Tokenizer, tokens: Tokens, device: torch.device
    ) -> GPTLearner:
        return GPTLearner(plan, tokenizer, tokens, device, self.start)
