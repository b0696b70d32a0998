"""One step of training: take a batch, measure the loss, go backward, and update the weights."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from tokenwheel.training import schedule
from tokenwheel.training.learner import Batch
from tokenwheel.training.state import TrainState


def train_step(state: TrainState) -> float:
    """Learns from the next batch, and returns its loss. A loss of NaN changes no weight."""
    batch = state.next_batch()
    loss = forward_backward(state, batch)
    if math.isfinite(loss):
        optimizer_step(state)
        state.position.advance(batch, loss)
    return loss


def next_token_losses(
    network: Callable[[Tensor], Tensor], windows: Tensor, look_ahead: float = 0.0
) -> Tensor:
    """Returns the loss at each position, which is −log(the share given to the true next piece)."""
    inputs = windows[:, :-1]
    targets = windows[:, 1:]  # the same text, one place on
    logits = network(inputs)  # (windows, time, pieces)
    losses = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    losses = losses.view(targets.shape)
    if look_ahead:  # only early in a run
        losses = with_look_ahead(losses, logits, targets, look_ahead)
    return losses


def with_look_ahead(losses: Tensor, logits: Tensor, targets: Tensor, share: float) -> Tensor:
    """Adds a second goal to the losses: predicting the piece that comes after the next one.

    The values of the losses stay the same, but a fraction `share` of their gradient comes from the
    second goal. Early in training, a network learns more from two goals (Gloeckle et al. 2024).
    """
    after_next = functional.cross_entropy(logits[:, :-1].mT, targets[:, 1:], reduction="none")
    change = share * (after_next - losses[:, :-1])
    change = functional.pad(change, (0, 1))  # the last position has no piece after next
    return losses + (change - change.detach())  # this adds zero, but keeps the gradient


def forward_backward(state: TrainState, batch: Batch) -> float:
    """Returns the batch's mean loss, and leaves each weight's gradient in `weight.grad`."""
    look_ahead = schedule.look_ahead(state.plan, state.position.fraction)
    total = 0.0
    for micro_batch, share in state.micro_batches(batch):  # just one, unless memory is short
        # The objective calls next_token_losses on the network, with dropout, and takes the mean.
        loss = share * state.objective(micro_batch, look_ahead)
        loss.backward()  # adds to the gradients
        total += loss.item()
    return state.group.mean(total)  # over the processes, if there are several


@torch.no_grad()
def optimizer_step(state: TrainState) -> None:
    """Moves each weight a little in the direction that lowers the loss."""
    position = state.position
    # Each step is noisy, so a running average of the weights is the better model.
    for average, weight in zip(state.average_weights, state.weights, strict=True):
        average.lerp_(weight, schedule.averaging_rate(position.step))
    lr_scale = schedule.lr_scale(position.step, position.fraction)
    state.learner.update(lr_scale)
    state.learner.network.zero_grad()
