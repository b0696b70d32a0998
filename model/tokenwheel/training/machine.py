"""What this machine can do: how fast it trains a model, and whether the model fits."""

import dataclasses
import math
import time
from pathlib import Path

import psutil
import torch

from tokenwheel.errors import InputError
from tokenwheel.progress import size_in_words
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.plan import Plan
from tokenwheel.training.state import TrainState
from tokenwheel.training.step import train_step

TIMED_STEPS = 3
# Weights, gradient, optimizer, average and best, and two copies of them all while saving.
WEIGHT_COPIES = 20
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def step_seconds(state: TrainState) -> float:
    times = []
    with state.learner.own_threads():
        for _ in range(TIMED_STEPS):
            started = time.perf_counter()
            train_step(state)
            times.append(time.perf_counter() - started)
    return min(times)  # the first step also pays for warming up


def fit_in_memory(plan: Plan, group: ProcessGroup, may_accumulate: bool) -> Plan:
    """The plan, with its batch in as few more parts as memory asks for. Or an InputError."""
    room = free_memory(group.device)
    most_parts = plan.batch // group.size if may_accumulate else plan.accumulate
    while _bytes_needed(plan, group.size) > room and plan.accumulate < most_parts:
        plan = dataclasses.replace(plan, accumulate=plan.accumulate + 1)
    needed = _bytes_needed(plan, group.size)
    if needed > room:
        way_out = "Lower --layers, --width or --context"
        if not may_accumulate:
            way_out += ", or raise --accumulate"
        raise InputError(
            f"This model ({plan.layers} layers, width {plan.width}, context {plan.context}) needs "
            f"about {size_in_words(needed)} of memory, and {group.device} has "
            f"{size_in_words(room)}. {way_out}."
        )
    return plan


def _bytes_needed(plan: Plan, processes: int) -> int:
    windows = math.ceil(plan.batch / (plan.accumulate * processes))
    per_token = plan.layers * (20 * plan.width + 5 * plan.hidden) + 3 * plan.pieces
    floats = WEIGHT_COPIES * plan.shape.matrix_parameters + windows * plan.context * per_token
    return floats * torch.float32.itemsize


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        # The driver counts as taken what torch has set aside and will use again.
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    available: int = psutil.virtual_memory().available
    return min(available, int(limit)) if limit.isdigit() else available
