"""All that preparing a run knows of the model that it starts from."""

from typing import Any, Protocol

import torch

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.corpus.records.conversations import ChatTemplate
from tokenwheel.recipe import Recipe
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.learner import Learner
from tokenwheel.training.plan import Plan


class Origin(Protocol):
    """The leader opens it, and sends it to the other processes."""

    @property
    def chat_template(self) -> ChatTemplate | None:
        """How the model wants conversations written."""

    @property
    def most_held_out(self) -> int | None:
        """Bytes, where scoring is slow."""

    @property
    def base_model(self) -> dict[str, str] | None:
        """For the manifest: the name and the fingerprint of a pretrained model."""

    def settle(self, recipe: Recipe) -> Recipe:
        """The recipe with what the model fixes, or an InputError where the two clash."""

    def tokenizer_for(self, corpus: Corpus, recipe: Recipe) -> Tokenizer: ...

    def plan(
        self,
        recipe: Recipe,
        tokenizer: Tokenizer,
        tokens: Tokens,
        group: ProcessGroup,
        spent: float,
    ) -> tuple[Plan, int]:
        """A plan that fits in memory, and its likely steps. `spent` seconds have gone."""

    def files(self, plan: Plan, tokenizer: Tokenizer, manifest: dict[str, Any]) -> dict[str, str]:
        """The folder's files that transformers reads, but for the weights."""

    def learner(
        self, plan: Plan, tokenizer: Tokenizer, tokens: Tokens, device: torch.device
    ) -> Learner: ...
