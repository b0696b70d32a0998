"""The state of a training run that changes from step to step."""

import copy
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tokenwheel.tokens.token_file import Tokens
from tokenwheel.training import batches, schedule
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.learner import Batch, Learner
from tokenwheel.training.settings import Plan

RECENT_STEPS = 20  # the loss that is shown is a mean over about this many


@dataclass
class Check:
    """One evaluation on the held-out text. It is saved as a line of metrics.jsonl."""

    step: int
    seconds: float
    loss: float | None
    bits_per_byte: float


@dataclass
class Position:
    """The progress of a run, which is saved so that the run can resume."""

    step: int = 0
    fraction: float = 0.0
    seconds: float = 0.0
    drawn: dict[int, int] = field(default_factory=dict)  # the windows trained on, by their length
    loss: float | None = None  # a moving average over the recent steps
    best_score: float | None = None  # the lowest held-out bits per byte so far
    best_step: int = 0
    curve: list[Check] = field(default_factory=list)
    samples: list[dict[str, Any]] = field(default_factory=list)  # each with its step and text

    @property
    def tokens(self) -> int:
        return sum(length * count for length, count in self.drawn.items())

    def advance(self, batch: Batch, loss: float) -> None:
        length = batch.windows.shape[1] - 1
        self.drawn[length] = self.drawn.get(length, 0) + len(batch.windows)
        if self.loss is None:
            self.loss = loss
        span = min(RECENT_STEPS, 1 + self.step / 5)  # short at first, when the loss falls fast
        self.loss += (loss - self.loss) / span
        self.step += 1


class TrainState:
    """The learner, the data and the progress of a run, with two copies of the network.

    `average` is a running average of the trained weights, which is what is evaluated and saved.
    `best` is a copy of `average` from when its held-out loss was lowest.
    """

    def __init__(self, learner: Learner, plan: Plan, tokens: Tokens, group: ProcessGroup) -> None:
        self.learner = learner
        self.plan = plan
        self.tokens = tokens
        self.group = group
        self.position = Position()
        network = learner.network
        self.names = [name for name, weight in network.named_parameters() if weight.requires_grad]
        self.average = _copy_of(network)
        self.best = _copy_of(network)
        self.weights = self._weights_of(network)
        self.average_weights = self._weights_of(self.average)
        self.objective = group.wrap_ddp(learner.objective, learner.uses_every_weight)

    def next_batch(self) -> Batch:
        """Returns this step's batch, which depends only on the seed and the run's progress."""
        plan = self.plan
        position = self.position
        length = schedule.window_length(plan, position.step, position.fraction)
        first = position.drawn.get(length, 0)
        count = int(plan.step_tokens * schedule.batch_scale(plan, position.fraction)) // length
        count = max(count, self.group.size * plan.accumulate)  # a window for each micro-batch
        ids = batches.windows(self.tokens, length, first, count, plan.seed)
        rng = np.random.default_rng([plan.seed, position.step])
        return self.learner.make_batch(ids, position.fraction, rng)

    def micro_batches(self, batch: Batch) -> Iterator[tuple[Batch, float]]:
        """Yields this process's micro-batches, each with the factor to multiply its loss by.

        Every process draws the whole batch and takes its own parts, so the data does not depend on
        the number of processes.
        """
        group = self.group
        count = group.size * self.plan.accumulate
        parts = map(Batch, batch.windows.tensor_split(count), batch.noise.tensor_split(count))
        *earlier, last = [
            (part, len(part.windows) * group.size / len(batch.windows))
            for part in list(parts)[group.rank :: group.size]
        ]
        # DistributedDataParallel should send the gradients only once, with the last part.
        with getattr(self.objective, "no_sync", nullcontext)():
            yield from earlier
        yield last

    @torch.no_grad()
    def keep_average_as_best(self) -> None:
        for best, average in zip(self._weights_of(self.best), self.average_weights, strict=True):
            best.copy_(average)

    def tensors(self) -> dict[str, Tensor]:
        """Returns the tensors that a checkpoint stores, by name.

        They are not copies, so writing saved values into them restores the run.
        """
        networks = {"network": self.learner.network, "average": self.average, "best": self.best}
        tensors = {}
        for role, network in networks.items():
            for name in self.names:
                tensors[f"{role}.{name}"] = network.get_parameter(name).detach()
        for index, tensor in enumerate(self.learner.optimizer_state):
            tensors[f"optimizer.{index}"] = tensor
        return tensors

    def _weights_of(self, network: nn.Module) -> list[Tensor]:
        return [network.get_parameter(name) for name in self.names]


def _copy_of(network: nn.Module) -> nn.Module:
    """Returns a copy of the network for evaluation. Frozen weights are shared, not copied."""
    shared = {id(weight): weight for weight in network.parameters() if not weight.requires_grad}
    return copy.deepcopy(network, shared).requires_grad_(False).eval()
