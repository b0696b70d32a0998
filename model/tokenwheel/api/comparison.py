"""tw.compare."""

import glob
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from tokenwheel.api.arguments import checked_stops, listed
from tokenwheel.api.loading import opened
from tokenwheel.comparison import cure as cures
from tokenwheel.comparison import experiment, recommendation
from tokenwheel.comparison import prompts as prompt_sources
from tokenwheel.comparison.backends.endpoint import Endpoint
from tokenwheel.comparison.backends.engines import ENGINES, Engine
from tokenwheel.comparison.backends.local import LocalWriter
from tokenwheel.comparison.backends.remote import RemoteWriter
from tokenwheel.comparison.backends.writer import Writer
from tokenwheel.comparison.prompt_files import listed_texts, read_prompts, read_texts
from tokenwheel.comparison.prompts import MAX_PROMPTS, Prompt
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import ended_in_thinking
from tokenwheel.comparison.strategies import (
    DEFAULT_STRATEGIES,
    Strategy,
    one_strategy,
    parse_strategies,
    read_strategy_set,
)
from tokenwheel.corpus.files import STDIN, Source, name_of
from tokenwheel.corpus.reading import Reading
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import MEMORY_GB
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.decoding.text.chat import chat_notice
from tokenwheel.errors import InputError, spelled
from tokenwheel.measures.answers import Match
from tokenwheel.measures.continuations import Continuation
from tokenwheel.measures.repetition import Unit
from tokenwheel.progress import SILENT, Progress, Recorder
from tokenwheel.protocol import NO_RECORD, Model
from tokenwheel.settings import DEFAULT_LENGTH, MAX_NEW_TOKENS, MAX_SAMPLES, require_whole
from tokenwheel.store import layout
from tokenwheel.store.ready import folder_of

DEFAULT_PROMPTS = 100
SLOW_PARAMETERS = 20_000_000  # above this, the full comparison takes over a minute on a laptop
SLOW_PROMPTS = 24
SLOW_LENGTH = 100
THINKING_PROBE = 16  # tokens that show whether a model thinks before it answers
THINKING_LENGTH = 4096
MAX_CONCURRENCY = 256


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
    cure: Strategy | None = None,
    endpoint: str | None = None,
    engine: Engine | None = None,
    concurrency: int = 4,
    timeout: float = 120.0,
    memory_gb: float = MEMORY_GB,
    progress: Progress = SILENT,
    **reading: Any,
) -> Comparison:
    """Measures each strategy on the same prompts: a file's, a list's, or held-out ones.

    `cure` is the setting in use now: it searches for the least change that stops its loops.
    The other keywords say how files are read, as for `train`.
    """
    how = Reading.from_keywords(reading)
    _require_one_of("unit", unit, get_args(Unit))
    _require_one_of("match", match, get_args(Match))
    if cure is not None and (strategy or config or texts or recommend):
        raise InputError(
            f"{spelled('cure')} makes its own rows. Drop {spelled('strategy')}, "
            f"{spelled('config')}, {spelled('texts')} and {spelled('recommend', True)}."
        )
    recorder = Recorder(progress)
    outside = _outside_texts(texts, how, recorder)
    name = model.name if isinstance(model, Model) else str(model or "")
    paths = _paths(name, prompts, *outside)
    if outside and not (strategy or config or prompts or recommend or endpoint):
        local = None if model is None else opened(model)
        _require_tokenizer(unit, local, ". Name a MODEL, such as gpt2, too.")
        rows = [experiment.outside_row(*named, unit, local) for named in outside.items()]
        return Comparison(
            rows=rows, unit=unit, model=name or None, notices=recorder.notices, paths=paths
        )
    if model is None:
        or_texts = "" if outside or endpoint else f", or give {spelled('texts')}"
        raise InputError(f"There is no model to write the texts. Name a MODEL{or_texts}.")
    if engine and not endpoint:
        raise InputError(f"{spelled('engine')} is for a server. Give {spelled('endpoint')} too.")

    specs = [*(read_strategy_set(config, how.encoding) if config else []), *listed(strategy)]
    present = None if cure is None else one_strategy(cure)
    strategies = {} if present else parse_strategies(specs or DEFAULT_STRATEGIES)
    seed = seed_or_drawn(seed)
    stops = checked_stops(stop)
    require_whole("samples", samples, 1, MAX_SAMPLES)
    if max_prompts is not None:
        require_whole("max_prompts", max_prompts, 1, MAX_PROMPTS)
    if max_new_tokens is not None:
        require_whole("max_new_tokens", max_new_tokens, 1, MAX_NEW_TOKENS)
    _require_above_zero("memory_gb", memory_gb)
    given = [] if prompts is None else read_prompts(prompts, how, max_prompts, recorder)
    chat = chat or system is not None or any(prompt.messages for prompt in given)
    if chat and not given:
        raise InputError(
            f"{spelled('chat', True)} needs messages to answer. Give {spelled('prompts')}."
        )
    if chat:
        given = [prompt_sources.as_chat(prompt, system) for prompt in given]

    local = _local_copy(model) if endpoint else opened(model)
    _require_tokenizer(unit, local, ", which a server does not lend. Drop it.")
    defaults = {"max_prompts": DEFAULT_PROMPTS, "max_new_tokens": DEFAULT_LENGTH}
    if endpoint or (local and local.parameters > SLOW_PARAMETERS):
        # An answer ends by itself, and a loop needs room to show.
        shorter = not (max_new_tokens or chat or present)
        defaults |= _smaller(not (given or max_prompts), shorter, progress)
    length = max_new_tokens or defaults["max_new_tokens"]
    chosen = _prompts(local, given, max_prompts or defaults["max_prompts"], length, recorder)
    if local and local.read_seen and local.seen is None:
        recorder.notice(f"real_words and copied are missing: {local.name} {NO_RECORD}.")

    writer: Writer
    if endpoint:
        if engine is not None:
            _require_one_of("engine", engine, list(ENGINES))
        require_whole("concurrency", concurrency, 1, MAX_CONCURRENCY)
        _require_above_zero("timeout", timeout)
        server = Endpoint(endpoint, concurrency, timeout, recorder.notice)
        writer = RemoteWriter(name, server, engine, length, stops, local)
    else:
        assert local is not None
        if notice := chat_notice(local, chat, [prompt.text for prompt in given]):
            recorder.notice(notice)
        writer = LocalWriter(local.name, local, length, stops, memory_gb)
    setup = experiment.Experiment(
        writer, local, chosen, samples, seed, unit, match, progress, recorder.notices
    )
    setup.paths = paths
    setup.model_written = bool(local and local.model_written and not given)
    if not specs:
        strategies = _measurable(setup, strategies, recorder)
    setup.check(strategies)
    if given and max_new_tokens is None:
        _make_room_for_thinking(writer, chosen[0], recorder)
    if present:
        return cures.cure(setup, *present)
    run = recommendation.recommend if recommend else experiment.compare
    return run(setup, strategies, outside)


