"""tw.compare, which compares strategies, searches for a cure for loops, or measures given texts."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tokenwheel.api.experiments import Named, prepare, require_tokenizer
from tokenwheel.api.loading import opened
from tokenwheel.comparison import cure, experiment, recommendation
from tokenwheel.comparison.backends.writer import ServerDefaults
from tokenwheel.comparison.experiment import Experiment, Outside
from tokenwheel.comparison.prompt_files import listed_texts, read_texts
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.settings import CompareSettings
from tokenwheel.comparison.strategies import (
    DEFAULT_STRATEGIES,
    one_strategy,
    parse_strategies,
    read_strategy_set,
    sampler_files,
)
from tokenwheel.corpus.files import STDIN, name_of
from tokenwheel.corpus.names import glob_matches
from tokenwheel.decoding.rules.sampling import RULES, Sampling
from tokenwheel.errors import InputError, spelled
from tokenwheel.progress import SILENT, Progress, Recorder
from tokenwheel.protocol import Model
from tokenwheel.settings import listed


def compare(
    model: Named | Sequence[Named] | None = None, *, progress: Progress = SILENT, **keywords: Any
) -> Comparison:
    """Measures each strategy on the same prompts, for one model or for a list of models.

    The keywords are the flags of `tokenwheel compare`, such as `strategy`, `prompt`, `prompts`,
    `samples`, `max_new_tokens` and `seed`, and those that say how files are read.
    """
    return run(listed(model), CompareSettings.from_keywords(keywords), progress)


def run(models: Sequence[Named], settings: CompareSettings, progress: Progress) -> Comparison:
    """Does the work of `compare`, for settings that have already been checked."""
    recorder = Recorder(progress)
    outside = _outside_texts(settings, recorder)
    labels = [each.label if isinstance(each, Model) else str(each) for each in models]
    _check_model_count(labels, settings)
    paths = _paths(models, settings, outside)
    blank = Comparison(rows=[], models=labels, unit=settings.unit, paths=paths)
    if settings.only_measures_texts:
        return _measure_texts(models, outside, blank, recorder)
    if settings.cure is not None:
        return _cure(models, settings, blank, recorder)
    return _compare_strategies(models, settings, outside, blank, recorder)


def _measure_texts(
    models: Sequence[Named], outside: Outside, result: Comparison, recorder: Recorder
) -> Comparison:
    model = opened(models[0]) if models else None
    require_tokenizer(result.unit, model, ". Name a MODEL, such as gpt2, too.")
    result.rows = [experiment.outside_row(*named, result.unit, model) for named in outside.items()]
    result.notices = recorder.notices
    return result


def _cure(
    models: Sequence[Named], settings: CompareSettings, blank: Comparison, recorder: Recorder
) -> Comparison:
    name, present = one_strategy(settings.cure)
    (setup,) = prepare(models, settings, {}, blank, recorder)
    if settings.endpoint:
        present = ServerDefaults.with_settings_of(present)
        recorder.notice("Only the settings that a row names are sent. The rest are the server's.")
    return cure.cure(setup, name, present)


def _compare_strategies(
    models: Sequence[Named],
    settings: CompareSettings,
    outside: Outside,
    blank: Comparison,
    recorder: Recorder,
) -> Comparison:
    specs = list(settings.strategy)
    if settings.config:
        specs = [*read_strategy_set(settings.config, settings.reading.encoding), *specs]
    chosen = parse_strategies(specs)
    setups = prepare(models, settings, chosen, blank, recorder)
    for name in filter(lambda name: _only_penalises(chosen[name]), chosen):
        recorder.notice(f"{name} samples at temperature 1. For greedy, write greedy,{name}.")
    strategies = chosen or _default_strategies(setups, recorder)
    if settings.recommend:
        return recommendation.recommend(setups[0], strategies, outside)
    return experiment.compare(setups, strategies, outside)


def _only_penalises(sampling: Sampling) -> bool:
    """Returns whether the strategy sets repetition penalties and nothing else.

    Such a strategy samples at random here, whereas transformers would decode greedily.
    """
    stages = {RULES[name].stage for name in sampling.model_fields_set if name in RULES}
    is_served = isinstance(sampling, ServerDefaults)
    return (
        not is_served
        and stages == {"penalty"}
        and sampling.num_beams == 1
        and sampling.custom is None
    )


def _default_strategies(setups: Sequence[Experiment], progress: Progress) -> dict[str, Sampling]:
    kept = {}
    for name, sampling in parse_strategies(DEFAULT_STRATEGIES).items():
        if all(setup.can_measure(sampling) for setup in setups):
            kept[name] = sampling
        else:
            progress.notice(f"{name} is left out, since this server does not apply it.")
    return kept


def _check_model_count(names: list[str], settings: CompareSettings) -> None:
    if not names and not settings.only_measures_texts:
        or_texts = "" if settings.texts or settings.endpoint else f", or give {spelled('texts')}"
        raise InputError(f"There is no model to write the texts. Name a MODEL{or_texts}.")
    if len(names) > 1 and (settings.recommend or settings.cure is not None):
        search = spelled("recommend", True) if settings.recommend else spelled("cure")
        raise InputError(f"{search} searches the settings of one model. Name only one.")
    if len(names) > 1 and settings.only_measures_texts:
        raise InputError(f"{spelled('texts')} needs the tokenizer of one model. Name only one.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{twice[0]} is named twice. Name each model once.")


def _outside_texts(settings: CompareSettings, progress: Progress) -> Outside:
    """Reads the texts that the user gave to be measured, and returns them in named groups.

    `settings.texts` holds file names, plain strings, or one mapping from names to texts.
    """
    given = settings.texts
    if len(given) == 1 and isinstance(named := given[0], Mapping):
        return {str(name): listed_texts(listed(named[name]), name) for name in named}
    if any(map(_names_a_file, given)):
        return {name_of(file): read_texts(file, settings.reading, progress) for file in given}
    return {"texts": listed_texts(given, "texts")} if given else {}


def _names_a_file(given: object) -> bool:
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    # A string with a file's extension counts even if there is no such file, so a typo is reported.
    endings = ".txt", ".jsonl", ".json", ".csv", ".tsv", ".gz", ".parquet"
    looks_like_one = given.lower().endswith(endings) or given.startswith("hf:")
    is_folder = os.path.isdir(given) and any(map(str.isalnum, given))  # "." may be an answer
    return given == STDIN or os.path.isfile(given) or is_folder or looks_like_one


def _paths(models: Sequence[Named], settings: CompareSettings, outside: Outside) -> list[str]:
    """Returns the file paths in the arguments, so that a report can hide their directories."""
    sources = (settings.prompts, *outside)
    paths = []
    for name in (str(each) for each in sources if isinstance(each, str | os.PathLike)):
        if os.path.exists(name):
            paths.append(name)
        elif matches := glob_matches(name):
            paths += [name, *map(str, matches)]  # Notices name the files that a pattern matched.
    # The relative path of a model, a sampler or a config is kept, since it serves as a name.
    others = [each.name if isinstance(each, Model) else str(each) for each in models]
    others += [str(settings.config), *sampler_files([*settings.strategy, settings.cure])]
    return [*paths, *filter(os.path.isabs, others)]
