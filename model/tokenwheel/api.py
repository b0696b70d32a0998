"""The public functions. They check their arguments, and the layers below do the work.

Each imports what it needs when it is called: measuring other systems' text never loads torch.
"""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from tokenwheel.analysis import calibration, comparison, loss, recommendation, reinforcement
from tokenwheel.analysis import prompts as prompt_sources
from tokenwheel.analysis import quiz as quizzes
from tokenwheel.analysis.repetition import Unit
from tokenwheel.analysis.strategies import DEFAULT_STRATEGIES, parse_strategies, read_strategy_set
from tokenwheel.decoding.loop import Start, Step
from tokenwheel.decoding.samples import MEMORY_GB, Sample, gather, steps_in_batches
from tokenwheel.decoding.seeds import sample_seeds, seed_or_drawn
from tokenwheel.decoding.wheel import wheel
from tokenwheel.errors import InputError, about
from tokenwheel.language_model import Model
from tokenwheel.network.compiler import build_in_background
from tokenwheel.progress import SILENT, Progress
from tokenwheel.settings import (
    DEFAULT_LENGTH,
    MAX_NEW_TOKENS,
    MAX_SAMPLES,
    Recipe,
    Sampling,
    require_whole,
)
from tokenwheel.text.files import Source, name_of, read_toml, require_unicode
from tokenwheel.text.sources import Reading, corpus_name, documents_of, read_documents

if TYPE_CHECKING:
    from torch import Tensor

    from tokenwheel.training.run import Trained

DEFAULT_PROMPTS = 100
SLOW_PARAMETERS = 20_000_000  # above this, the full comparison takes over a minute on a laptop
SLOW_PROMPTS, SLOW_LENGTH = 24, 100
DEFAULT_COPIES, MAX_COPIES = 8, 100
CALIBRATION_CHARACTERS = 1_000_000


def _listed(value: Any) -> list[Any]:
    """One value, several, or none."""
    if value is None:
        return []
    return [value] if isinstance(value, str | os.PathLike | Sampling) else list(value)


def _sampling(sampling: object) -> Sampling:
    if not isinstance(sampling, Sampling | None):
        raise InputError(f"sampling cannot be a {type(sampling).__name__}. Give tw.Sampling(…).")
    return sampling or Sampling()


def load(model: str | Path, *, device: str | None = None) -> Model:
    """Opens one of our folders or, with the `hub` extra, any causal model's name or folder."""
    from tokenwheel.store.opening import open_model

    return open_model(model, device)


def _opened(model: Model | str | Path) -> Model:
    return model if isinstance(model, Model) else load(model)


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
    started, sources = _started or time.monotonic(), _listed(data)
    if resume and overwrite:
        raise InputError("--resume goes on with a run and --overwrite starts again. Give only one.")
    if max_bytes is not None:
        require_whole("max_bytes", max_bytes, 1, 10**15)
    settings = _recipe(config, encoding, recipe)
    build_in_background()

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


def distribution(scores: Tensor, sampling: Sampling | None = None) -> Tensor:
    """Scores (..., vocabulary) → shares of the same shape. There is no text, so no penalty acts."""
    import torch

    scores = torch.as_tensor(scores)
    if scores.ndim == 0 or scores.shape[-1] == 0:
        raise InputError("There are no scores. Give a tensor whose last dimension is the pieces.")
    kind = scores.dtype if scores.is_floating_point() else torch.float32
    rows = scores.detach().reshape(-1, scores.shape[-1]).cpu()
    shares = wheel(
        (rows if rows.dtype == torch.float32 else rows.double()).numpy(), _sampling(sampling)
    )
    return torch.from_numpy(shares).reshape(scores.shape).to(scores.device, kind)


def stream(
    model: Model | str | Path,
    prompt: str = "",
    sampling: Sampling | None = None,
    *,
    seed: int | None = None,
    samples: int = 1,
    max_new_tokens: int = DEFAULT_LENGTH,
    stop: str | Sequence[str] | None = None,
    progress: Progress = SILENT,
) -> Iterator[Step]:
    """Yields each step as it is chosen; those of several samples come interleaved."""
    seeds = sample_seeds(seed_or_drawn(seed), require_whole("samples", samples, 1, MAX_SAMPLES))
    require_whole("max_new_tokens", max_new_tokens, 1, MAX_NEW_TOKENS)
    stops = [require_unicode(text, "stop") for text in _listed(stop)]
    if "" in stops:
        raise InputError("A stop string is empty. Give it some text, or drop it.")
    model = _opened(model)
    ids = model.prompt_ids(require_unicode(prompt, "The prompt"))
    if prompt.endswith(" "):
        progress.notice(
            "The prompt ends in a space, which spoils the next piece: words bring their own."
        )
    if len(ids) > (context := model.network.context):
        progress.notice(
            f"The prompt has {len(ids):,} tokens; the model reads the last {context:,}."
        )
    starts = [Start(ids, each) for each in seeds]
    return steps_in_batches(model, starts, _sampling(sampling), max_new_tokens, stops)


def generate(
    model: Model | str | Path,
    prompt: str = "",
    sampling: Sampling | None = None,
    *,
    seed: int | None = None,
    samples: int = 1,
    max_new_tokens: int = DEFAULT_LENGTH,
    stop: str | Sequence[str] | None = None,
    progress: Progress = SILENT,
) -> list[Sample]:
    """Continues `prompt`. Each sample has `text`, `token_ids`, `seed` and `finish_reason`."""
    model = _opened(model)
    steps = stream(
        model,
        prompt,
        sampling,
        seed=seed,
        samples=samples,
        max_new_tokens=max_new_tokens,
        stop=stop,
        progress=progress,
    )
    return gather(model, steps)


