"""A prepared training run, and how it is started and saved."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from torch import Tensor, nn

from tokenwheel.store import layout, reading
from tokenwheel.store.writing import FolderWriter
from tokenwheel.tokens.seen import SeenText
from tokenwheel.tokens.token_file import Tokens, open_tokens
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.learner import Planner
from tokenwheel.training.settings import Plan, RunSettings
from tokenwheel.training.state import Position, TrainState


@dataclass
class Run:
    """Everything that a process needs to start or resume training, such as the tokenized corpus."""

    settings: RunSettings
    planner: Planner
    tokenizer: Tokenizer
    plan: Plan
    expected_steps: int
    tokens: Tokens | Path
    used_share: float  # the fraction of the training text that was tokenized
    held_out: list[str]
    seen: SeenText
    leaked: float  # the fraction of the held-out text that also occurs in the training text
    # A resumed run has its saved progress and checkpoint here.
    position: Position = field(default_factory=Position)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def start(self, group: ProcessGroup) -> TrainState:
        """Builds this process's network and optimizer, and restores their state when resuming."""
        tokens = open_tokens(group.share_tokens(self.tokens))
        learner = self.planner.build(self.plan, self.tokenizer, tokens, group.device)
        state = TrainState(learner, self.plan, tokens, group)
        state.position = self.position
        if self.settings.resume:
            with reading.part_of(layout.private_folder(self.settings.folder), layout.RESUME):
                for name, tensor in state.tensors().items():
                    saved = self.tensors.pop(name, None)
                    if saved is None or saved.shape != tensor.shape:
                        raise ValueError(f"it does not fit {layout.MANIFEST} or {layout.TOKENIZER}")
                    tensor.copy_(saved)
        return state

    def save(
        self, writer: FolderWriter, state: TrainState, network: nn.Module, resumable: bool
    ) -> None:
        """Saves `network` and the loss curve, and also a checkpoint of `state` if `resumable`."""
        writer.save_curve([asdict(check) for check in self.position.curve])
        if resumable:
            notes = {
                "inputs": self.settings.inputs(),
                "asked": self.settings.recipe.specified(),
                "used_share": self.used_share,
                "expected_steps": self.expected_steps,
                "position": asdict(self.position),
            }
            writer.save_resume(state.tensors(), json.dumps(notes), self.tokenizer)
        state.learner.save(network, writer)
