"""All that the training loop knows of the network that it trains."""

from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn

from tokenwheel.protocol import Ints, Model


class Batch(NamedTuple):
    """Both have a row for each window."""

    windows: Tensor  # ids: (windows, length + 1)
    noise: Tensor  # decides what dropout drops


class Learner(Protocol):
    """A network in training. The methods that take a `network` get a copy of this one."""

    @property
    def network(self) -> nn.Module:
        """The weights that require a gradient are the ones that are trained."""

    @property
    def objective(self) -> nn.Module:
        """A Batch's two tensors → the mean loss."""

    @property
    def scoring_context(self) -> int:
        """The length of the windows in which held-out text is scored."""

    def own_threads(self) -> AbstractContextManager[None]:
        """Goes around a run of steps."""

    def describe(self) -> str:
        """The model in a few words, for the user."""

    def engine(self) -> str:
        """What does the arithmetic, for the user."""

    def parameters(self) -> int:
        """The size of the model that is saved."""

    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        """Windows of the corpus → what the network is shown at this fraction of the run."""

    def update(self, lr_scale: float) -> None:
        """Applies the gradients, at this share of the full learning rates."""

    def optimizer_state(self) -> list[Tensor]:
        """The live tensors, which resuming writes into."""

    def losses(self, network: nn.Module, windows: Tensor) -> Tensor:
        """Each token's loss, on the CPU and without dropout: (windows, length)."""

    def as_model(self, network: nn.Module) -> Model:
        """For generating text."""

    def standard_weights(self, network: nn.Module) -> dict[str, Tensor]:
        """What model.safetensors is to hold."""
