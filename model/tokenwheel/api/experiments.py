"""Builds the experiment for each model of a comparison: its prompts, its seeds and its backend."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from tokenwheel.api.arguments import checked_stops
from tokenwheel.api.loading import opened
from tokenwheel.comparison import prompts as prompt_sources
from tokenwheel.comparison.backends.endpoint import Endpoint
from tokenwheel.comparison.backends.engines import Engine, checked_engine
from tokenwheel.comparison.backends.local import LocalWriter
from tokenwheel.comparison.backends.remote import RemoteWriter
from tokenwheel.comparison.backends.writer import Writer
from tokenwheel.comparison.experiment import Experiment, ProgressBar
from tokenwheel.comparison.prompt_files import read_prompts
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import ended_in_thinking
from tokenwheel.comparison.settings import CompareSettings
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.decoding.text.chat import chat_notice
from tokenwheel.errors import InputError, spelled
from tokenwheel.progress import Progress, Recorder
from tokenwheel.protocol import NO_RECORD, Model
from tokenwheel.settings import DEFAULT_LENGTH
from tokenwheel.store import layout
from tokenwheel.store.ready import folder_of

Named = Model | str | Path
DEFAULT_PROMPTS = 100
SLOW_PARAMETERS = 20_000_000  # above this, the full comparison takes over a minute on a laptop
SLOW_PROMPTS = 24
SLOW_LENGTH = 100
THINKING_PROBE = 16  # enough tokens to see whether a model thinks before it answers
THINKING_LENGTH = 4096


def prepare(
    named: Sequence[Named],
    settings: CompareSettings,
    strategies: Mapping[str, Sampling],
    blank: Comparison,
    recorder: Recorder,
) -> list[Experiment]:
    """Sets up the prompts, the seed and the backend with which each model will generate texts.

    `blank` is the comparison's result, still empty. This records facts about the reference text in
    it, such as whether that text is private and whether a model wrote it.
    """
    given = _given_prompts(settings, recorder)
    models = [_local_copy(each) if settings.endpoint else opened(each) for each in named]
    for model in models:
        require_tokenizer(settings.unit, model, ", which a server does not provide. Drop it.")
    _warn_about([model for model in models if model], recorder)
    count, length = _sizes(models, given, settings, recorder.listener)

    source = next((model for model in models if model and model.held_out), models[0])
    prompts = given or _held_out_prompts(source, models, count, length, recorder)
    has_reference_row = not given and settings.cure is None
    if source and source.held_out_kind == "own" and has_reference_row:
        recorder.notice(
            f"{source.name} wrote the corpus text itself, so that row is not human writing. "
            f"To compare with people, give {spelled('prompts')} that have a `continuation`."
        )
    if source:
        blank.is_list = prompt_sources.writes_a_list(source)
        blank.model_written = source.model_written and not given
        blank.private = source.has_private_text and not given
    seed = seed_or_drawn(settings.seed)
    experiments = []
    for name, model in zip(blank.models, models, strict=True):
        own = prompts
        if given or source is None or model is not source:
            own = prompt_sources.encode_prompts(model, prompts, length, recorder)
        writer = _writer(name, model, given, length, settings, recorder)
        task = f"Measuring {name}" if len(models) > 1 else "Comparing"
        bar = ProgressBar(recorder.listener, task)  # Its notices stay out of the result.
        experiment = Experiment(
            writer, model, own, settings.samples, seed, settings.match, blank, bar, recorder.notices
        )
        experiment.check(strategies)
        experiments.append(experiment)
    if given and settings.max_new_tokens is None:
        _make_room_for_thinking(experiments, recorder)
    return experiments


def require_tokenizer(unit: str, model: Model | None, advice: str) -> None:
    if unit == "token" and model is None:
        raise InputError(f"{spelled('unit', 'token')} needs a tokenizer{advice}")


def _given_prompts(settings: CompareSettings, progress: Progress) -> list[Prompt]:
    source = settings.prompts if settings.prompt is None else [settings.prompt]
    given = []
    if source is not None:
        given = read_prompts(source, settings.reading, settings.max_prompts, progress)
    chat = settings.chat or settings.system is not None or any(each.messages for each in given)
    if chat and not given:
        raise InputError(
            f"{spelled('chat', True)} needs messages to answer. "
            f"Give {spelled('prompt')} or {spelled('prompts')}."
        )
    return [prompt_sources.as_chat(each, settings.system) for each in given] if chat else given


def _local_copy(model: Named) -> Model | None:
    """Loads the local copy of a model that runs on a server, or returns None if there is none.

    The copy supplies the tokenizer and the held-out text.
    """
    is_here = isinstance(model, Model) or os.path.exists(folder_of(model) / layout.MANIFEST)
    return opened(model) if is_here else None


def _warn_about(models: list[Model], progress: Progress) -> None:
    for model in models:
        if model.unfinished:
            progress.notice(model.unfinished_notice)
        if model.read_seen and model.seen is None:
            progress.notice(f"real_words and copied are missing: {model.name} {NO_RECORD}.")
    if any(model.tokenizer.pieces != models[0].tokenizer.pieces for model in models[1:]):
        progress.notice(
            "The models have different tokenizers, so the same number of tokens is not the same "
            "amount of text, and their perplexities cannot be compared."
        )


def _sizes(
    models: list[Model | None], given: list[Prompt], settings: CompareSettings, progress: Progress
) -> tuple[int, int]:
    """Returns the limits on prompts and on new tokens. A slow model gets smaller defaults."""
    smaller = {}
    if settings.endpoint or any(each and each.parameters > SLOW_PARAMETERS for each in models):
        if not (given or settings.max_prompts):
            smaller["max_prompts"] = SLOW_PROMPTS
        # A chat answer ends by itself, and a cure needs texts that are long enough to loop.
        needs_room = settings.cure is not None or any(prompt.messages for prompt in given)
        if not (settings.max_new_tokens or needs_room):
            smaller["max_new_tokens"] = SLOW_LENGTH
    if smaller:
        values = " and ".join(spelled(name, value) for name, value in smaller.items())
        progress.notice(f"This model may be slow, so the defaults are smaller: {values}.")
    count = settings.max_prompts or smaller.get("max_prompts", DEFAULT_PROMPTS)
    length = settings.max_new_tokens or smaller.get("max_new_tokens", DEFAULT_LENGTH)
    return count, length


def _held_out_prompts(
    source: Model | None, models: list[Model | None], count: int, length: int, progress: Progress
) -> list[Prompt]:
    if source is None:
        return prompt_sources.manual_prompts(count, length, progress)
    if any(model and model.held_out and model.held_out != source.held_out for model in models):
        progress.notice(
            f"The prompts are from the held-out text of {source.name}. The models did not all "
            "hold out the same text, so the others may have been trained on these prompts."
        )
    return prompt_sources.held_out_prompts(source, count, length, progress)


def _writer(
    name: str,
    model: Model | None,
    given: list[Prompt],
    length: int,
    settings: CompareSettings,
    progress: Progress,
) -> Writer:
    stops = checked_stops(settings.stop)
    if settings.endpoint:
        engine = checked_engine(settings.engine)
        server = Endpoint(
            settings.endpoint, settings.concurrency, settings.timeout, progress.notice
        )
        return RemoteWriter(name, server, engine, length, stops, model, _start_guard)
    assert model is not None
    chat = any(prompt.messages for prompt in given)
    if notice := chat_notice(model, chat, [prompt.text for prompt in given]):
        progress.notice(notice)
    return LocalWriter(model.label, model, length, stops, settings.memory_gb)


def _start_guard(url: str, engine: Engine | None) -> AbstractContextManager[str]:
    from tokenwheel.guard.server import in_front_of  # Its HTTP library is slow to import.

    return in_front_of(url, engine)


def _make_room_for_thinking(experiments: list[Experiment], progress: Progress) -> None:
    thinker = next((each for each in experiments if _thinks(each.writer, each.prompts[0])), None)
    if thinker is None:
        return
    for experiment in experiments:
        experiment.writer.length = THINKING_LENGTH
    progress.notice(
        f"{thinker.writer.name} thinks before it answers, so the default is "
        f"{spelled('max_new_tokens', THINKING_LENGTH)}."
    )


def _thinks(writer: Writer, prompt: Prompt) -> bool:
    length = writer.length
    writer.length = THINKING_PROBE
    ((_, text),) = writer.write([(prompt, 0)], Sampling(), lambda fraction: None)
    writer.length = length
    return bool(text.thinking) or ended_in_thinking(text)
