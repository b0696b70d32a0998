"""One step of training: take a batch, measure the loss, go backward, and update the weights."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from tokenwheel.training import schedule
from tokenwheel.training.learner import Batch
from tokenwheel.training.state import TrainState


def next_token_losses(network: Callable[[Tensor], Tensor], windows: Tensor) -> Tensor:
    """How surprised the network is by each id, given those before it: −log of its probability."""
    inputs = windows[:, :-1]
    targets = windows[:, 1:]  # the same text, one place on
    logits = network(inputs)  # (windows, time, pieces)
    losses = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return losses.view(targets.shape)


def train_step(state: TrainState) -> float:
    """Learns from the next batch, and returns its loss. A loss of NaN changes no weight."""
    batch = state.next_batch()
    loss = forward_backward(state, batch)
    if math.isfinite(loss):
        optimizer_step(state)
        state.position.advance(batch, loss)
    return loss


def forward_backward(state: TrainState, batch: Batch) -> float:
    """Returns the batch's mean loss, and leaves its slope along each weight in `weight.grad`."""
    total = 0.0
    for micro_batch, share in state.micro_batches(batch):  # just one, unless memory is short
        loss = share * state.objective(*micro_batch)  # the mean of next_token_losses
        loss.backward()  # adds to the gradients
        total += loss.item()
    return state.group.mean(total)  # over the processes, if there are several


@torch.no_grad()
def optimizer_step(state: TrainState) -> None:
    """Moves each weight a little way down its slope."""
    position = state.position
    # Each step is noisy, so a running average of the weights is the better model.
    for average, weight in zip(state.average_weights, state.weights, strict=True):
        average.lerp_(weight, schedule.averaging_rate(position.step))
    lr_scale = schedule.lr_scale(position.step, position.fraction)
    state.learner.update(lr_scale)
    state.learner.network.zero_grad()
