"""tw.compare."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from tokenwheel.analysis import comparison, recommendation
from tokenwheel.analysis import prompts as prompt_sources
from tokenwheel.analysis.repetition import Unit
from tokenwheel.analysis.strategies import (
    DEFAULT_STRATEGIES,
    Strategy,
    parse_strategies,
    read_strategy_set,
)
from tokenwheel.api.arguments import listed
from tokenwheel.api.loading import opened
from tokenwheel.decoding.samples import MEMORY_GB
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.errors import InputError
from tokenwheel.language_model import Model
from tokenwheel.progress import SILENT, Progress
from tokenwheel.settings import DEFAULT_LENGTH, MAX_NEW_TOKENS, MAX_SAMPLES, require_whole
from tokenwheel.text.files import Source, name_of

if TYPE_CHECKING:
    pass

DEFAULT_PROMPTS = 100
SLOW_PARAMETERS = 20_000_000  # above this, the full comparison takes over a minute on a laptop
SLOW_PROMPTS, SLOW_LENGTH = 24, 100


def compare(
    model: Model | str | Path | None = None,
    *,
    strategy: Strategy | Sequence[Strategy] | None = None,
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
    if files := listed(texts):
        if strategy or config or prompts or recommend:
            raise InputError("--texts measures finished text. Drop the options that generate some.")
        if unit == "token" and model is None:
            raise InputError("--unit token needs a tokenizer. Name a MODEL, such as gpt2, too.")
        read = {name_of(file): prompt_sources.read_texts(file, encoding) for file in files}
        return comparison.compare_texts(read, unit, None if model is None else opened(model))
    if model is None:
        raise InputError("There is nothing to compare. Name a MODEL, or give --texts.")

    specs = [*(read_strategy_set(config, encoding) if config else []), *listed(strategy)]
    strategies = parse_strategies(specs or DEFAULT_STRATEGIES)
    seed, samples = seed_or_drawn(seed), require_whole("samples", samples, 1, MAX_SAMPLES)
    if not 0 < memory_gb < math.inf:
        raise InputError(f"memory_gb cannot be {memory_gb}. Give a number above 0.")
    if max_prompts is not None:
        require_whole("max_prompts", max_prompts, 1, prompt_sources.MAX_PROMPTS)
    if max_new_tokens is not None:
        require_whole("max_new_tokens", max_new_tokens, 1, MAX_NEW_TOKENS)
    model = opened(model)
    chosen, length = _prompts_for(model, prompts, max_prompts, max_new_tokens, encoding, progress)
    experiment = comparison.Experiment(
        model, chosen, samples, length, seed, unit, memory_gb, progress
    )
    return (recommendation.recommend if recommend else comparison.compare)(experiment, strategies)


def _prompts_for(
    model: Model,
    prompts: Source | Sequence[str] | None,
    count: int | None,
    length: int | None,
    encoding: str,
    progress: Progress,
) -> tuple[list[prompt_sources.Prompt], int]:
    if model.parameters > SLOW_PARAMETERS:
        smaller = []
        if prompts is None and count is None:
            count = SLOW_PROMPTS
            smaller.append(f"--max-prompts {count}")
        if length is None:
            length = SLOW_LENGTH
            smaller.append(f"--max-new-tokens {length}")
        if smaller:
            progress.notice(
                f"This model is slow, so the defaults are smaller: {' '.join(smaller)}."
            )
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
