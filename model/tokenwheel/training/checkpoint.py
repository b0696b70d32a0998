"""Saves a run, reads it back, and refuses to go on with it on other text or another recipe."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from tokenwheel.errors import InputError
from tokenwheel.recipe import Recipe
from tokenwheel.store import layout, reading
from tokenwheel.store.writing import FolderWriter
from tokenwheel.tokens.tokenizer import Tokenizer
from tokenwheel.training.plan import Plan
from tokenwheel.training.run_setup import Setup
from tokenwheel.training.state import Position, TrainState

WAY_OUT = "or start again with --overwrite"


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """Tells one corpus from another: `corpus` in the manifest."""

    bytes: int
    documents: int
    sha256: str
    held_out_sha256: str


@dataclasses.dataclass(frozen=True)
class Notes:
    """The JSON in the resume file."""

    inputs: dict[str, Any]  # the fields of Inputs
    asked: dict[str, Any]  # the fields of Recipe that the user named
    used_share: float
    expected_steps: int
    position: Position


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """An unfinished run, as its folder has it."""

    place: Path
    plan: Plan
    fingerprint: Fingerprint
    notes: Notes
    tensors: dict[str, Tensor]
    tokenizer_sha256: str | None  # the first release stored none
    base_model_sha256: str | None  # of the pretrained model, if there is one

    def restore(self, state: TrainState) -> None:
        state.position = self.notes.position
        with reading.part_of(self.place, layout.RESUME):
            for name, tensor in state.tensors().items():
                saved = self.tensors.pop(name, None)
                if saved is None or saved.shape != tensor.shape:
                    raise ValueError(f"it does not fit {layout.MANIFEST} or {layout.TOKENIZER}")
                tensor.copy_(saved)

    def require_same_tokenizer(self, tokenizer: Tokenizer) -> None:
        same_pieces = self.tokenizer_sha256 in (None, layout.tokenizer_sha256(tokenizer.pieces))
        if not same_pieces or len(tokenizer.pieces) != self.plan.pieces:
            raise InputError(
                f"{self.place / layout.TOKENIZER}: not the tokenizer that this run began with. "
                f"Put that one back, {WAY_OUT}."
            )

    def require_same_recipe(self, recipe: Recipe) -> None:
        # The plan may hold less than was asked for: a small corpus has few pieces to learn.
        require_same("recipe", dataclasses.asdict(self.plan) | self.notes.asked, recipe.named())


def save(
    writer: FolderWriter, setup: Setup, state: TrainState, network: nn.Module, resumable: bool
) -> None:
    """Writes `network` as the folder's model, with the curve and all that resuming needs."""
    position = state.position
    writer.save_curve([dataclasses.asdict(check) for check in position.curve])
    if resumable:
        notes = Notes(
            inputs=setup.inputs.as_notes(),
            asked=setup.asked.named(),
            used_share=setup.used_share,
            expected_steps=setup.expected_steps,
            position=position,
        )
        writer.save_resume(state.tensors(), json.dumps(dataclasses.asdict(notes)), setup.tokenizer)
    writer.save_weights(state.learner.standard_weights(network), setup.tokenizer)


def read(place: Path) -> Checkpoint:
    manifest = reading.read_manifest(place)
    with reading.part_of(place, layout.MANIFEST):
        plan = TypeAdapter(Plan).validate_python(manifest["recipe"])
        fingerprint = Fingerprint(**manifest["corpus"])
        base_model_sha256 = manifest.get("base_model", {}).get("sha256")
    with reading.part_of(place, layout.RESUME) as path:
        metadata = reading.read_metadata(path)
        notes = TypeAdapter(Notes).validate_python(json.loads(metadata["notes"]))
        tensors = safetensors.torch.load(path.read_bytes())  # load_file takes only UTF-8 paths
    tokenizer_sha256 = metadata.get(layout.TOKENIZER_KEY)
    return Checkpoint(place, plan, fingerprint, notes, tensors, tokenizer_sha256, base_model_sha256)


def require_same(what: str, saved: dict[str, Any], now: dict[str, Any]) -> None:
    changes = [
        f"{name} was {_shown(saved.get(name))} and is now {_shown(value)}"
        for name, value in now.items()
        if saved.get(name) != value
    ]
    if changes:
        raise InputError(
            f"Cannot resume, since the {what} has changed: {'; '.join(changes)}. "
            f"Put it back, {WAY_OUT}."
        )


def _shown(value: Any) -> str:
    if value is None:
        return "not set"
    is_hash = isinstance(value, str) and len(value) == 64 and value.isalnum()
    return value[:12] if is_hash else str(value)
