"""Chooses a model's size and hyperparameters from the time, the corpus and the machine's speed.

The main rule is to take the largest model that will see at least 9 tokens for each weight in its
blocks. `_largest_size` has the exceptions. Whatever the recipe sets is kept.
"""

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
# The sizes to choose from, as (layers, width). Each has about 1.5 times the weights of the last.
SIZES = (
    (1, 64), (2, 64), (3, 64), (2, 96), (3, 96), (3, 128), (4, 128), (4, 160), (4, 192), (6, 192),
    (6, 256), (8, 256), (8, 320), (8, 384), (12, 384), (12, 512), (12, 640), (12, 768),
)  # fmt: skip
# The tokens to train on for each weight of the blocks, at one pass or less and at FEW_PASSES.
TOKENS_PER_WEIGHT = 9, 5
FEW_PASSES = 3.5  # up to here, text read again teaches about as much as fresh text
# A model with more than CAPACITY × √(the corpus's tokens) weights would only memorise the corpus.
CAPACITY = 2_600
MAX_PASSES = 50  # a timed run stops here, since further passes mostly teach reciting
LEARNING_RATE = 0.02
EMBEDDING_RATE = 0.01
LOOK_AHEAD = 0.25
TYPICAL_FLOPS = 6e10  # only a first guess, to choose the model that is timed
MIN_TRAINING_FRACTION = 0.25  # training gets this much of the time, even if the run then ends late
MAX_STEP_TOKENS = 1 << 17

Size = tuple[int, int]  # layers, width


def readable_bytes(minutes: float, threads: int) -> float:
    """Returns how many bytes of the corpus are worth tokenizing for a run of `minutes`.

    This is about twice what the smallest model could train on in that time.
    """
    return max(2_000_000, 60 * minutes * threads * 150_000)


def training_seconds(minutes: float, spent: float, done: float = 0) -> float:
    """Returns the seconds left for training. `done` is a resumed run's progress, from 0 to 1."""
    return max(60 * minutes - spent, 60 * minutes * MIN_TRAINING_FRACTION * (1 - done))


def last_step(plan: Plan, corpus_tokens: int) -> int | None:
    """Returns the step at which `steps` or `max_passes` ends the run, or None if neither is set."""
    limits = [plan.steps] if plan.steps else []
    if plan.max_passes:
        limits.append(math.ceil(plan.max_passes * corpus_tokens / plan.step_tokens))
    return min(limits, default=None)


