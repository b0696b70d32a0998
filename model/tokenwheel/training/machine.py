"""Measures how fast this machine trains a model, and estimates whether the model fits in memory."""

import dataclasses
import hashlib
import math
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from tokenwheel.atomic import write_whole
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.errors import InputError, spelled
from tokenwheel.progress import size_in_words
from tokenwheel.recipe import Recipe
from tokenwheel.training import schedule
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.settings import Plan
from tokenwheel.training.state import TrainState
from tokenwheel.training.step import train_step

TIMED_STEPS = 3
TIMING_NOISE = 1.5  # A machine that is faster or slower by a larger factor has really changed.
# This counts the weights, their gradient, the optimizer's state, the average and the best weights,
# and two more copies of them all while saving.
WEIGHT_COPIES = 20
FROZEN_COPIES = 2  # the pretrained weights, and the merged ones while saving
FLOAT_BYTES = torch.float32.itemsize
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def step_seconds(state: TrainState) -> float:
    times = []
    with state.learner.own_threads():
        for _ in range(TIMED_STEPS):
            started = time.perf_counter()
            train_step(state)
            times.append(time.perf_counter() - started)
    return min(times)  # the first step also pays for warming up


def cached_flops(flops: float, recipe: Recipe, corpus: int, group: ProcessGroup) -> float:
    """Returns the FLOP budget cached by a run with the same settings, if that is close to `flops`.

    Otherwise this function caches `flops` and returns it. Timing is noisy, and the same command
    should choose the same model size each time.
    """
    run = repr((recipe.changed(seed=0).specified(), corpus, group, torch.get_num_threads()))
    path = cache_folder("timings") / hashlib.sha256(run.encode()).hexdigest()
    with suppress(OSError, ValueError):
        earlier = float(path.read_text("ascii"))
        if flops / TIMING_NOISE < earlier < flops * TIMING_NOISE:
            return earlier
    write_whole(path, repr(flops), WAY_OUT)
    return flops


class Memory(NamedTuple):
    """An estimate of the memory that a run needs, in bytes."""

    for_weights: int
    per_token: int  # for each token in a micro-batch


def gpt_memory(plan: Plan) -> Memory:
    return Memory(
        FLOAT_BYTES * WEIGHT_COPIES * plan.shape.matrix_parameters,
        _activation_bytes_per_token(plan),
    )


def lora_memory(plan: Plan, parameters: int) -> Memory:
    # The adapters about double what a layer keeps for the backward pass.
    return Memory(FLOAT_BYTES * FROZEN_COPIES * parameters, 2 * _activation_bytes_per_token(plan))


def _activation_bytes_per_token(plan: Plan) -> int:
    return FLOAT_BYTES * (plan.layers * (20 * plan.width + 5 * plan.hidden) + 3 * plan.pieces)


def fit_in_memory(plan: Plan, group: ProcessGroup, may_accumulate: bool, memory: Memory) -> Plan:
    """Returns the plan with the fewest gradient accumulation steps that fit in free memory."""

    def needed(parts: int) -> int:
        windows = math.ceil(plan.batch * schedule.batch_scale(plan, 1) / (parts * group.size))
        return memory.for_weights + windows * plan.context * memory.per_token

    available = free_memory(group.device)
    most_parts = plan.batch // group.size if may_accumulate else plan.accumulate
    for parts in range(plan.accumulate, most_parts + 1):
        if needed(parts) <= available:
            return dataclasses.replace(plan, accumulate=parts)
    way_out = f"Lower {spelled('layers')}, {spelled('width')} or {spelled('context')}"
    if plan.lora_rank:
        way_out = f"Choose a smaller model, or lower {spelled('context')}"
    if not may_accumulate:
        way_out += f", or raise {spelled('accumulate')}"
    raise InputError(
        f"This model ({plan.layers} layers, width {plan.width}, context {plan.context}) needs "
        f"about {size_in_words(needed(most_parts))} of memory, and {group.device} has "
        f"{size_in_words(available)}. {way_out}."
    )


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        # The driver counts as taken what torch has set aside and will use again.
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    available: int = psutil.virtual_memory().available
    return min(available, int(limit)) if limit.isdigit() else available
