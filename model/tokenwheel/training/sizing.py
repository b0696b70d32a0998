"""The sizing rule: from the time, the corpus and the machine to a plan. docs/training.md has
the reason for each part. `corpus` is always its number of tokens."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tokenwheel.errors import InputError, spelled
from tokenwheel.recipe import Recipe
from tokenwheel.training.gpt import copying
from tokenwheel.training.settings import Plan

DEFAULT_MINUTES = 1.0
# (layers, width); each has about 1.5 times the weights of the one before.
SIZES = (
    (1, 64), (2, 64), (3, 64), (2, 96), (3, 96), (3, 128), (4, 128), (4, 160), (4, 192), (6, 192),
    (6, 256), (8, 256), (8, 320), (8, 384), (12, 384), (12, 512), (12, 640), (12, 768),
)  # fmt: skip
# Tokens to read for each weight of the blocks: where all are fresh, and after FEW_PASSES.
TOKENS_PER_WEIGHT = 9, 5
FEW_PASSES = 3.5  # up to here, text read again teaches about as much as fresh text
# With weights = CAPACITY × √(the corpus's tokens), a larger model would only learn it by heart.
CAPACITY = 2_600
MAX_PASSES = 50
LEARNING_RATE = 0.02
EMBEDDING_RATE = 0.01
LOOK_AHEAD = 0.25
TYPICAL_FLOPS = 6e10  # only a first guess, to choose the model that is timed
MIN_TRAINING_SHARE = 0.25  # of the time asked for, however long getting ready took
MAX_STEP_TOKENS = 1 << 17

Size = tuple[int, int]  # layers, width


def readable_bytes(minutes: float, threads: int) -> float:
    """About twice what the smallest model could read, so tokenizing the rest would be wasted."""
    return max(2_000_000, 60 * minutes * threads * 150_000)


def training_seconds(minutes: float, spent: float, done: float = 0) -> float:
    return max(60 * minutes - spent, 60 * minutes * MIN_TRAINING_SHARE * (1 - done))


def last_step(plan: Plan, corpus: int) -> int | None:
    """The step at which `steps` or `max_passes` ends the run, if either is set."""
    limits = [plan.steps] if plan.steps else []
    if plan.max_passes:
        limits.append(math.ceil(plan.max_passes * corpus / plan.step_tokens))
    return min(limits, default=None)


def plan_for_steps(recipe: Recipe, corpus: int, processes: int) -> tuple[Plan, int]:
    """A plan and its steps. Nothing is timed, so a command gives the same plan on any machine."""
    assert recipe.steps
    step_tokens = recipe.batch * (recipe.context or 256) if recipe.batch else 2048
    tokens = recipe.steps * min(step_tokens, max(256, corpus // 16))
    size = _largest_size(recipe, corpus, lambda _: tokens)
    plan = _complete_plan(recipe, corpus, processes, size, tokens, step_tokens)
    return plan, last_step(plan, corpus) or recipe.steps


def flops_in_time(
    recipe: Recipe,
    corpus: int,
    processes: int,
    seconds: float,
    steps_a_second: Callable[[Plan], float],
) -> float:
    """Times a first guess at the model, and times another if that guess was far too small."""
    plan, _ = plan_for_flops(recipe, corpus, processes, min(seconds, 20) * TYPICAL_FLOPS)
    for _ in range(3):
        timed = plan
        step_flops = timed.step_tokens * timed.shape.training_flops(timed.early_context)
        flops = seconds * steps_a_second(timed) * step_flops
        plan, _ = plan_for_flops(recipe, corpus, processes, flops)
        if plan.shape.matrix_parameters < 4 * timed.shape.matrix_parameters:
            break
    return flops


def plan_for_flops(recipe: Recipe, corpus: int, processes: int, flops: float) -> tuple[Plan, int]:
    """Returns the plan for a run of this many operations, and its likely number of steps."""

    def tokens_for(size: Size) -> float:
        plan = _complete_plan(
            recipe, corpus, processes, size, 1e6
        )  # for its shape, which any number gives
        usual_length = (2 * plan.early_context + plan.context) // 3
        return flops / plan.shape.training_flops(usual_length)

    size = _largest_size(recipe, corpus, tokens_for)
    plan = _complete_plan(recipe, corpus, processes, size, tokens_for(size))
    if recipe.max_passes is None:
        plan = dataclasses.replace(plan, max_passes=MAX_PASSES)
    steps = max(1, int(tokens_for(size) / plan.step_tokens))
    return plan, min(steps, last_step(plan, corpus) or steps)


def _block_weights(layers: int, width: int) -> int:
    return 10 * layers * width**2


def _capacity(corpus: int) -> float:
    return CAPACITY * math.sqrt(corpus)


def _largest_size(recipe: Recipe, corpus: int, tokens_for: Callable[[Size], float]) -> Size:
    """The largest model that the run can feed and the corpus can fill."""

    def fits(size: Size) -> bool:
        tokens = tokens_for(size)
        passes = tokens / corpus
        most_weights = _capacity(corpus)
        if passes < MAX_PASSES:
            tokens_per_weight = float(np.interp(passes, (1, FEW_PASSES), TOKENS_PER_WEIGHT))
            most_weights = min(most_weights, tokens / tokens_per_weight)
        return _block_weights(*size) <= most_weights

    sizes = list(SIZES)
    if recipe.copying:
        sizes = [size for size in sizes if size[1] >= copying.MIN_WIDTH]
    fitting = [size for size in sizes if fits(size)]
    return fitting[-1] if fitting else sizes[0]


def _power_of_two(value: float, low: int, high: int) -> int:
    return int(np.clip(2 ** round(math.log2(max(1, value))), low, high))


def _memorising_risk(weights: int, corpus: int, passes: float) -> float:
    """How well the model could learn the corpus by heart: 0 for a few passes, 1 for very many."""
    repetition = math.log(max(passes, 1) / FEW_PASSES) / math.log(MAX_PASSES / FEW_PASSES)
    crowding: float = min(1.0, weights / _capacity(corpus)) ** 0.25
    return float(np.clip(repetition, 0, 1)) * crowding


def _weight_decay(passes: float, steps: float) -> float:
    """Decay forgets with a time scale of 1 ÷ (rate × decay) steps: that should be about a pass."""
    time_scales: float = 1 + 0.8 * passes**0.75
    return round(min(0.6, time_scales / (LEARNING_RATE * max(steps, 200))), 3)


def batch_for(recipe: Recipe, processes: int, wanted: int) -> int:
    """The batch that was named, else one that gives every micro-batch a window."""
    micro_batches = processes * (recipe.accumulate or 1)
    batch = recipe.batch or max(micro_batches, wanted)
    if batch < micro_batches:
        raise InputError(
            f"A batch of {batch} cannot be shared {micro_batches} ways. Raise {spelled('batch')}."
        )
    return batch


def _complete_plan(
    recipe: Recipe, corpus: int, processes: int, size: Size, tokens: float, step_tokens: int = 0
) -> Plan:
    """Chooses all that the recipe leaves out, from the size and the `tokens` that will be read."""
    if recipe.minutes or recipe.max_passes:
        tokens = min(tokens, (recipe.max_passes or MAX_PASSES) * corpus)
    layers = recipe.layers or size[0]
    width = recipe.width or size[1]
    longest_context = 256 if width < 384 else 512
    context = recipe.context or _power_of_two(corpus / 32, 32, longest_context)
    step_tokens = step_tokens or _power_of_two(1.6 * math.sqrt(tokens), 512, MAX_STEP_TOKENS)
    step_tokens = min(step_tokens, _power_of_two(corpus / 16, 256, MAX_STEP_TOKENS))
    batch = batch_for(recipe, processes, max(2, step_tokens // context))
    passes = tokens / corpus
    steps = max(1.0, tokens / (batch * context))
    risk = _memorising_risk(_block_weights(layers, width), corpus, passes)
    chosen: dict[str, Any] = {
        "layers": layers,
        "width": width,
        "hidden": 2 * width,
        "context": context,
        "early_context": min(context, max(32, context // 4)),
        "batch": batch,
        "growing_batch": recipe.batch is None,
        "look_ahead": LOOK_AHEAD,
        "learning_rate": LEARNING_RATE,
        "embedding_rate": EMBEDDING_RATE,
        "weight_decay": _weight_decay(passes, steps),
        "dropout": round(0.35 * risk, 2),
        "split_pieces": round(max(0.0, 0.25 * risk - 0.1), 2),
    }
    return Plan(**chosen | recipe.named())
