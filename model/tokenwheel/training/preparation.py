"""Everything before the first step: read, hold out, learn the tokenizer, encode, and plan."""

import dataclasses
import hashlib
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.errors import InputError, about, file_errors
from tokenwheel.network.gpt import GPT
from tokenwheel.progress import Progress, counted, size_in_words
from tokenwheel.recipe import Recipe
from tokenwheel.store import hub, reading
from tokenwheel.store.writing import FolderWriter
from tokenwheel.text.corpus import Corpus, choose_held_out, spool
from tokenwheel.text.files import name_of
from tokenwheel.text.sources import documents_of, read_corpus
from tokenwheel.text.token_file import Tokens, open_tokens, token_file
from tokenwheel.text.tokenizer import BYTE_PIECES, Tokenizer
from tokenwheel.training import machine, resume, sizing
from tokenwheel.training.job import Inputs, Job
from tokenwheel.training.plan import Plan
from tokenwheel.training.team import Team

MIN_CORPUS_BYTES = 500
MAX_VALIDATION = 1_500_000  # characters of --validation that are used
SHAPE_FIELDS = "pieces", "layers", "width", "hidden"


@dataclass(frozen=True)
class Prepared:
    """What the leader hands to every process."""

    plan: Plan
    tokenizer: Tokenizer
    token_file_name: str
    held_out: list[str]
    notes: dict[str, Any]  # saved with the run
    start: GPT | None = None
    saved_state: dict[str, torch.Tensor] | None = None


@contextmanager
def _read(inputs: Inputs, progress: Progress) -> Iterator[tuple[Corpus, list[str]]]:
    held_out = None
    if inputs.validation is not None:
        held_out = documents_of(inputs.validation, inputs.reading, MAX_VALIDATION, progress)
    folder = cache_folder("tokens")
    with file_errors(folder, "written", WAY_OUT), tempfile.TemporaryFile(dir=folder) as file:
        chunks = read_corpus(inputs.data, inputs.reading, progress)
        corpus = spool(chunks, file, inputs.max_bytes, progress)
        if (size := corpus.size - corpus.documents) < MIN_CORPUS_BYTES:
            problem = (
                f"too short, with {counted(size, 'byte')} of text" if size else "no text in it"
            )
            raise InputError(
                f"{', '.join(map(name_of, inputs.data[:3])) or 'max_bytes'}: {problem}. "
                f"Give at least {MIN_CORPUS_BYTES} bytes; 100 kB or more works well."
            )
        if held_out is None:
            corpus.held_out = choose_held_out(corpus)
            if not (held_out := corpus.held_out_documents()):
                raise InputError("The corpus is nearly all white space. Give it more text.")
        yield corpus, held_out


def _fingerprint(corpus: Corpus, held_out: list[str]) -> dict[str, Any]:
    return {
        "bytes": corpus.size - corpus.documents,
        "documents": corpus.documents,
        "sha256": corpus.sha256,
        "held_out_sha256": hashlib.sha256("\0".join(held_out).encode()).hexdigest(),
    }


def prepare_new(job: Job, team: Team, writer: FolderWriter, progress: Progress) -> Prepared:
    inputs, recipe = job.inputs, job.recipe.changed(seed=seed_or_drawn(job.recipe.seed))
    if recipe.steps is None and recipe.minutes is None:
        recipe = recipe.changed(minutes=sizing.DEFAULT_MINUTES)
    start, tokenizer, recipe = _starting_point(inputs, recipe)
    with _read(inputs, progress) as (corpus, held_out):
        if recipe.minutes and team.device.type == "cpu":
            readable = sizing.readable_bytes(recipe.minutes, torch.get_num_threads() * team.size)
            corpus.used_share = min(1.0, readable / corpus.training_size)
        if tokenizer is None:
            pieces = recipe.pieces or sizing.pieces_for(recipe, corpus.training_size)
            sample = corpus.training_sample(sizing.tokenizer_sample_bytes(recipe))
            tokenizer = Tokenizer.learn(sample, pieces)
        path = token_file(corpus, tokenizer, progress)
    tokens = open_tokens(path)
    progress.notice(_describe(corpus, held_out, len(tokens)))
    recipe = recipe.changed(pieces=len(tokenizer.pieces))
    plan, steps = _plan(job, recipe, tokenizer, tokens, team, start is not None)
    manifest = {"recipe": dataclasses.asdict(plan), "corpus": _fingerprint(corpus, held_out)}
    writer.describe(manifest | {"seed": plan.seed}, plan.shape, tokenizer, held_out)
    notes = {
        "inputs": inputs.as_notes(),
        "asked": job.recipe.named(),
        "used_share": corpus.used_share,
        "expected_steps": steps,
    }
    return Prepared(plan, tokenizer, path.name, held_out, notes, start)


