"""A network in training: one step, and all that the next one depends on."""

import copy
import math
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tokenwheel.network.gpt import GPT
from tokenwheel.text.token_file import Tokens
from tokenwheel.text.tokenizer import Tokenizer
from tokenwheel.training import batches, schedule
from tokenwheel.training.objective import Objective
from tokenwheel.training.optimizer import Optimizer
from tokenwheel.training.plan import Plan
from tokenwheel.training.team import Team


@dataclass
class Position:
    """How far a run has come. It is saved as JSON."""

    step: int = 0
    fraction: float = 0.0
    seconds: float = 0.0
    drawn: dict[str, int] = field(default_factory=dict)  # windows so far, by their length
    loss: float | None = None  # of the recent steps
    best_score: float | None = None
    best_step: int = 0
    curve: list[dict[str, Any]] = field(default_factory=list)


class Trainer:
    """`average` follows the network and is the better model; `best` is its best state so far."""

    def __init__(
        self, plan: Plan, tokenizer: Tokenizer, tokens: Tokens, team: Team, start: GPT | None = None
    ) -> None:
        self.plan, self.tokens, self.team, self.position = plan, tokens, team, Position()
        self.network = GPT(plan.shape).to(team.device)
        if start:
            self.network.load_state_dict(start.state_dict())
        self.optimizer = Optimizer(self.network, tokenizer.pieces, plan)
        if not start:
            self.optimizer.draw_weights(plan.seed)
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.best = copy.deepcopy(self.average)
        self.objective = Objective(self.network, plan.dropout, plan.seed)
        self.shared_objective = team.together(self.objective)
        self.openings = batches.Openings(tokenizer, tokens)
        self.halves = batches.halves_of(tokenizer) if plan.split_pieces else None

    def state(self) -> dict[str, Tensor]:
        """The live tensors: reading them saves the run, and writing into them restores it."""
        networks = {"network": self.network, "average": self.average, "best": self.best}
        return {
            f"{role}.{name}": weight.detach()
            for role, network in networks.items()
            for name, weight in network.named_parameters()
        } | {f"optimizer.{index}": tensor for index, tensor in enumerate(self.optimizer.state())}

    def measure(self) -> float:
        """Computes the next batch's gradients. Returns this process's part of the mean loss."""
        plan, at, team = self.plan, self.position, self.team
        luck = np.random.default_rng([plan.seed, at.step])
        length, count = self._batch_shape()
        ids = batches.windows(self.tokens, length, at.drawn.get(str(length), 0), count, plan.seed)
        if self.halves is not None and at.fraction < schedule.SPLITTING_SHARE:
            ids = batches.split_some(ids, self.halves, plan.split_pieces, luck)
        self.openings.add(ids, luck)
        # Every process draws the whole batch and takes its share, so their number changes nothing.
        shares = team.size * plan.accumulate
        windows = torch.from_numpy(ids).tensor_split(shares)[team.rank :: team.size]
        masks = self.objective.draw_masks(count, luck).tensor_split(shares)[team.rank :: team.size]
        total = 0.0
        for number, (part, part_masks) in enumerate(zip(windows, masks, strict=True), 1):
            with nullcontext() if number == plan.accumulate else team.alone(self.shared_objective):
                loss = self.shared_objective(part, part_masks) * (len(part) * team.size / count)
                loss.backward()
            total += loss.item() / team.size
        return total

    @torch.no_grad()
    def learn(self, loss: float) -> None:
        """Applies the gradients. Only weights whose loss was finite enter the average."""
        assert math.isfinite(loss)
        at = self.position
        for average, weight in zip(
            self.average.parameters(), self.network.parameters(), strict=True
        ):
            average.lerp_(weight, schedule.averaging_rate(at.step))
        self.optimizer.step(schedule.pace(at.step, at.fraction))
        length, count = self._batch_shape()
        at.drawn[str(length)] = at.drawn.get(str(length), 0) + count
        at.loss = loss if at.loss is None else at.loss + (loss - at.loss) / min(20, 1 + at.step / 5)
        at.step += 1

    def _batch_shape(self) -> tuple[int, int]:
        length = schedule.window_length(self.plan, self.position.step, self.position.fraction)
        return length, self.plan.step_tokens // length
