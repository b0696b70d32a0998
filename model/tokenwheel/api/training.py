"""The public function `tw.train`, and the checks of its arguments."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from tokenwheel.corpus import builtin
from tokenwheel.corpus.files import Source, name_of, read_toml
from tokenwheel.corpus.names import corpus_name
from tokenwheel.corpus.preview import Preview, preview_of
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.sources import read_corpus
from tokenwheel.errors import InputError, about, spelled
from tokenwheel.progress import SILENT, Progress
from tokenwheel.recipe import Recipe
from tokenwheel.settings import Flag, listed, require_whole
from tokenwheel.store import layout
from tokenwheel.store.outputs import names_file
from tokenwheel.training.settings import RunSettings

if TYPE_CHECKING:
    from tokenwheel.training.report import Trained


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
    **more: Any,
) -> Trained | Preview:
    """Trains a model on `data`, writes its folder, and returns a `Trained` summary.

    `more` takes two kinds of keywords. Some say how to read the data, such as `lines` and
    `text_column`. The others are keys of a recipe, such as `minutes`, `steps` and `seed`, and they
    override those in the file `config`. With `preview`, nothing is trained and the result is a
    `Preview` of the text.
    """
    if resume and (overwrite or preview):
        other = spelled("overwrite" if overwrite else "preview", True)
        raise InputError(
            f"{spelled('resume', True)} continues a run, and {other} is for a new one. "
            "Give only one."
        )
    if max_bytes is not None:
        max_bytes = require_whole("max_bytes", max_bytes, 1, 10**15)
    reading = Reading.from_keywords(
        {name: more.pop(name, None) for name in Reading.marked_with(Flag)}
    )
    recipe = _recipe(config, reading.encoding, more)
    sources = listed(data) or ([] if resume else [builtin.DEFAULT])
    for source in sources:
        _require_no_recipe(source, reading.encoding)
    is_sums = [builtin.name_of(source) for source in sources] == ["sums"]
    if is_sums and not (tokenizer or from_model or recipe.pieces or resume):
        tokenizer = "bytes"  # learnt tokens would hide the digits inside numbers
    settings = RunSettings(
        data=sources,
        validation=validation,
        max_bytes=max_bytes,
        tokenizer=tokenizer,
        from_model=from_model,
        reading=reading,
        recipe=recipe,
        folder=Path("runs", corpus_name(sources)) if out is None else Path(out),
        resume=resume,
        overwrite=overwrite,
        device=device,
        started=_started or time.monotonic(),
    )
    if preview:
        return _preview(settings, progress)
    _require_inputs_not_overwritten(settings.folder, [*sources, validation, config])

    from tokenwheel.training import loop

    return loop.train(settings, progress)


def _require_no_recipe(source: Source, encoding: str) -> None:
    if not (str(source).lower().endswith(".toml") and os.path.isfile(source)):
        return
    try:
        keys = read_toml(source, encoding).keys()
    except InputError:  # then it is just text
        return
    if keys & Recipe.model_fields.keys():
        raise InputError(
            f"{source}: this is a recipe, not text to learn from. "
            f"Give {spelled('config', str(source))}."
        )


def _require_inputs_not_overwritten(folder: Path, inputs: list[Source | None]) -> None:
    places = folder, layout.private_folder(folder)
    replaced = [place / file for place in places for file in layout.FILES]
    for name in map(str, filter(None, inputs)):
        if any(os.path.isdir(name) and os.path.isdir(at) and at.samefile(name) for at in places):
            raise InputError(
                f"{name}: this is the corpus. Give {spelled('out')} a folder of its own."
            )
        if any(os.path.exists(path) and names_file(name, path) for path in replaced):
            raise InputError(
                f"{name}: this run would replace it. Copy it, or give another {spelled('out')}."
            )


def _preview(settings: RunSettings, progress: Progress) -> Preview:
    reading = settings.reading
    if settings.from_model is not None:
        from tokenwheel.training.preparation import open_planner

        reading = reading.changed(chat_template=open_planner(settings).chat_template)
    with closing(read_corpus(settings.data, reading, progress)) as chunks:
        shown = preview_of(chunks, settings.max_bytes, progress)
    if not shown.bytes:
        names = ", ".join(map(name_of, settings.data[:3]))
        raise InputError(f"{names}: no text in it. Check the files, and the flags that read them.")
    if settings.validation is not None:
        held_out = preview_of(read_corpus([settings.validation], reading, SILENT), None, SILENT)
        progress.notice(f"{name_of(settings.validation)}: {held_out.amount}, to be held out.")
    return shown


def _recipe(config: Source | None, encoding: str, flags: dict[str, Any]) -> Recipe:
    named = Recipe(**flags).specified()
    base = {}
    if config is not None:
        table = read_toml(config, encoding)
        with about(config):
            base = Recipe(**table).specified()
    if named.keys() & {"minutes", "steps"}:  # either flag replaces the file's budget
        base = {key: value for key, value in base.items() if key not in ("minutes", "steps")}
    recipe = Recipe(**base | named)
    if recipe.minutes and recipe.steps:
        raise InputError("minutes and steps both set the length of the run. Give only one.")
    return recipe
