"""Searches for the settings whose text repeats, and surprises the model, as people's does."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from tokenwheel.analysis.comparison import Comparison, Experiment, Recommendation, Tried, compare
from tokenwheel.analysis.intervals import overlap
from tokenwheel.analysis.rows import HUMAN, Row
from tokenwheel.decoding.rules import Sampling
from tokenwheel.decoding.specs import flags_of, spec_of
from tokenwheel.errors import InputError

MIN_PROMPTS = 4
# Gaps that count the same: 2 points of rep_4, and a perplexity that is a tenth off.
REP_GAP, LOG_PERPLEXITY_GAP = 0.02, 0.1
TEMPERATURES = [round(0.5 + step / 40, 3) for step in range(31)]
# Along each line perplexity rises, so halving the line finds where it meets the human one.
LINES: list[list[dict[str, Any]]] = [
    [{"temperature": value} for value in TEMPERATURES],
    [{"temperature": 0.05 * step, "top_p": 0.95} for step in range(14, 29)],
    [{"top_p": value} for value in (0.7, 0.8, 0.85, 0.9, 0.93, 0.96, 0.98)],
    [{"top_k": value} for value in (10, 20, 40, 80, 160, 320, 640)],
    [{"min_p": value} for value in (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)],
]


def distance(row: Row, human: Row) -> float:
    """From the human row, over those of rep_4 and perplexity that it has."""
    gaps = []
    if human.rep_4 is not None:
        gaps.append((1 if row.rep_4 is None else row.rep_4 - human.rep_4) / REP_GAP)
    if human.perplexity is not None:
        gaps.append(math.log((row.perplexity or 1) / human.perplexity) / LOG_PERPLEXITY_GAP)
    return math.hypot(*gaps)


def recommend(experiment: Experiment, strategies: Mapping[str, Sampling]) -> Comparison:
    prompts = [prompt for prompt in experiment.prompts if prompt.human]
    if len(prompts) < MIN_PROMPTS:
        raise InputError(
            f"--recommend needs {MIN_PROMPTS} or more prompts with a human continuation, and has "
            f"{len(prompts)}. Give --prompts a JSONL file with `prompt` and `continuation`."
        )
    search = dataclasses.replace(experiment, prompts=prompts[::2], samples=1, task="Searching")
    tried = _search(search)
    best = min(tried, key=lambda sampling: tried[sampling].distance)
    result = compare(
        dataclasses.replace(experiment, prompts=prompts[1::2]), {spec_of(best): best, **strategies}
    )
    human, chosen = result.row(HUMAN), result.row(spec_of(best))
    assert human is not None
    assert chosen is not None
    keys = [key for key in ("rep_4", "perplexity") if key in human.intervals]
    result.recommendation = Recommendation(
        name=spec_of(best),
        flags=" ".join(flags_of(best)),
        confirmed=all(overlap(human.intervals[key], chosen.intervals.get(key)) for key in keys),
        search_prompts=len(search.prompts),
        tried=sorted(tried.values(), key=lambda each: each.distance),
    )
    return result


def _search(experiment: Experiment) -> dict[Sampling, Tried]:
    experiment.rows_planned = 1 + sum(len(line).bit_length() for line in LINES)
    human, tried = experiment.human_row(), {}
    for line in LINES:
        while line:
            middle = len(line) // 2
            sampling = Sampling(**{key: round(value, 3) for key, value in line[middle].items()})
            row = experiment.strategy_row(spec_of(sampling), sampling)
            tried[sampling] = Tried(
                name=row.name,
                rep_4=row.rep_4,
                perplexity=row.perplexity,
                distance=distance(row, human),
            )
            too_tame = (row.perplexity or 1) < (human.perplexity or 1)
            line = line[middle + 1 :] if too_tame else line[:middle]
    return tried
