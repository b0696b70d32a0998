"""tw.train."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenwheel.api.arguments import listed
from tokenwheel.errors import InputError, about
from tokenwheel.progress import SILENT, Progress
from tokenwheel.recipe import Recipe
from tokenwheel.settings import require_whole
from tokenwheel.text.files import Source, read_toml
from tokenwheel.text.sources import corpus_name

if TYPE_CHECKING:
    from tokenwheel.training.run import Trained


def train(
    data: Source | Sequence[Source] | None = None,
    *,
    out: str | Path | None = None,
    validation: Source | None = None,
    config: Source | None = None,
    resume: bool = False,
    overwrite: bool = False,
    tokenizer: str | Path | None = None,
    from_model: str | Path | None = None,
    text_column: str | None = None,
    lines: bool = False,
    encoding: str = "utf-8",
    max_bytes: int | None = None,
    device: str | None = None,
    progress: Progress = SILENT,
    _started: float | None = None,
    **recipe: Any,
) -> Trained:
    """Trains a model on `data` and writes its folder. `recipe` takes `minutes`, `steps`, `seed`
    and the other keys of a recipe file, and overrides those in `config`."""
    started, sources = _started or time.monotonic(), listed(data)
    if resume and overwrite:
        raise InputError("--resume goes on with a run and --overwrite starts again. Give only one.")
    if max_bytes is not None:
        require_whole("max_bytes", max_bytes, 1, 10**15)
    settings = _recipe(config, encoding, recipe)

    from tokenwheel.training import run
    from tokenwheel.training.job import Inputs, Job

    named_tokenizer = None if tokenizer is None else str(tokenizer)
    inputs = Inputs(
        tuple(sources),
        validation,
        max_bytes,
        named_tokenizer,
        from_model,
        encoding,
        text_column,
        lines,
    )
    folder = Path("runs", corpus_name(sources)) if out is None else Path(out)
    if folder.is_dir() and any(os.path.isdir(name) and folder.samefile(name) for name in sources):
        raise InputError(f"{folder}: this is the corpus. Give --out a folder of its own.")
    return run.train(Job(inputs, settings, folder, resume, overwrite, device, started), progress)


def _recipe(config: Source | None, encoding: str, flags: dict[str, Any]) -> Recipe:
    named, base = Recipe(**flags).named(), {}
    if config is not None:
        table = read_toml(config, encoding)
        with about(config):
            base = Recipe(**table).named()
    if named.keys() & {"minutes", "steps"}:  # either flag replaces the file's budget
        base = {key: value for key, value in base.items() if key not in ("minutes", "steps")}
    recipe = Recipe(**base | named)
    if recipe.minutes and recipe.steps:
        raise InputError("minutes and steps both set the length of the run. Give only one.")
    return recipe
