"""What differs between training our GPT (gpt/) and fine-tuning a pretrained model (lora/)."""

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
    """Both have a row for each window."""

    windows: Tensor  # ids: (windows, length + 1)
    noise: Tensor  # decides what dropout drops


class Learner(ABC):
    """A model in training.

    The leading process opens it, has it choose a tokenizer and a plan, and sends it to the others.
    Each then builds it. The methods that take a `network` get a copy of the one that is trained.
    """

    chat_template: ChatTemplate | None = None  # how the model wants conversations written
    most_held_out: int | None = None  # bytes, where scoring is slow
    base_model: dict[str, str] | None = None  # the name and fingerprint of a pretrained model

    uses_every_weight = True  # in each step

    tokenizer: Tokenizer  # from `choose_tokenizer` on

    # From `build` on:
    network: nn.Module  # the weights that require a gradient are the ones that are trained
    objective: nn.Module  # a Batch's two tensors → the mean loss
    parameters: int  # of the model that is saved
    scoring_context: int  # the length of the windows in which held-out text is scored

    @abstractmethod
    def settle(self, recipe: Recipe) -> Recipe:
        """Returns the recipe with what the model fixes. Raises InputError where the two clash."""

    @abstractmethod
    def choose_tokenizer(self, corpus: Corpus, recipe: Recipe) -> None:
        """Sets `tokenizer`."""

    @abstractmethod
    def choose_plan(
        self, recipe: Recipe, tokens: Tokens, group: ProcessGroup, spent: float
    ) -> tuple[Plan, int]:
        """Returns a plan that fits in memory, and its likely steps. `spent` seconds have gone."""

    @abstractmethod
    def files(self, plan: Plan, manifest: dict[str, Any]) -> dict[str, str]:
        """Returns the folder's files that transformers reads, but for the weights."""

    @abstractmethod
    def build(self, plan: Plan, tokens: Tokens, device: torch.device) -> None:
        """Makes the network and its optimizer."""

    def own_threads(self) -> AbstractContextManager[None]:
        """Goes around a run of steps."""
        return nullcontext()

    @abstractmethod
    def describe(self) -> tuple[str, str]:
        """Returns the model, and what does the arithmetic, each in a few words."""

    @abstractmethod
    def make_batch(self, ids: Ints, fraction: float, rng: np.random.Generator) -> Batch:
        """Turns windows of the corpus into what the network sees at this fraction of the run."""

    @abstractmethod
    def update(self, lr_scale: float) -> None:
        """Applies the gradients, at this share of the full learning rates."""

    @abstractmethod
    def optimizer_state(self) -> list[Tensor]:
        """Returns the live tensors, which resuming writes into."""

    @abstractmethod
    def losses(self, network: nn.Module, windows: Tensor) -> Tensor:
        """Returns each token's loss, on the CPU and without dropout: (windows, length)."""

    @abstractmethod
    def as_model(self, network: nn.Module) -> Model:
        """Wraps the network for generating text."""

    @abstractmethod
    def save(self, network: nn.Module, writer: FolderWriter) -> None:
        """Writes the network's weights, under the names that transformers uses."""
