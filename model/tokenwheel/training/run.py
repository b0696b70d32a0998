"""A run that is ready for its next step, and how it is saved."""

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
    """The leading process prepares it, and sends it to the others."""

    settings: RunSettings
    planner: Planner
    tokenizer: Tokenizer
    plan: Plan
    expected_steps: int
    tokens: Tokens | Path
    used_share: float  # of the training text
    held_out: list[str]
    seen: SeenText
    leaked: float  # the share of the held-out text that stands in the training text too
    # Where a resumed run had got to:
    position: Position = field(default_factory=Position)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    def start(self, group: ProcessGroup) -> TrainState:
        """Builds this process's network and optimizer, as they were when the run was saved."""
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
        """Writes `network` as the folder's model, with the curve and all that resuming needs."""
        writer.save_curve([asdict(check) for check in self.position.curve])
        if resumable:
            notes = {
                "inputs": self.settings.inputs(),
                "asked": self.settings.recipe.named(),
                "used_share": self.used_share,
                "expected_steps": self.expected_steps,
                "position": asdict(self.position),
            }
            writer.save_resume(state.tensors(), json.dumps(notes), self.tokenizer)
        state.learner.save(network, writer)
