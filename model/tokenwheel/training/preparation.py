"""Everything before the first step: read, hold out, learn the tokenizer, encode, and plan."""

import dataclasses
import hashlib
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
from tokenwheel.training import checkpoint, machine, sizing, vocabulary
from tokenwheel.training.checkpoint import Checkpoint, Fingerprint
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt_learner import GPTLearner
from tokenwheel.training.job import Inputs, Job
from tokenwheel.training.plan import Plan
from tokenwheel.training.run_setup import Setup
from tokenwheel.training.state import TrainState

MIN_CORPUS_BYTES = 500
MAX_VALIDATION = 1_500_000  # characters of --validation that are used
SHAPE_FIELDS = "pieces", "layers", "width", "hidden"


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


def _fingerprint(corpus: Corpus, held_out: list[str]) -> Fingerprint:
    return Fingerprint(
        bytes=corpus.size - corpus.documents,
        documents=corpus.documents,
        sha256=corpus.sha256,
        held_out_sha256=hashlib.sha256("\0".join(held_out).encode()).hexdigest(),
    )


def prepare_new(
    job: Job, group: ProcessGroup, writer: FolderWriter, progress: Progress
) -> tuple[Setup, GPT | None, None]:
    inputs = job.inputs
    recipe = job.recipe.changed(seed=seed_or_drawn(job.recipe.seed))
    if recipe.steps is None and recipe.minutes is None:
        recipe = recipe.changed(minutes=sizing.DEFAULT_MINUTES)
    start, tokenizer, recipe = _starting_point(inputs, recipe)
    with _read(inputs, progress) as (corpus, held_out):
        if recipe.minutes and group.device.type == "cpu":
            readable = sizing.readable_bytes(recipe.minutes, torch.get_num_threads() * group.size)
            corpus.used_share = min(1.0, readable / corpus.training_size)
        if tokenizer is None:
            tokenizer = vocabulary.learn_tokenizer(corpus, recipe)
        path = token_file(corpus, tokenizer, progress)
    tokens = open_tokens(path)
    progress.notice(_describe(corpus, held_out, len(tokens)))
    recipe = recipe.changed(pieces=len(tokenizer.pieces))
    plan, steps = _plan(job, recipe, tokenizer, tokens, group, start is not None)
    manifest = {
        "recipe": dataclasses.asdict(plan),
        "corpus": dataclasses.asdict(_fingerprint(corpus, held_out)),
        "seed": plan.seed,
    }
    writer.describe(manifest, plan.shape, tokenizer, held_out)
    setup = Setup(
        inputs=Inputs().or_else(inputs.as_notes()),
        asked=job.recipe,
        plan=plan,
        expected_steps=steps,
        tokenizer=tokenizer,
        token_file=path.name,
        used_share=corpus.used_share,
        held_out=held_out,
    )
    return setup, start, None


def prepare_resumed(
    job: Job, writer: FolderWriter, progress: Progress
) -> tuple[Setup, None, Checkpoint]:
    saved = checkpoint.read(writer.place)
    notes = saved.notes
    saved.require_same_recipe(job.recipe)
    inputs = job.inputs.or_else(notes.inputs)
    sources = {name: inputs.as_notes()[name] for name in ("tokenizer", "from_model")}
    checkpoint.require_same("recipe", notes.inputs, sources)
    tokenizer = reading.read_tokenizer(writer.place)
    saved.require_same_tokenizer(tokenizer)
    with _read(inputs, progress) as (corpus, held_out):
        fingerprint = _fingerprint(corpus, held_out)
        checkpoint.require_same("corpus", vars(saved.fingerprint), vars(fingerprint))
        corpus.used_share = notes.used_share
        path = token_file(corpus, tokenizer, progress)
    setup = Setup(
        inputs=Inputs().or_else(notes.inputs),
        asked=Recipe(**notes.asked),
        plan=saved.plan,
        expected_steps=notes.expected_steps,
        tokenizer=tokenizer,
        token_file=path.name,
        used_share=notes.used_share,
        held_out=held_out,
    )
    return setup, None, saved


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
    job: Job,
    recipe: Recipe,
    tokenizer: Tokenizer,
    tokens: Tokens,
    group: ProcessGroup,
    trained: bool,
) -> tuple[Plan, int]:
    def fitted(plan: Plan) -> Plan:
        return machine.fit_in_memory(plan, group, may_accumulate=recipe.accumulate is None)

    def speed(plan: Plan) -> float:
        plan = fitted(plan)
        alone = dataclasses.replace(plan, accumulate=min(plan.batch, plan.accumulate * group.size))
        learner = GPTLearner(alone, tokenizer, tokens, group.device)
        state = TrainState(learner, alone, tokens, ProcessGroup(group.device))
        return group.size / machine.step_seconds(state)

    constraints = sizing.Constraints(recipe, len(tokens), group.size, trained)
    if recipe.minutes is None:
        plan, steps = sizing.plan_for_steps(constraints)
    else:
        seconds = sizing.training_seconds(recipe.minutes, time.monotonic() - job.started)
        plan, steps = sizing.plan_for_time(constraints, seconds, speed)
    return fitted(plan), steps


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
