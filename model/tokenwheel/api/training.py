"""tw.train."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from tokenwheel.api.arguments import listed
from tokenwheel.corpus.builtin import sums
from tokenwheel.corpus.files import Source, name_of, read_toml
from tokenwheel.corpus.preview import Preview, preview_of
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.records.conversations import ChatTemplate
from tokenwheel.corpus.sources import corpus_name, read_corpus
from tokenwheel.errors import InputError, about
from tokenwheel.progress import SILENT, Progress
from tokenwheel.recipe import Recipe
from tokenwheel.settings import Flag, require_whole
from tokenwheel.store import layout
from tokenwheel.training.job import Inputs, Job

if TYPE_CHECKING:
    from tokenwheel.training.run import Trained


@overload
def train(
    data: Source | Sequence[Source] | None = None, *, preview: Literal[False] = False, **more: Any
) -> Trained: ...
@overload
def train(
    data: Source | Sequence[Source] | None = None, *, preview: Literal[True], **more: Any
) -> Preview: ...
def train(
    data: Source | Sequence[Source] | None = None,
    *,
    out: str | Path | None = None,
    preview: bool = False,
    validation: Source | None = None,
    config: Source | None = None,
    resume: bool = False,
    overwrite: bool = False,
    tokenizer: str | Path | None = None,
    from_model: str | Path | None = None,
    max_bytes: int | None = None,
    device: str | None = None,
    progress: Progress = SILENT,
    _started: float | None = None,
    **recipe: Any,
) -> Trained | Preview:
    """Trains a model on `data` and writes its folder. `recipe` takes `minutes`, `steps`, `seed`
    and the other keys of a recipe file, and overrides those in `config`. Returns a `Trained`;
    with `preview` it trains nothing, and returns a `Preview` of the text."""
    started = _started or time.monotonic()
    sources = listed(data)
    if resume and overwrite:
        raise InputError("--resume goes on with a run and --overwrite starts again. Give only one.")
    if resume and preview:
        raise InputError("--preview shows the text of a new run. Drop --resume.")
    if max_bytes is not None:
        require_whole("max_bytes", max_bytes, 1, 10**15)
    reading = Reading.from_keywords(
        {name: recipe.pop(name, None) for name in Reading.marked_with(Flag)}
    )
    settings = _recipe(config, reading.encoding, recipe)
    chooses_pieces = tokenizer or from_model or settings.pieces
    if sources == [sums.NAME] and not os.path.exists(sums.NAME) and not (chooses_pieces or resume):
        tokenizer = "bytes"  # learnt pieces would hide the digits inside numbers
    inputs = Inputs(
        data=tuple(sources),
        validation=validation,
        max_bytes=max_bytes,
        tokenizer=None if tokenizer is None else str(tokenizer),
        from_model=from_model,
        **dict(reading),
    )
    if preview:
        return _preview(inputs, progress)
    folder = Path("runs", corpus_name(sources)) if out is None else Path(out)
    if os.path.isdir(folder) and any(
        os.path.isdir(name) and folder.samefile(name) for name in sources
    ):
        raise InputError(f"{folder}: this is the corpus. Give --out a folder of its own.")
    for name in (*sources, validation, config):
        path = Path(os.path.realpath(name)) if name and os.path.isfile(name) else None
        if path and path.name in layout.FILES and path.parent == Path(os.path.realpath(folder)):
            raise InputError(f"{name}: this run would replace it. Copy it, or give another --out.")

    from tokenwheel.training import run

    return run.train(Job(inputs, settings, folder, resume, overwrite, device, started), progress)


def _preview(inputs: Inputs, progress: Progress) -> Preview:
    if inputs.from_model is not None:
        inputs = inputs.with_chat_template(_chat_template_of(inputs.from_model))
    chunks = read_corpus(inputs.data, inputs, progress)
    shown = preview_of(chunks, inputs.max_bytes, progress)
    if not shown.bytes:
        names = ", ".join(map(name_of, inputs.data[:3])) or "The corpus"
        raise InputError(f"{names}: no text in it. Check the files, and the flags that read them.")
    if inputs.validation is not None:
        held_out = preview_of(read_corpus([inputs.validation], inputs, SILENT), None, SILENT)
        progress.notice(f"{name_of(inputs.validation)}: {held_out.amount}, to be held out.")
    return shown


def _chat_template_of(model: Source) -> ChatTemplate | None:
    from tokenwheel.store import reading
    from tokenwheel.training.lora.origin import PretrainedOrigin

    with about("--from"):
        if reading.holds_our_gpt(Path(model)):
            return None
        return PretrainedOrigin(str(model)).chat_template


def _recipe(config: Source | None, encoding: str, flags: dict[str, Any]) -> Recipe:
    named = Recipe(**flags).named()
    base = {}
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
