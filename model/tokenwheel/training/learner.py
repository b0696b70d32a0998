"""The interfaces shared by training our GPT (gpt/) and fine-tuning a pretrained model (lora/).

Each kind of training has a Planner, which chooses the hyperparameters, and a Learner, which holds
the network that is trained.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.corpus.records.conversations import ChatTemplate
from tokenwheel.protocol import Ints, Model
from tokenwheel.recipe import Recipe
from tokenwheel.store.writing import FolderWriter
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.settings import Plan


class Batch(NamedTuple):
    """The token windows for one training step, and random numbers that set their dropout masks."""

    windows: Tensor  # token ids: (windows, length + 1)
    noise: Tensor  # one row for each window, which determines its dropout masks


class Learner(ABC):
    """A network that is being trained, with its loss and its optimizer.

    The methods that take a `network` are given a copy, such as the running average of the weights.
    """

    network: nn.Module  # the weights that require a gradient are the ones that are trained
    objective: nn.Module  # takes a Batch and the look-ahead fraction, and returns the mean loss
    optimizer_state: list[Tensor]  # the optimizer's own tensors, which resuming writes into
    parameters: int  # how many the saved model has
    scoring_context: int  # the length of the windows in which held-out text is scored
    description: str  # of the model, in a few words
    engine: str  # what does the arithmetic, such as "torch"
    uses_every_weight = True  # whether every trained weight gets a gradient in every step

    def own_threads(self) -> AbstractContextManager[None]:
        """Returns a context manager that pauses torch's threads if the C kernels do the work."""
        return nullcontext()

    @abstractmethod
    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        """Applies data augmentation to the token windows `ids`, and returns them as a Batch.

        `fraction` is how much of the run is done, from 0 to 1.
        """

    @abstractmethod
    def update(self, lr_scale: float) -> None:
        """Takes one optimizer step, with the learning rates multiplied by `lr_scale`."""

    @abstractmethod
    def losses(self, network: nn.Module, windows: Tensor) -> Tensor:
        """Returns each token's loss without dropout, as a CPU tensor of (windows, length)."""

    @abstractmethod
    def as_model(self, network: nn.Module) -> Model:
        """Wraps the network as a Model that can generate text."""

    @abstractmethod
    def save(self, network: nn.Module, writer: FolderWriter) -> None:
        """Writes the network's weights, under the names that transformers uses."""


class Planner(ABC):
    """Chooses the tokenizer and the hyperparameters for one kind of model, and builds its Learner.

    In distributed training, the process of rank 0 makes the choices, and sends both the choices and
    this object to the other processes. Each process then calls `build`.
    """

    chat_template: ChatTemplate | None = None  # formats the conversations in a corpus
    max_held_out: int | None = None  # in bytes, for a model that is slow to evaluate
    base_model: dict[str, str] | None = None  # the name and fingerprint of a pretrained model

    @abstractmethod
    def check_recipe(self, recipe: Recipe) -> Recipe:
        """Validates the training settings, and fills in those that the initial model determines."""

    @abstractmethod
    def choose_tokenizer(self, corpus: Corpus, recipe: Recipe) -> Tokenizer:
        """Returns the model's tokenizer, which may be learnt from the corpus."""

    @abstractmethod
    def choose_plan(
        self,
        recipe: Recipe,
        tokenizer: Tokenizer,
        tokens: Tokens,
        group: ProcessGroup,
        seconds_spent: float,
    ) -> tuple[Plan, int]:
        """Chooses hyperparameters that fit the free memory and the time left.

        Returns them together with the expected number of training steps.
        """

    @abstractmethod
    def files(self, plan: Plan, tokenizer: Tokenizer, manifest: dict[str, Any]) -> dict[str, str]:
        """Returns the text of the model folder's config and tokenizer files, by file name."""

    @abstractmethod
    def build(
        self, plan: Plan, tokenizer: Tokenizer, tokens: Tokens, device: torch.device
    ) -> Learner:
        """Builds the network and its optimizer on the device."""
