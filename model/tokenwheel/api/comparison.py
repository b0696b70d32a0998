"""tw.compare."""

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from tokenwheel.api.arguments import checked_stops, listed
from tokenwheel.api.loading import opened
from tokenwheel.comparison import experiment, prompt_files, recommendation
from tokenwheel.comparison import prompts as prompt_sources
from tokenwheel.comparison.backends.engines import CannotSendError, Engine
from tokenwheel.comparison.backends.local import LocalWriter, Writer
from tokenwheel.comparison.prompts import MAX_PROMPTS, Prompt
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.strategies import (
    DEFAULT_STRATEGIES,
    Strategy,
    parse_strategies,
    read_strategy_set,
)
from tokenwheel.corpus.files import STDIN, Source, name_of
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import MEMORY_GB
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.errors import InputError
from tokenwheel.measures.answers import Match
from tokenwheel.measures.repetition import Unit
from tokenwheel.progress import SILENT, Progress, Recorder
from tokenwheel.protocol import NO_RECORD, Model
from tokenwheel.settings import DEFAULT_LENGTH, MAX_NEW_TOKENS, MAX_SAMPLES, require_whole
from tokenwheel.store import layout

DEFAULT_PROMPTS = 100
SLOW_PARAMETERS = 20_000_000  # above this, the full comparison takes over a minute on a laptop
SLOW_PROMPTS, SLOW_LENGTH = 24, 100
DEFAULT_CONCURRENCY, MAX_CONCURRENCY = 4, 256
DEFAULT_TIMEOUT = 120.0


def compare(
    model: Model | str | Path | None = None,
    *,
    strategy: Strategy | Sequence[Strategy] | None = None,
    config: Source | None = None,
    prompts: Source | Sequence[Any] | None = None,
    texts: Source | Sequence[Source] | Mapping[str, Sequence[str]] | None = None,
    max_prompts: int | None = None,
    samples: int = 1,
    max_new_tokens: int | None = None,
    stop: str | Sequence[str] | None = None,
    chat: bool = False,
    system: str | None = None,
    match: Match = "words",
    seed: int | None = None,
    unit: Unit = "word",
    recommend: bool = False,
    endpoint: str | None = None,
    engine: Engine | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    timeout: float = DEFAULT_TIMEOUT,
    memory_gb: float = MEMORY_GB,
    encoding: str = "utf-8",
    progress: Progress = SILENT,
) -> Comparison:
    """Measures each strategy on the same prompts: a file's, a list's, or held-out ones."""
    _require_one_of("unit", unit, get_args(Unit))
    _require_one_of("match", match, get_args(Match))
    outside = _outside_texts(texts, encoding)
    if outside and not (strategy or config or prompts or recommend or endpoint):
        return _texts_alone(outside, unit, None if model is None else opened(model))
    if model is None:
        way_out = "Name a MODEL." if outside or endpoint else "Name a MODEL, or give --texts."
        raise InputError(f"There is no model to write the texts. {way_out}")
    if engine and not endpoint:
        raise InputError("--engine says what runs at an --endpoint. Give that too.")

    specs = [*(read_strategy_set(config, encoding) if config else []), *listed(strategy)]
    strategies = parse_strategies(specs or DEFAULT_STRATEGIES)
    seed = seed_or_drawn(seed)
    stops = checked_stops(stop)
    require_whole("samples", samples, 1, MAX_SAMPLES)
    _require_positive("memory_gb", memory_gb)
    if max_prompts is not None:
        require_whole("max_prompts", max_prompts, 1, MAX_PROMPTS)
    if max_new_tokens is not None:
        require_whole("max_new_tokens", max_new_tokens, 1, MAX_NEW_TOKENS)
    given = None if prompts is None else prompt_files.read_prompts(prompts, encoding, max_prompts)
    chat = chat or system is not None or any(prompt.messages for prompt in given or ())
    if chat and not given:
        raise InputError("--chat needs messages to answer. Give --prompts.")

    local = _local_copy(model) if endpoint else opened(model)
    if unit == "token" and local is None:
        raise InputError("--unit token needs a tokenizer, which a server does not lend. Drop it.")
    if endpoint or (local and local.parameters > SLOW_PARAMETERS):
        max_prompts, max_new_tokens = _smaller(given, max_prompts, max_new_tokens, progress)
    length = max_new_tokens or DEFAULT_LENGTH
    recorder = Recorder(progress)
    chosen = _prompts(local, given, max_prompts, length, chat, system, bool(endpoint), recorder)
    if local and local.read_seen and local.seen is None:
        recorder.notice(f"real_words and copied are missing: {local.name} {NO_RECORD}.")
    writer: Writer
    if endpoint:
        name = model.name if isinstance(model, Model) else str(model)
        writer = _remote(name, endpoint, engine, length, stops, concurrency, timeout, local)
        if not specs:
            strategies = _those_it_takes(writer, strategies, recorder)
    else:
        assert local is not None
        writer = LocalWriter(local, length, stops, memory_gb)
    setup = experiment.Experiment(
        writer, local, chosen, samples, length, seed, unit, match, progress, recorder.notices
    )
    run = recommendation.recommend if recommend else experiment.compare
    return run(setup, strategies, outside)