def prepare_resumed(job: Job, writer: FolderWriter, progress: Progress) -> Prepared:
    saved = resume.read_run(writer.place)
    resume.require_same_recipe(saved, job.recipe)
    inputs = job.inputs.or_else(saved.notes["inputs"])
    sources = {name: inputs.as_notes()[name] for name in ("tokenizer", "from_model")}
    resume.require_same("recipe", saved.notes["inputs"], sources)
    tokenizer = reading.read_tokenizer(writer.place)
    with _read(inputs, progress) as (corpus, held_out):
        resume.require_same("corpus", saved.fingerprint, _fingerprint(corpus, held_out))
        corpus.used_share = saved.notes["used_share"]
        path = token_file(corpus, tokenizer, progress)
    return Prepared(saved.plan, tokenizer, path.name, held_out, saved.notes, None, saved.tensors)


def _starting_point(inputs: Inputs, recipe: Recipe) -> tuple[GPT | None, Tokenizer | None, Recipe]:
    if inputs.tokenizer is not None and (inputs.from_model is not None or recipe.pieces):
        other = "--from" if inputs.from_model is not None else "pieces"
        raise InputError(f"--tokenizer and {other} both decide the pieces. Drop one of the two.")
    if inputs.from_model is not None:
        with about("--from"):
            stored = reading.read_model(Path(inputs.from_model))
        shape = stored.network.shape
        fixed = {name: getattr(shape, name) for name in SHAPE_FIELDS}
        for name, value in fixed.items():
            if getattr(recipe, name) not in (None, value):
                raise InputError(f"--from: that model has {name} = {value}. Drop your own {name}.")
        recipe = recipe.changed(**fixed, context=recipe.context or shape.context)
        return stored.network, stored.tokenizer, recipe
    if inputs.tokenizer == "bytes":
        return None, Tokenizer.learn([], BYTE_PIECES), recipe
    with about("--tokenizer"):
        return None, hub.open_tokenizer(inputs.tokenizer) if inputs.tokenizer else None, recipe


def _plan(
    job: Job, recipe: Recipe, tokenizer: Tokenizer, tokens: Tokens, team: Team, trained: bool
) -> tuple[Plan, int]:
    def speed(plan: Plan) -> float:
        machine.require_memory(plan, team)
        alone = dataclasses.replace(plan, accumulate=min(plan.batch, plan.accumulate * team.size))
        return team.size / machine.step_seconds(alone, tokenizer, tokens, team.device)

    situation = sizing.Situation(recipe, len(tokens), team.size, trained)
    if recipe.minutes is None:
        plan, steps = sizing.plan_for_steps(situation)
    else:
        seconds = sizing.training_seconds(recipe.minutes, time.monotonic() - job.started)
        plan, steps = sizing.plan_for_time(situation, seconds, speed)
    machine.require_memory(plan, team)
    return plan, steps


def _describe(corpus: Corpus, held_out: list[str], tokens: int) -> str:
    size = size_in_words(corpus.size - corpus.documents)
    apart = size_in_words(sum(len(text.encode()) for text in held_out))
    part = ""
    if corpus.used_share < 1:
        part = f" (a spread {corpus.used_share:.1%} of it: more than there is time to read)"
    return (
        f"Read {size} in {counted(corpus.documents, 'document')}. "
        f"Training on {counted(tokens, 'token')}{part}, with {apart} held out."
    )