def evaluate(
    model: Model | str | Path,
    file: Source,
    *,
    text_column: str | None = None,
    lines: bool = False,
    encoding: str = "utf-8",
    progress: Progress = SILENT,
) -> loss.Evaluation:
    """Bits per byte on a file of any size."""
    parts = read_documents(file, Reading(encoding, text_column, lines))
    return loss.evaluate(_opened(model), parts, progress)


def compare(
    model: Model | str | Path | None = None,
    *,
    strategy: str | Sampling | Sequence[str | Sampling] | None = None,
    config: Source | None = None,
    prompts: Source | Sequence[str] | None = None,
    texts: Source | Sequence[Source] | None = None,
    max_prompts: int | None = None,
    samples: int = 1,
    max_new_tokens: int | None = None,
    seed: int | None = None,
    unit: Unit = "word",
    recommend: bool = False,
    memory_gb: float = MEMORY_GB,
    encoding: str = "utf-8",
    progress: Progress = SILENT,
) -> comparison.Comparison:
    """Measures each strategy on the same prompts: a file's, a list's, or held-out ones."""
    if unit not in get_args(Unit):
        raise InputError(f"unit cannot be {unit!r}. Give word or token.")
    if files := _listed(texts):
        if strategy or config or prompts or recommend:
            raise InputError("--texts measures finished text. Drop the options that generate some.")
        if unit == "token" and model is None:
            raise InputError("--unit token needs a tokenizer. Name a MODEL, such as gpt2, too.")
        read = {name_of(file): prompt_sources.read_texts(file, encoding) for file in files}
        return comparison.compare_texts(read, unit, None if model is None else _opened(model))
    if model is None:
        raise InputError("There is nothing to compare. Name a MODEL, or give --texts.")

    specs = [*(read_strategy_set(config, encoding) if config else []), *_listed(strategy)]
    strategies = parse_strategies(specs or DEFAULT_STRATEGIES)
    seed, samples = seed_or_drawn(seed), require_whole("samples", samples, 1, MAX_SAMPLES)
    if not 0 < memory_gb < math.inf:
        raise InputError(f"memory_gb cannot be {memory_gb}. Give a number above 0.")
    if max_prompts is not None:
        require_whole("max_prompts", max_prompts, 1, prompt_sources.MAX_PROMPTS)
    if max_new_tokens is not None:
        require_whole("max_new_tokens", max_new_tokens, 1, MAX_NEW_TOKENS)
    model = _opened(model)
    chosen, length = _prompts_for(model, prompts, max_prompts, max_new_tokens, encoding, progress)
    bench = comparison.Bench(model, chosen, samples, length, seed, unit, memory_gb, progress)
    return (recommendation.recommend if recommend else comparison.compare)(bench, strategies)


def _prompts_for(
    model: Model,
    prompts: Source | Sequence[str] | None,
    count: int | None,
    length: int | None,
    encoding: str,
    progress: Progress,
) -> tuple[list[prompt_sources.Prompt], int]:
    if model.parameters > SLOW_PARAMETERS:
        smaller = [f"--max-prompts {SLOW_PROMPTS}"] * (prompts is None and count is None)
        smaller += [f"--max-new-tokens {SLOW_LENGTH}"] * (length is None)
        if smaller:
            progress.notice(
                f"This model is slow, so the defaults are smaller: {' '.join(smaller)}."
            )
        count, length = count or (SLOW_PROMPTS if prompts is None else None), length or SLOW_LENGTH
    length = length or DEFAULT_LENGTH
    if prompts is None:
        return prompt_sources.held_out_prompts(
            model, count or DEFAULT_PROMPTS, length, progress
        ), length
    if isinstance(prompts, str | os.PathLike):
        name, pairs = name_of(prompts), prompt_sources.read_prompts(prompts, encoding)
    else:
        name, pairs = "prompts", ((text, None) for text in prompts)
    return prompt_sources.given_prompts(model, pairs, name, count, length, progress), length


def reinforce(
    model: Model | str | Path,
    *,
    sentence: str | Sequence[str] | None = None,
    copies: int = DEFAULT_COPIES,
    progress: Progress = SILENT,
) -> reinforcement.Reinforcement:
    """Measures how each copy of a sentence changes the odds of the next."""
    require_whole("copies", copies, 2, MAX_COPIES)
    return reinforcement.reinforce(_opened(model), _listed(sentence), copies, progress)


def calibrate(
    model: Model | str | Path,
    *,
    quiz: Source | None = None,
    text: Source | None = None,
    chat: bool = False,
    encoding: str = "utf-8",
    progress: Progress = SILENT,
) -> calibration.Calibration:
    """Sets the favourite's share against how often it is right: on a quiz, or on the next piece."""
    if quiz is not None and text is not None:
        raise InputError("--quiz and --text are two different tests. Give only one.")
    if chat and quiz is None:
        raise InputError("--chat puts questions to a model, so it needs --quiz.")
    questions = None if quiz is None else quizzes.read_quiz(quiz, encoding)
    documents = (
        None if text is None else documents_of(text, Reading(encoding), CALIBRATION_CHARACTERS)
    )
    model = _opened(model)
    if questions:
        cases = quizzes.quiz_cases(model, questions, chat, progress)
    else:
        documents_or_own = documents or prompt_sources.reference_text(model, progress)
        cases = calibration.next_piece_cases(model, documents_or_own, progress)
    result = calibration.calibrate(*cases)
    result.model, result.task = model.name, "quiz" if questions else "next piece"
    return result
