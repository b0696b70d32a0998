"""Our own GPT as a Learner: a new one, or one from a folder."""

import dataclasses
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.errors import InputError, spelled
from tokenwheel.network.gpt import GPT
from tokenwheel.progress import counted
from tokenwheel.protocol import Ints, Model
from tokenwheel.recipe import Recipe
from tokenwheel.store import layout, qwen3, reading, short_documents
from tokenwheel.store.own import as_model
from tokenwheel.store.writing import FolderWriter, as_json
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training import batches, machine, schedule, sizing
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt import copying, vocabulary
from tokenwheel.training.gpt.objective import Objective
from tokenwheel.training.gpt.optimizer import Optimizer
from tokenwheel.training.learner import Batch, Learner
from tokenwheel.training.settings import Plan
from tokenwheel.training.state import TrainState

SHAPE_FIELDS = "pieces", "layers", "width", "hidden"


class GPTLearner(Learner):
    network: GPT
    objective: Objective

    def __init__(self, tokenizer: Tokenizer | None = None) -> None:
        """Without a tokenizer, one is learnt."""
        self.learns_tokenizer = tokenizer is None
        if tokenizer:
            self.tokenizer = tokenizer
        self.start: GPT | None = None  # else the weights are drawn
        self.start_has_circuit = False

    @classmethod
    def from_folder(cls, folder: Path) -> "GPTLearner":
        stored = reading.read_model(folder)
        learner = cls(stored.tokenizer)
        learner.start = stored.network
        learner.start_has_circuit = reading.has_circuit(folder)
        return learner

    def settle(self, recipe: Recipe) -> Recipe:
        if recipe.lora_rank:
            raise InputError(
                f"{spelled('lora_rank')} is for a pretrained model. "
                f"Name one with {spelled('from_model')}."
            )
        if self.start:
            recipe = self._going_on_from(self.start, recipe)
        if recipe.copying:
            copying.require_room(recipe)
        return recipe

    def _going_on_from(self, start: GPT, recipe: Recipe) -> Recipe:
        fixed = {name: getattr(start.shape, name) for name in SHAPE_FIELDS}
        for name, value in fixed.items():
            if getattr(recipe, name) not in (None, value):
                raise InputError(
                    f"{spelled('from_model')}: that model has {name} = {value}. "
                    f"Drop your own {name}."
                )
        if recipe.copying and not self.start_has_circuit:
            raise InputError(
                f"{spelled('copying', True)} plants its circuit in a new model. "
                f"Drop it, or {spelled('from_model')}."
            )
        defaults: dict[str, Any] = {
            "copying": self.start_has_circuit,
            "context": start.shape.context,
            "look_ahead": 0.0,
            "learning_rate": sizing.LEARNING_RATE / 2,
            "embedding_rate": sizing.EMBEDDING_RATE / 2,
        }
        return Recipe(**defaults | recipe.named() | fixed)

    def choose_tokenizer(self, corpus: Corpus, recipe: Recipe) -> None:
        if self.learns_tokenizer:
            self.tokenizer = vocabulary.learn_tokenizer(corpus, recipe)

    def choose_plan(
        self, recipe: Recipe, tokens: Tokens, group: ProcessGroup, spent: float
    ) -> tuple[Plan, int]:
        def fitted(plan: Plan) -> Plan:
            may_accumulate = recipe.accumulate is None
            return machine.fit_in_memory(plan, group, may_accumulate, machine.gpt_memory(plan))

        def steps_a_second(plan: Plan) -> float:
            # The leader alone takes every process's micro-batches.
            micro_batches = min(plan.batch, fitted(plan).accumulate * group.size)
            plan = dataclasses.replace(plan, accumulate=micro_batches, growing_batch=False)
            state = TrainState(GPTLearner(self.tokenizer), plan, tokens, ProcessGroup(group.device))
            return group.size / machine.step_seconds(state)

        recipe = recipe.changed(pieces=len(self.tokenizer.pieces))
        if recipe.minutes is None:
            plan, steps = sizing.plan_for_steps(recipe, len(tokens), group.size)
        else:
            seconds = sizing.training_seconds(recipe.minutes, spent)
            flops = sizing.flops_in_time(recipe, len(tokens), group.size, seconds, steps_a_second)
            flops = machine.steadied(flops, recipe, len(tokens), group)
            plan, steps = sizing.plan_for_flops(recipe, len(tokens), group.size, flops)
        return fitted(plan), steps

    def files(self, plan: Plan, manifest: dict[str, Any]) -> dict[str, str]:
        return {
            layout.CONFIG: as_json(qwen3.config_of(plan.shape, self.tokenizer)),
            layout.TOKENIZER: short_documents.tokenizer_json(self.tokenizer, manifest),
            layout.TOKENIZER_CONFIG: as_json(qwen3.tokenizer_config_of(self.tokenizer)),
        }

    def build(self, plan: Plan, tokens: Tokens, device: torch.device) -> None:
        self.plan = plan
        self.scoring_context = plan.context
        self.network = GPT(plan.shape).to(device)
        self.parameters = sum(weight.numel() for weight in self.network.parameters())
        if self.start:
            self.network.load_state_dict(self.start.state_dict())
        self.optimizer = Optimizer(self.network, self.tokenizer.pieces, plan)
        if not self.start:
            self.optimizer.draw_weights(plan.seed)
        self.circuit = copying.Circuit(self.network) if plan.copying else None
        if self.circuit:
            if not self.start:
                self.circuit.plant()
            self.circuit.hold()
        self.repeats = copying.Repeats(self.tokenizer.pieces, plan.shape) if plan.copying else None
        spared = copying.DIMENSIONS if plan.copying else 0
        self.objective = Objective(self.network, plan.dropout, plan.seed, spared)
        self.openings = batches.Openings(self.tokenizer, tokens)
        self.halves = batches.halves_of(self.tokenizer) if plan.split_pieces else None

    def own_threads(self) -> AbstractContextManager[None]:
        return self.objective.own_threads()

    def describe(self) -> tuple[str, str]:
        plan = self.plan
        model = (
            f"{counted(plan.layers, 'layer')} × {plan.width} wide, context {plan.context}, "
            f"{plan.pieces:,} pieces"
        )
        return model, "C kernels" if self.objective.kernel else "torch"

    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        if self.halves is not None and fraction < schedule.SPLITTING_SHARE:
            ids = batches.split_some(ids, self.halves, self.plan.split_pieces, rng)
        self.openings.add(ids, rng)
        if self.repeats:
            self.repeats.paste(ids, fraction, rng)
        self.objective.look_ahead = schedule.look_ahead(self.plan, fraction)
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

    def save(self, network: nn.Module, writer: FolderWriter) -> None:
        writer.save_weights(qwen3.standard_weights(cast(GPT, network)), self.tokenizer)