def _require_one_of(name: str, value: object, known: Sequence[str]) -> None:
    if value not in known:
        raise InputError(f"{name} cannot be {value!r}. Give {' or '.join(known)}.")


def _require_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise InputError(f"{name} cannot be {value}. Give a number above 0.")


def _outside_texts(texts: Any, encoding: str) -> dict[str, list[str]]:
    """From files, from a mapping of names to texts, or from a list of texts."""
    if isinstance(texts, Mapping):
        return {str(name): prompt_files.checked_texts(listed(texts[name]), name) for name in texts}
    given = listed(texts)
    if any(map(_names_a_file, given)):
        return {name_of(file): prompt_files.read_texts(file, encoding) for file in given}
    return {"texts": prompt_files.checked_texts(given, "texts")} if given else {}


def _names_a_file(given: object) -> bool:
    """A word with a file's ending is a mistyped file, rather than a text to measure."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    endings = ".txt", ".jsonl", ".json", ".csv", ".tsv", ".gz", ".parquet"
    looks_like_one = given.lower().endswith(endings) or given.startswith("hf:")
    return given == STDIN or os.path.isfile(given) or looks_like_one


def _texts_alone(outside: experiment.Outside, unit: Unit, model: Model | None) -> Comparison:
    if unit == "token" and model is None:
        raise InputError("--unit token needs a tokenizer. Name a MODEL, such as gpt2, too.")
    rows = [experiment.outside_row(name, texts, unit, model) for name, texts in outside.items()]
    return Comparison(rows=rows, unit=unit, model=model.name if model else None)


def _local_copy(model: Model | str | Path) -> Model | None:
    """A served model that is also one of our folders lends its tokenizer and held-out text."""
    is_here = isinstance(model, Model) or os.path.exists(Path(model, layout.MANIFEST))
    return opened(model) if is_here else None


def _smaller(
    given: list[Prompt] | None, count: int | None, length: int | None, progress: Progress
) -> tuple[int | None, int]:
    smaller = []
    if given is None and count is None:
        count = SLOW_PROMPTS
        smaller.append(f"--max-prompts {count}")
    if length is None:
        length = SLOW_LENGTH
        smaller.append(f"--max-new-tokens {length}")
    if smaller:
        progress.notice(
            f"This model may be slow, so the defaults are smaller: {' '.join(smaller)}."
        )
    return count, length


def _prompts(
    model: Model | None,
    given: list[Prompt] | None,
    count: int | None,
    length: int,
    chat: bool,
    system: str | None,
    served: bool,
    progress: Progress,
) -> list[Prompt]:
    if chat and given:
        given = [prompt_sources.as_chat(prompt, system) for prompt in given]
    if model is None:
        given = given or prompt_sources.manual_prompts(count or DEFAULT_PROMPTS, length, progress)
        return [prompt_sources.cut_by_words(prompt, length) for prompt in given]
    if not served:
        prompt_sources.tell_of_chat(model, given or [], progress)
    if given:
        return prompt_sources.encoded(model, given, length, progress)
    return prompt_sources.held_out_prompts(model, count or DEFAULT_PROMPTS, length, progress)


def _remote(
    name: str,
    url: str,
    engine: Engine | None,
    length: int,
    stops: list[str],
    concurrency: int,
    timeout: float,
    local: Model | None,
) -> Writer:
    from tokenwheel.comparison.backends.endpoint import Endpoint
    from tokenwheel.comparison.backends.remote import RemoteWriter

    if engine is not None:
        _require_one_of("engine", engine, get_args(Engine))
    require_whole("concurrency", concurrency, 1, MAX_CONCURRENCY)
    _require_positive("timeout", timeout)
    endpoint = Endpoint(url, concurrency, timeout)
    return RemoteWriter(name, endpoint, engine, length, stops, concurrency, local)


def _those_it_takes(
    writer: Writer, strategies: dict[str, Sampling], progress: Progress
) -> dict[str, Sampling]:
    taken = {}
    for name, sampling in strategies.items():
        try:
            writer.check(sampling)
            taken[name] = sampling
        except CannotSendError:
            progress.notice(f"{name} is left out, since this server cannot be sent it.")
    return taken
