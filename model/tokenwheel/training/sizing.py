"""The sizing rule: from the time, the corpus and the machine to a plan. docs/training.md has
the reason for each part."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tokenwheel.errors import InputError
from tokenwheel.recipe import Recipe
from tokenwheel.training.plan import Plan

DEFAULT_MINUTES = 1.0
BYTES_PER_TOKEN = 2.5  # typical of our small vocabularies; used before the true figure is known
# (layers, width); each has about 1.5 times the weights of the one before.
LADDER = (
    (1, 64), (2, 64), (3, 64), (2, 96), (3, 96), (3, 128), (4, 128), (4, 160), (4, 192), (6, 192),
    (6, 256), (8, 256), (8, 320), (8, 384), (12, 384), (12, 512), (12, 640), (12, 768),
)  # fmt: skip
# Tokens to read for each weight of the blocks: where all are fresh, and after FEW_PASSES.
TOKENS_PER_WEIGHT = 9, 5
FEW_PASSES = 3.5  # up to here, text read again teaches about as much as fresh text
# With weights = CAPACITY × √(the corpus's tokens), a larger model would only learn it by heart.
CAPACITY = 2_600
MAX_PASSES = 50
TYPICAL_FLOPS = 6e10  # only a first guess, to choose the model that is timed
MIN_TRAINING_SHARE = 0.25  # of the time asked for, however long getting ready took


@dataclass(frozen=True)
class Situation:
    recipe: Recipe  # with its seed and pieces settled
    corpus_tokens: int
    processes: int = 1
    trained: bool = False  # it starts from a model


def pieces_for(recipe: Recipe, corpus_bytes: int) -> int:
    """More pieces make the text shorter, but need more text and more time to learn."""
    seconds = 60 * recipe.minutes if recipe.minutes else (recipe.steps or 0) / 30
    if corpus_bytes < 2_000_000 or seconds < 25:
        return 1024
    return 2048 if corpus_bytes < 20_000_000 or seconds < 500 else 4096


def tokenizer_sample_bytes(recipe: Recipe) -> int:
    """Learning reads about 3 MB a second: keep it to a thirtieth of a short run."""
    return int(np.clip(6_000_000 * (recipe.minutes or 1), 400_000, 8_000_000))


def readable_bytes(minutes: float, threads: int) -> float:
    """About twice what the smallest model could read, so tokenizing the rest would be wasted."""
    return max(2_000_000, 60 * minutes * threads * 150_000)


def training_seconds(minutes: float, spent: float, done: float = 0) -> float:
    return max(60 * minutes - spent, 60 * minutes * MIN_TRAINING_SHARE * (1 - done))


def last_step(plan: Plan, corpus_tokens: int) -> int | None:
    by_passes = plan.max_passes and math.ceil(plan.max_passes * corpus_tokens / plan.step_tokens)
    return min(filter(None, (plan.steps, by_passes)), default=None)  # type: ignore[return-value]


def plan_for_steps(situation: Situation) -> tuple[Plan, int]:
    """Nothing is timed, so the same command gives the same plan on any machine."""
    recipe = situation.recipe
    assert recipe.steps
    step_tokens = recipe.batch * (recipe.context or 256) if recipe.batch else 2048
    tokens = recipe.steps * min(step_tokens, max(256, situation.corpus_tokens // 16))
    plan = _fill(situation, _rung(situation, lambda _: tokens), tokens, step_tokens)
    return plan, last_step(plan, situation.corpus_tokens) or recipe.steps


def plan_for_time(
    situation: Situation, seconds: float, steps_a_second: Callable[[Plan], float]
) -> tuple[Plan, int]:
    """Times a first guess, and sizes from the speed found; again, if that was far off."""
    plan = _plan_for_flops(situation, min(seconds, 20) * TYPICAL_FLOPS)[0]
    for _ in range(3):
        timed = plan
        flops = (
            steps_a_second(timed)
            * timed.step_tokens
            * timed.shape.training_flops(timed.early_context)
        )
        plan, steps = _plan_for_flops(situation, seconds * flops)
        if plan.shape.matrix_parameters < 4 * timed.shape.matrix_parameters:
            break
    return plan, min(steps, last_step(plan, situation.corpus_tokens) or steps)


def _plan_for_flops(situation: Situation, flops: float) -> tuple[Plan, int]:
    def tokens_for(rung: tuple[int, int]) -> float:
        plan = _fill(situation, rung, 1e6)
        return flops / plan.shape.training_flops((2 * plan.early_context + plan.context) // 3)

    rung = _rung(situation, tokens_for)
    plan = _fill(situation, rung, tokens_for(rung))
    if situation.recipe.max_passes is None:
        plan = dataclasses.replace(plan, max_passes=MAX_PASSES)
    return plan, max(1, int(tokens_for(rung) / plan.step_tokens))


def _block_weights(layers: int, width: int) -> int:
    return 10 * layers * width**2


def _rung(situation: Situation, tokens_for: Callable[[tuple[int, int]], float]) -> tuple[int, int]:
    """The largest model that the run can feed and the corpus can fill."""
    room = CAPACITY * math.sqrt(situation.corpus_tokens)

    def fits(rung: tuple[int, int]) -> bool:
        tokens = tokens_for(rung)
        passes = tokens / situation.corpus_tokens
        fed = tokens / np.interp(passes, (1, FEW_PASSES), TOKENS_PER_WEIGHT)
        return bool(_block_weights(*rung) <= (room if passes >= MAX_PASSES else min(room, fed)))

    return [LADDER[0], *filter(fits, LADDER)][-1]


def _power_of_two(value: float, low: int, high: int) -> int:
    return int(np.clip(2 ** round(math.log2(max(1, value))), low, high))


def _fill(situation: Situation, rung: tuple[int, int], tokens: float, step_tokens: int = 0) -> Plan:
    """Everything else follows from the model's size and the `tokens` that it will read."""
    recipe, corpus = situation.recipe, situation.corpus_tokens
    if recipe.minutes or recipe.max_passes:
        tokens = min(tokens, (recipe.max_passes or MAX_PASSES) * corpus)
    layers, width = recipe.layers or rung[0], recipe.width or rung[1]
    context = recipe.context or min(
        256 if width < 384 else 512, _power_of_two(corpus / 32, 32, 512)
    )
    step_tokens = step_tokens or _power_of_two(1.3 * math.sqrt(tokens), 512, 1 << 17)
    step_tokens = min(step_tokens, _power_of_two(corpus / 16, 256, 1 << 17))
    shares = situation.processes * (recipe.accumulate or 1)
    batch = recipe.batch or max(shares, 2, step_tokens // context)
    if batch < shares:
        raise InputError(f"A batch of {batch} cannot be shared {shares} ways. Raise --batch.")
    if (recipe.early_context or 0) > context:
        raise InputError(f"early_context is more than the context of {context}. Lower it.")

    # How hard the model could learn the corpus by heart: 0 for a few passes, 1 for very many.
    passes, steps = tokens / corpus, max(1.0, tokens / (batch * context))
    crowding = min(1.0, _block_weights(layers, width) / (CAPACITY * math.sqrt(corpus))) ** 0.25
    risk = (
        float(
            np.clip(math.log(max(passes, 1) / FEW_PASSES) / math.log(MAX_PASSES / FEW_PASSES), 0, 1)
        )
        * crowding
    )
    # Decay forgets with a time scale of 1 ÷ (rate × decay) steps: that should be about a pass.
    forgettings = 1 + 0.8 * passes**0.75
    chosen = {
        "minutes": None,
        "steps": None,
        "max_passes": None,
        "layers": layers,
        "width": width,
        "hidden": 2 * width,
        "context": context,
        "early_context": min(context, max(32, context // 4)),
        "batch": batch,
        "accumulate": 1,
        "learning_rate": 0.01 if situation.trained else 0.02,
        "embedding_rate": 0.005 if situation.trained else 0.01,
        "weight_decay": round(min(0.6, forgettings / (0.02 * max(steps, 200))), 3),
        "dropout": round(0.35 * risk, 2),
        "split_pieces": round(max(0.0, 0.25 * risk - 0.1), 2),
    }
    return Plan(**chosen | recipe.named())
