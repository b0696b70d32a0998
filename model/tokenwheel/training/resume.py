"""Reads a saved run, and refuses to go on with it on other text or another recipe."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import safetensors
from torch import Tensor

from tokenwheel.errors import InputError
from tokenwheel.recipe import Recipe
from tokenwheel.store import layout, reading
from tokenwheel.training.plan import Plan

WAY_OUT = "or start again with --overwrite"


@dataclasses.dataclass(frozen=True)
class SavedRun:
    plan: Plan
    fingerprint: dict[str, Any]
    notes: dict[str, Any]
    tensors: dict[str, Tensor]


def read_run(place: Path) -> SavedRun:
    manifest = reading.read_manifest(place)
    with reading.part_of(place, layout.MANIFEST):
        plan, fingerprint = Plan(**manifest["recipe"]), manifest["corpus"]
    with reading.part_of(place, layout.RESUME) as path, safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        return SavedRun(plan, fingerprint, json.loads(file.metadata()["notes"]), tensors)


def require_same(what: str, saved: dict[str, Any], now: dict[str, Any]) -> None:
    def shown(value: Any) -> str:
        return "not set" if value is None else f"{value:.12}" if _is_hash(value) else str(value)

    changes = [
        f"{name} was {shown(saved.get(name))} and is now {shown(value)}"
        for name, value in now.items()
        if saved.get(name) != value
    ]
    if changes:
        raise InputError(
            f"Cannot resume, since the {what} has changed: {'; '.join(changes)}. "
            f"Put it back, {WAY_OUT}."
        )


def _is_hash(value: Any) -> bool:
    return isinstance(value, str) and len(value) == 64 and value.isalnum()


def require_same_recipe(saved: SavedRun, recipe: Recipe) -> None:
    # The plan may hold less than was asked for: a small corpus has few pieces to learn.
    require_same("recipe", dataclasses.asdict(saved.plan) | saved.notes["asked"], recipe.named())
