"""Prepares a run: reads and splits the corpus, chooses the tokenizer, encodes, and makes a plan."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import TypeAdapter

from tokenwheel import backend
from tokenwheel.cache import WAY_OUT
from tokenwheel.corpus import builtin
from tokenwheel.corpus.corpus import HELD_OUT_LIMIT, Corpus, choose_held_out, spool
from tokenwheel.corpus.files import name_of
from tokenwheel.corpus.sources import documents_of, read_corpus
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.errors import InputError, about, file_errors, spelled
from tokenwheel.progress import Progress, counted, size_in_words
from tokenwheel.recipe import Recipe
from tokenwheel.store import hub, layout, reading
from tokenwheel.store.ready import folder_of
from tokenwheel.store.writing import FolderWriter
from tokenwheel.tokens import leaks
from tokenwheel.tokens.token_file import encode_corpus, open_tokens, tokens_folder
from tokenwheel.tokens.tokenizer import BYTE_PIECES, MIN_OCCURRENCES, Tokenizer
from tokenwheel.training import sizing
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt.planner import GPTPlanner
from tokenwheel.training.learner import Planner
from tokenwheel.training.lora.planner import LoRAPlanner
from tokenwheel.training.run import Run
from tokenwheel.training.settings import ENOUGH_TEXT, Plan, RunSettings
from tokenwheel.training.state import Position

MIN_CORPUS_BYTES = 500
MAX_VALIDATION = 1_500_000  # characters of --validation that are used


def prepare_new(
    settings: RunSettings, group: ProcessGroup, writer: FolderWriter, progress: Progress
) -> Run:
    """Prepares a new run, and writes the files of its folder that training will not change."""
    planner = open_planner(settings)
    recipe = planner.check_recipe(settings.recipe).changed(seed=seed_or_drawn(settings.recipe.seed))
    if recipe.steps is None and recipe.minutes is None:
        recipe = recipe.changed(minutes=sizing.DEFAULT_MINUTES)
    with _read(settings, planner, progress) as (corpus, held_out):
        if recipe.minutes and group.device.type == "cpu":
            readable = sizing.readable_bytes(recipe.minutes, torch.get_num_threads() * group.size)
            corpus.used_share = min(1.0, readable / corpus.training_size)
        tokenizer = planner.choose_tokenizer(corpus, recipe)
        encoded = encode_corpus(corpus, tokenizer, progress)
        seen, leaked = leaks.record_and_check(corpus, held_out)
    tokens = open_tokens(encoded)
    progress.notice(_describe(corpus, held_out, len(tokens)))
    if recipe.pieces and (learnt := len(tokenizer.pieces)) < recipe.pieces:
        progress.notice(
            f"The tokenizer has {learnt:,} pieces, not the {recipe.pieces:,} that you asked for. "
            f"A piece must occur at least {MIN_OCCURRENCES} times, and no more were found."
        )
    seconds_spent = time.monotonic() - settings.started
    plan, steps = planner.choose_plan(recipe, tokenizer, tokens, group, seconds_spent)
    manifest = {"recipe": asdict(plan), "corpus": _fingerprint(corpus, held_out), "seed": plan.seed}
    held_out_from = [settings.validation] if settings.validation else settings.data
    if builtin.is_model_written(held_out_from):
        manifest["model_written"] = True
    if all(map(builtin.name_of, held_out_from)):
        manifest["built_in_corpus"] = True
    if planner.base_model:
        manifest["base_model"] = planner.base_model
        # This hash usually goes in the weights' metadata, but here transformers writes that file.
        manifest[layout.TOKENIZER_KEY] = layout.tokenizer_sha256(tokenizer.pieces)
    elif logits := backend.edited_network(plan.shape):
        manifest["edited_network"] = logits
    writer.describe(manifest, planner.files(plan, tokenizer, manifest), held_out, seen)
    return Run(
        settings,
        planner,
        tokenizer,
        plan,
        steps,
        encoded,
        corpus.used_share,
        held_out,
        seen,
        leaked,
    )


def prepare_resumed(named: RunSettings, writer: FolderWriter, progress: Progress) -> Run:
    """Loads an unfinished run from its folder. `named` holds the resuming command's arguments."""
    place = writer.place
    manifest = reading.read_manifest(place)
    with reading.part_of(place, layout.MANIFEST):
        plan = TypeAdapter(Plan).validate_python(manifest["recipe"])
        name = layout.MANIFEST if manifest["format_version"] < 3 else layout.PRIVATE_MANIFEST
    with reading.part_of(writer.private, name) as path:
        private = json.loads(path.read_bytes())
        fingerprint = dict(private["corpus"])
        is_old = private.get("readers_version") != layout.READERS_VERSION
    with reading.part_of(writer.private, layout.RESUME) as path:
        metadata = reading.read_metadata(path)
        notes = json.loads(metadata["notes"])
        settings = named.resuming(notes["inputs"], Recipe(**notes["asked"]))
        position = TypeAdapter(Position).validate_python(notes["position"])
        used_share = float(notes["used_share"])
        steps = int(notes["expected_steps"])
        tensors = safetensors.torch.load(path.read_bytes())  # load_file takes only UTF-8 paths

    # Compare with what was asked for, since a small corpus gives the plan a smaller vocabulary.
    _require_same("recipe", asdict(plan) | notes["asked"], named.recipe.specified())
    sources = {name: settings.inputs()[name] for name in ("tokenizer", "from_model")}
    _require_same("recipe", notes["inputs"], sources)
    if "base_model" in manifest:
        planner = open_planner(settings)
        now = {"sha256": (planner.base_model or {}).get("sha256")}
        _require_same(f"model of {spelled('from_model')}", manifest["base_model"], now)
    else:
        backend.require_same_network(place, plan.shape, manifest.get("edited_network"))
        planner = GPTPlanner(reading.read_tokenizer(place))

    with _read(settings, planner, progress) as (corpus, held_out):
        found = _fingerprint(corpus, held_out)
        same_files = not named.data or named.inputs()["data"] == notes["inputs"]["data"]
        if found != fingerprint and is_old and same_files and reading.read_held_out(place):
            # An earlier release began the run, and its readers gave other text for these files.
            held_out = reading.read_held_out(place)
            corpus.held_out = leaks.spans_in(corpus, held_out)
            progress.notice(
                f"Warning: an earlier release began this run on {fingerprint['bytes']:,} bytes, "
                f"and its files now give other text ({found['bytes']:,} bytes). Going on with "
                "that, without the run's held-out text."
            )
        else:
            _require_same("corpus", fingerprint, found)
        corpus.used_share = used_share
        tokenizer = planner.choose_tokenizer(corpus, settings.recipe)
        _require_same_tokenizer(tokenizer, plan, metadata, place)
        ids = encode_corpus(corpus, tokenizer, progress)
        seen, leaked = leaks.record_and_check(corpus, held_out)
    return Run(
        settings,
        planner,
        tokenizer,
        plan,
        steps,
        ids,
        used_share,
        held_out,
        seen,
        leaked,
        position,
        tensors,
    )