def _require_one_of(name: str, value: object, known: Sequence[str]) -> None:
    if value not in known:
        raise InputError(f"{name} cannot be {value!r}. Give {' or '.join(known)}.")


def _require_above_zero(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise InputError(f"{name} cannot be {value}. Give a number above 0.")


def _outside_texts(
    texts: Any, reading: Reading, progress: Progress
) -> dict[str, list[Continuation]]:
    """From files, from a mapping of names to texts, or from a list of texts."""
    if isinstance(texts, Mapping):
        return {str(name): listed_texts(listed(texts[name]), name) for name in texts}
    given = listed(texts)
    if any(map(_names_a_file, given)):
        return {name_of(file): read_texts(file, reading, progress) for file in given}
    return {"texts": listed_texts(given, "texts")} if given else {}


def _names_a_file(given: object) -> bool:
    """A word with a file's ending is a mistyped file, rather than a text to measure."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    endings = ".txt", ".jsonl", ".json", ".csv", ".tsv", ".gz", ".parquet"
    looks_like_one = given.lower().endswith(endings) or given.startswith("hf:")
    is_folder = os.path.isdir(given) and any(map(str.isalnum, given))  # "." may be an answer
    return given == STDIN or os.path.isfile(given) or is_folder or looks_like_one


def _paths(model: str, *others: object) -> list[str]:
    """Those of the arguments that name files. A model's relative path is as good as a name."""
    named = [str(each) for each in others if isinstance(each, str | os.PathLike)]
    files = [name for name in named if os.path.exists(name) or glob.glob(name)]
    return [*files, model] if os.path.isabs(model) else files


def _require_tokenizer(unit: Unit, model: Model | None, way_out: str) -> None:
    if unit == "token" and model is None:
        raise InputError(f"{spelled('unit', 'token')} needs a tokenizer{way_out}")


def _local_copy(model: Model | str | Path) -> Model | None:
    """A served model that is also one of our folders lends its tokenizer and held-out text."""
    is_here = isinstance(model, Model) or os.path.exists(folder_of(model) / layout.MANIFEST)
    return opened(model) if is_here else None


def _smaller(fewer: bool, shorter: bool, progress: Progress) -> dict[str, int]:
    """The defaults that a slow model gets."""
    smaller = {}
    if fewer:
        smaller["max_prompts"] = SLOW_PROMPTS
    if shorter:
        smaller["max_new_tokens"] = SLOW_LENGTH
    if smaller:
        values = " and ".join(spelled(name, value) for name, value in smaller.items())
        progress.notice(f"This model may be slow, so the defaults are smaller: {values}.")
    return smaller


def _prompts(
    model: Model | None, given: list[Prompt], count: int, length: int, progress: Progress
) -> list[Prompt]:
    if model is None:
        given = given or prompt_sources.manual_prompts(count, length, progress)
        return [prompt_sources.cut_by_words(prompt, length) for prompt in given]
    if given:
        return prompt_sources.encoded(model, given, length, progress)
    return prompt_sources.held_out_prompts(model, count, length, progress)


def _measurable(
    setup: experiment.Experiment, strategies: dict[str, Sampling], progress: Progress
) -> dict[str, Sampling]:
    kept = {name: each for name, each in strategies.items() if setup.can_measure(each)}
    for name in strategies:
        if name not in kept:
            progress.notice(f"{name} is left out, since this server does not apply it.")
    return kept


def _make_room_for_thinking(writer: Writer, prompt: Prompt, progress: Progress) -> None:
    """Raises the default length if the model thinks, which one short text shows."""
    length = writer.length
    writer.length = THINKING_PROBE
    (text,) = writer.write([(prompt, 0)], Sampling(), lambda share: None)
    writer.length = length
    if text.thinking or ended_in_thinking(text):
        writer.length = THINKING_LENGTH
        progress.notice(
            "This model thinks before it answers, so the default is "
            f"{spelled('max_new_tokens', THINKING_LENGTH)}."
        )
