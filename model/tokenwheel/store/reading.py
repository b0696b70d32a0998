"""Opens one of our model folders, or says in a line what is wrong with it."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from tokenwheel.errors import InputError, first_line
from tokenwheel.network.gpt import GPT
from tokenwheel.network.shape import Shape
from tokenwheel.store import layout, qwen3
from tokenwheel.text.tokenizer import Tokenizer


def locate(folder: Path, name: str) -> Path:
    """A file of the folder's current model, even if a replacement was cut short half-way."""
    moving = folder / layout.READY / name
    return moving if moving.exists() else folder / name


def is_ours(folder: Path) -> bool:
    return locate(folder, layout.MANIFEST).exists()


def has_weights(folder: Path) -> bool:
    return locate(folder, layout.WEIGHTS).exists()


@contextmanager
def part_of(folder: Path, name: str) -> Iterator[Path]:
    """Whatever goes wrong while reading this file means that it is damaged."""
    way_out = "Copy the folder again, or train again with --overwrite."
    try:
        yield locate(folder, name)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{folder / name}: missing from the model folder. {way_out}") from error
    except Exception as error:  # tokenizers raises bare Exception
        raise InputError(f"{folder / name}: damaged ({first_line(error)}). {way_out}") from error


def read_manifest(folder: Path) -> dict[str, Any]:
    with part_of(folder, layout.MANIFEST) as path:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        if manifest["format_version"] > layout.FORMAT_VERSION:
            raise InputError(
                f"{folder}: written in format {manifest['format_version']}, newer than the "
                f"{layout.FORMAT_VERSION} that this release reads. Upgrade tokenwheel."
            )
    return manifest


def read_tokenizer(folder: Path) -> Tokenizer:
    with part_of(folder, layout.TOKENIZER_CONFIG) as path:
        end_token = json.loads(path.read_bytes())["eos_token"]
    with part_of(folder, layout.TOKENIZER) as path:
        return Tokenizer(path.read_text("utf-8"), end_token)


def read_shape(folder: Path) -> Shape:
    with part_of(folder, layout.CONFIG) as path:
        shape = qwen3.shape_of(json.loads(path.read_bytes()))
        if not all(type(size) is int and size > 0 for size in vars(shape).values()):
            raise ValueError("a size is not a positive whole number")
    return shape


def read_jsonl(folder: Path, name: str) -> list[dict[str, Any]]:
    with part_of(folder, name) as path:
        return [dict(json.loads(line)) for line in path.read_bytes().splitlines() if line.strip()]


def read_held_out(folder: Path) -> list[str]:
    if not locate(folder, layout.VALIDATION).exists():  # removed before the folder was shared
        return []
    with part_of(folder, layout.VALIDATION):
        return ["" + record["text"] for record in read_jsonl(folder, layout.VALIDATION)]


@dataclass(frozen=True)
class Stored:
    network: GPT
    tokenizer: Tokenizer
    held_out: list[str]


def read_model(folder: Path) -> Stored:
    if not is_ours(folder):
        raise InputError(
            f"{folder}: not a folder that tokenwheel trained. Check the path; "
            "a pretrained model will not do here."
        )
    read_manifest(folder)
    if not has_weights(folder):
        raise InputError(
            f"{folder}: there is no model yet ({layout.WEIGHTS} is missing). Let training finish, "
            f"or run it again with --out {shlex.quote(str(folder))}."
        )
    shape, tokenizer = read_shape(folder), read_tokenizer(folder)
    with part_of(folder, layout.WEIGHTS) as path:
        saved = safetensors.torch.load_file(path)
        if not 0 < shape.matrix_parameters < sum(weight.numel() for weight in saved.values()):
            raise ValueError(f"it does not fit {layout.CONFIG}")
        network = GPT(shape).requires_grad_(False)
        weights = qwen3.standard_weights(network)
        if {k: v.shape for k, v in saved.items()} != {k: v.shape for k, v in weights.items()}:
            raise ValueError(f"it does not fit {layout.CONFIG}")
        if len(tokenizer.pieces) != shape.pieces:
            raise ValueError(f"it does not fit {layout.TOKENIZER}")
        for name, weight in weights.items():
            if not torch.isfinite(weight.copy_(saved[name])).all():
                raise ValueError("it holds NaN or infinite weights")
    return Stored(network, tokenizer, read_held_out(folder))
