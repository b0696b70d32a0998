"""Everything before the first step: read, hold out, learn the tokenizer, encode, and plan."""

import dataclasses
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.corpus.builtin import is_model_written
from tokenwheel.corpus.corpus import HELD_OUT_LIMIT, Corpus, choose_held_out, spool
from tokenwheel.corpus.files import name_of
from tokenwheel.corpus.sources import documents_of, read_corpus
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.errors import InputError, about, file_errors
from tokenwheel.progress import Progress, counted, size_in_words
from tokenwheel.recipe import Recipe
from tokenwheel.store import hub, layout, reading
from tokenwheel.store.writing import FolderWriter
from tokenwheel.tokens.seen import remember
from tokenwheel.tokens.token_file import open_tokens, token_file
from tokenwheel.tokens.tokenizer import BYTE_PIECES, Tokenizer
from tokenwheel.training import checkpoint, sizing
from tokenwheel.training.checkpoint import Checkpoint, Fingerprint
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt.origin import GPTOrigin
from tokenwheel.training.job import Inputs, Job
from tokenwheel.training.lora.origin import PretrainedOrigin
from tokenwheel.training.origin import Origin
from tokenwheel.training.run_setup import Setup

MIN_CORPUS_BYTES = 500
MAX_VALIDATION = 1_500_000  # characters of --validation that are used


def prepare_new(
    job: Job, group: ProcessGroup, writer: FolderWriter, progress: Progress
) -> tuple[Setup, None]:
    origin = _open_origin(job.inputs, job.recipe)
    recipe = origin.settle(job.recipe).changed(seed=seed_or_drawn(job.recipe.seed))
    if recipe.steps is None and recipe.minutes is None:
        recipe = recipe.changed(minutes=sizing.DEFAULT_MINUTES)
    with _read(job.inputs, origin, progress) as (corpus, held_out):
        if recipe.minutes and group.device.type == "cpu":
            readable = sizing.readable_bytes(recipe.minutes, torch.get_num_threads() * group.size)
            corpus.used_share = min(1.0, readable / corpus.training_size)
        tokenizer = origin.tokenizer_for(corpus, recipe)
        path = token_file(corpus, tokenizer, progress)
        used_bytes = int(corpus.used_share * corpus.training_size)
        seen = remember(corpus.training_blocks(), used_bytes, corpus.held_out_documents())
    tokens = open_tokens(path)
    progress.notice(_describe(corpus, held_out, len(tokens)))
    plan, steps = origin.plan(recipe, tokenizer, tokens, group, time.monotonic() - job.started)
    fingerprint = _fingerprint(corpus, held_out)
    manifest: dict[str, Any] = {
        "recipe": dataclasses.asdict(plan),
        "corpus": dataclasses.asdict(fingerprint),
        "seed": plan.seed,
    }
    if is_model_written([job.inputs.validation] if job.inputs.validation else job.inputs.data):
        manifest["model_written"] = True
    if origin.base_model:
        manifest["base_model"] = origin.base_model
    writer.describe(manifest, origin.files(plan, tokenizer, manifest), held_out, seen)
    setup = Setup(
        inputs=Inputs().or_else(job.inputs.as_notes()),
        asked=job.recipe,
        origin=origin,
        plan=plan,
        expected_steps=steps,
        tokenizer=tokenizer,
        token_file=path.name,
        used_share=corpus.used_share,
        held_out=held_out,
    )
    return setup, None