def plan_for_steps(recipe: Recipe, corpus_tokens: int, processes: int) -> tuple[Plan, int]:
    """Returns the hyperparameters and the step count of a run that is limited by `recipe.steps`.

    Nothing is timed, so the result is the same on any machine.
    """
    assert recipe.steps
    step_tokens = recipe.batch * (recipe.context or 256) if recipe.batch else 2048
    tokens = recipe.steps * min(step_tokens, max(256, corpus_tokens // 16))
    size = _largest_size(recipe, corpus_tokens, lambda _: tokens)
    plan = _complete_plan(recipe, corpus_tokens, processes, size, tokens, step_tokens)
    return plan, last_step(plan, corpus_tokens) or recipe.steps


def flops_in_time(
    recipe: Recipe,
    corpus_tokens: int,
    processes: int,
    seconds: float,
    steps_a_second: Callable[[Plan], float],
) -> float:
    """Estimates how many floating-point operations of training fit into `seconds`.

    It times a model of a guessed size. If the estimate allows a much larger model, that model is
    timed too, because larger models use the machine more efficiently.
    """
    plan, _ = plan_for_flops(recipe, corpus_tokens, processes, min(seconds, 20) * TYPICAL_FLOPS)
    for _ in range(3):
        timed = plan
        step_flops = timed.step_tokens * timed.shape.training_flops(timed.early_context)
        flops = seconds * steps_a_second(timed) * step_flops
        plan, _ = plan_for_flops(recipe, corpus_tokens, processes, flops)
        if plan.shape.matrix_parameters < 4 * timed.shape.matrix_parameters:
            break
    return flops


def plan_for_flops(
    recipe: Recipe, corpus_tokens: int, processes: int, flops: float
) -> tuple[Plan, int]:
    """Returns the hyperparameters and the expected step count for a compute budget of `flops`."""

    def tokens_for(size: Size) -> float:
        # Only the plan's shape is needed, and that does not depend on the number of tokens.
        plan = _complete_plan(recipe, corpus_tokens, processes, size, 1e6)
        usual_length = (2 * plan.early_context + plan.context) // 3
        return flops / plan.shape.training_flops(usual_length)

    size = _largest_size(recipe, corpus_tokens, tokens_for)
    plan = _complete_plan(recipe, corpus_tokens, processes, size, tokens_for(size))
    if recipe.max_passes is None:
        plan = dataclasses.replace(plan, max_passes=MAX_PASSES)
    steps = max(1, int(tokens_for(size) / plan.step_tokens))
    return plan, min(steps, last_step(plan, corpus_tokens) or steps)


def _block_weights(layers: int, width: int) -> int:
    return 10 * layers * width**2  # attention has 4 × width², and the MLP 6 × width²


def _capacity(corpus_tokens: int) -> float:
    return CAPACITY * math.sqrt(corpus_tokens)


def _largest_size(recipe: Recipe, corpus_tokens: int, tokens_for: Callable[[Size], float]) -> Size:
    """Returns the largest (layers, width) that would neither be undertrained nor just memorise.

    `tokens_for` gives the number of tokens that a model of a given size would train on.
    """

    def fits(size: Size) -> bool:
        tokens = tokens_for(size)
        passes = tokens / corpus_tokens
        most_weights = _capacity(corpus_tokens)
        # A model that gets too few tokens for each weight ends undertrained. The rule has two
        # exceptions. If the run repeats its corpus, time is better spent on a larger model than on
        # more passes, so the requirement falls from 9 tokens at one pass to 5 at FEW_PASSES. And
        # MAX_PASSES passes always count as enough, so that only the corpus's capacity is a limit.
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


def _memorising_risk(weights: int, corpus_tokens: int, passes: float) -> float:
    """Rates from 0 to 1 how likely the model is to memorise the corpus."""
    repetition = math.log(max(passes, 1) / FEW_PASSES) / math.log(MAX_PASSES / FEW_PASSES)
    relative_size: float = min(1.0, weights / _capacity(corpus_tokens)) ** 0.25
    return float(np.clip(repetition, 0, 1)) * relative_size


def _weight_decay(passes: float, steps: float) -> float:
    """Returns a weight decay under which the model forgets over roughly one pass of the corpus.

    Weight decay forgets old updates on a time scale of 1 ÷ (learning rate × decay) steps.
    """
    time_scales: float = 1 + 0.8 * passes**0.75
    return round(min(0.6, time_scales / (LEARNING_RATE * max(steps, 200))), 3)


def batch_for(recipe: Recipe, processes: int, wanted: int) -> int:
    """Returns the batch size that the user set, or else `wanted`.

    `wanted` is raised if necessary, so that every micro-batch has at least one window.
    """
    micro_batches = processes * (recipe.accumulate or 1)
    batch = recipe.batch or max(micro_batches, wanted)
    if batch < micro_batches:
        raise InputError(
            f"A batch of {batch} cannot be split into {micro_batches} parts. "
            f"Raise {spelled('batch')}."
        )
    return batch


def _complete_plan(
    recipe: Recipe,
    corpus_tokens: int,
    processes: int,
    size: Size,
    tokens: float,
    step_tokens: int = 0,
) -> Plan:
    """Chooses every hyperparameter that the user has not set, for a model of the given size.

    `tokens` is the number of tokens to train on. If `step_tokens` is 0, the number of tokens in a
    step is chosen too.
    """
    if recipe.minutes or recipe.max_passes:
        tokens = min(tokens, (recipe.max_passes or MAX_PASSES) * corpus_tokens)
    layers = recipe.layers or size[0]
    width = recipe.width or size[1]
    # A tiny corpus gets a shorter context and a smaller batch, so that a pass has several steps.
    longest_context = 256 if width < 384 else 512
    context = recipe.context or _power_of_two(corpus_tokens / 32, 32, longest_context)
    # A short run needs many small steps, and a long one gains from the lower noise of large ones.
    step_tokens = step_tokens or _power_of_two(1.6 * math.sqrt(tokens), 512, MAX_STEP_TOKENS)
    step_tokens = min(step_tokens, _power_of_two(corpus_tokens / 16, 256, MAX_STEP_TOKENS))
    batch = batch_for(recipe, processes, max(2, step_tokens // context))
    passes = tokens / corpus_tokens
    steps = max(1.0, tokens / (batch * context))
    # After a few passes memorising limits the model, so dropout and token splitting are turned on.
    risk = _memorising_risk(_block_weights(layers, width), corpus_tokens, passes)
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
    return Plan(**chosen | recipe.specified())