def open_planner(settings: RunSettings) -> Planner:
    """Returns the Planner for a run, after loading any model or tokenizer named in `settings`."""
    tokenizer = settings.tokenizer
    from_model = settings.from_model
    if tokenizer is not None and (from_model is not None or settings.recipe.pieces):
        other = spelled("pieces" if from_model is None else "from_model")
        raise InputError(
            f"{spelled('tokenizer')} and {other} both decide the pieces. Drop one of the two."
        )
    if from_model is not None:
        with about(spelled("from_model")):
            if reading.holds_our_gpt(folder_of(from_model)):
                return GPTPlanner.from_folder(folder_of(from_model))
            return LoRAPlanner(str(from_model))
    if tokenizer == "bytes":
        return GPTPlanner(Tokenizer.learn([], BYTE_PIECES))
    if tokenizer:
        with about(spelled("tokenizer")):
            return GPTPlanner(hub.open_tokenizer(str(tokenizer)))
    return GPTPlanner()


@contextmanager
def _read(
    settings: RunSettings, planner: Planner, progress: Progress
) -> Iterator[tuple[Corpus, list[str]]]:
    """Reads the corpus into a temporary file, and yields it with the held-out documents."""
    how = settings.reading.changed(chat_template=planner.chat_template)
    held_out = None
    if settings.validation is not None:
        limit = planner.max_held_out or MAX_VALIDATION
        held_out = documents_of(settings.validation, how, limit, progress)
    folder = tokens_folder()
    with file_errors(folder, "written", WAY_OUT), tempfile.TemporaryFile(dir=folder) as file:
        with closing(read_corpus(settings.data, how, progress)) as chunks:
            corpus = spool(chunks, file, settings.max_bytes, progress)
        _require_enough(corpus.text_size, settings)
        if held_out is None:
            corpus.held_out = choose_held_out(corpus, planner.max_held_out or HELD_OUT_LIMIT)
            held_out = corpus.held_out_documents()
            if not held_out:
                raise InputError("The corpus is nearly all white space. Give it more text.")
        yield corpus, held_out


def _require_enough(size: int, settings: RunSettings) -> None:
    if size < MIN_CORPUS_BYTES:
        names = ", ".join(map(name_of, settings.data[:3]))
        problem = f"too short, with {counted(size, 'byte')} of text" if size else "no text in it"
        raise InputError(
            f"{names}: {problem}. Give at least {MIN_CORPUS_BYTES} bytes. {ENOUGH_TEXT}"
        )


def _describe(corpus: Corpus, held_out: list[str], tokens: int) -> str:
    held_out_size = size_in_words(sum(len(text.encode()) for text in held_out))
    part = ""
    if corpus.used_share < 1:
        part = f" (a {corpus.used_share:.1%} sample, as there is no time to read it all)"
    return (
        f"Read {size_in_words(corpus.text_size)} in {counted(corpus.documents, 'document')}. "
        f"Training on {counted(tokens, 'token')}{part}, with {held_out_size} held out."
    )


def _fingerprint(corpus: Corpus, held_out: list[str]) -> dict[str, Any]:
    return {
        "bytes": corpus.text_size,
        "documents": corpus.documents,
        "sha256": corpus.sha256,
        "held_out_sha256": layout.held_out_sha256(held_out),
    }


def _require_same(what: str, saved: dict[str, Any], now: dict[str, Any]) -> None:
    changes = [
        f"{name} was {_for_message(saved.get(name))} and is now {_for_message(value)}"
        for name, value in now.items()
        if saved.get(name) != value
    ]
    if changes:
        raise InputError(
            f"Cannot resume, since the {what} has changed: {'; '.join(changes)}. "
            f"Put it back, or start again with {spelled('overwrite', True)}."
        )


def _for_message(value: Any) -> str:
    if value is None:
        return "not set"
    is_hash = isinstance(value, str) and len(value) == 64 and value.isalnum()
    return value[:12] if is_hash else str(value)


def _require_same_tokenizer(
    tokenizer: Tokenizer, plan: Plan, metadata: dict[str, str], place: Path
) -> None:
    pieces = tokenizer.pieces
    if not reading.fits_tokenizer(metadata, pieces) or len(pieces) != plan.pieces:
        raise InputError(
            f"{place / layout.TOKENIZER}: not the tokenizer that this run began with. "
            f"Put that one back, or start again with {spelled('overwrite', True)}."
        )