def prepare_resumed(job: Job, writer: FolderWriter, progress: Progress) -> tuple[Setup, Checkpoint]:
    saved = checkpoint.read(writer.place)
    notes = saved.notes
    saved.require_same_recipe(job.recipe)
    inputs = job.inputs.or_else(notes.inputs)
    sources = {name: inputs.as_notes()[name] for name in ("tokenizer", "from_model")}
    checkpoint.require_same("recipe", notes.inputs, sources)
    origin: Origin
    if saved.base_model_sha256:
        with about("--from"):
            origin = PretrainedOrigin(str(inputs.from_model))
        now = {"sha256": origin.base_model["sha256"]}
        checkpoint.require_same("model of --from", {"sha256": saved.base_model_sha256}, now)
    else:
        origin = GPTOrigin(reading.read_tokenizer(writer.place))
    with _read(inputs, origin, progress) as (corpus, held_out):
        fingerprint = _fingerprint(corpus, held_out)
        checkpoint.require_same("corpus", vars(saved.fingerprint), vars(fingerprint))
        corpus.used_share = notes.used_share
        tokenizer = origin.tokenizer_for(corpus, job.recipe)
        saved.require_same_tokenizer(tokenizer)
        path = token_file(corpus, tokenizer, progress)
    setup = Setup(
        inputs=Inputs().or_else(notes.inputs),
        asked=Recipe(**notes.asked),
        origin=origin,
        plan=saved.plan,
        expected_steps=notes.expected_steps,
        tokenizer=tokenizer,
        token_file=path.name,
        used_share=notes.used_share,
        held_out=held_out,
    )
    return setup, saved


def _open_origin(inputs: Inputs, recipe: Recipe) -> Origin:
    if inputs.tokenizer is not None and (inputs.from_model is not None or recipe.pieces):
        other = "--from" if inputs.from_model is not None else "pieces"
        raise InputError(f"--tokenizer and {other} both decide the pieces. Drop one of the two.")
    if inputs.from_model is not None:
        folder = Path(inputs.from_model)
        with about("--from"):
            if reading.holds_our_gpt(folder):
                return GPTOrigin.from_folder(folder)
            return PretrainedOrigin(str(inputs.from_model))
    if inputs.tokenizer == "bytes":
        return GPTOrigin(Tokenizer.learn([], BYTE_PIECES))
    if inputs.tokenizer:
        with about("--tokenizer"):
            return GPTOrigin(hub.open_tokenizer(inputs.tokenizer))
    return GPTOrigin()


@contextmanager
def _read(inputs: Inputs, origin: Origin, progress: Progress) -> Iterator[tuple[Corpus, list[str]]]:
    """Yields the corpus, in a temporary file, and the held-out documents."""
    inputs = inputs.with_chat_template(origin.chat_template)
    held_out = None
    if inputs.validation is not None:
        limit = origin.most_held_out or MAX_VALIDATION
        held_out = documents_of(inputs.validation, inputs, limit, progress)
    folder = cache_folder("tokens")
    with file_errors(folder, "written", WAY_OUT), tempfile.TemporaryFile(dir=folder) as file:
        chunks = read_corpus(inputs.data, inputs, progress)
        corpus = spool(chunks, file, inputs.max_bytes, progress)
        _require_enough(corpus, inputs)
        if held_out is None:
            corpus.held_out = choose_held_out(corpus, origin.most_held_out or HELD_OUT_LIMIT)
            held_out = corpus.held_out_documents()
            if not held_out:
                raise InputError("The corpus is nearly all white space. Give it more text.")
        yield corpus, held_out


def _text_bytes(corpus: Corpus) -> int:
    return corpus.size - corpus.documents  # each document ends in a mark of one byte


def _require_enough(corpus: Corpus, inputs: Inputs) -> None:
    size = _text_bytes(corpus)
    if size < MIN_CORPUS_BYTES:
        names = ", ".join(map(name_of, inputs.data[:3])) or "max_bytes"
        problem = f"too short, with {counted(size, 'byte')} of text" if size else "no text in it"
        raise InputError(
            f"{names}: {problem}. "
            f"Give at least {MIN_CORPUS_BYTES} bytes; 100 kB or more works well."
        )


def _fingerprint(corpus: Corpus, held_out: list[str]) -> Fingerprint:
    return Fingerprint(
        bytes=_text_bytes(corpus),
        documents=corpus.documents,
        sha256=corpus.sha256,
        held_out_sha256=layout.held_out_sha256(held_out),
    )


def _describe(corpus: Corpus, held_out: list[str], tokens: int) -> str:
    apart = size_in_words(sum(len(text.encode()) for text in held_out))
    part = ""
    if corpus.used_share < 1:
        part = f" (a spread {corpus.used_share:.1%} of it: more than there is time to read)"
    return (
        f"Read {size_in_words(_text_bytes(corpus))} in {counted(corpus.documents, 'document')}. "
        f"Training on {counted(tokens, 'token')}{part}, with {apart} held out."
    )
