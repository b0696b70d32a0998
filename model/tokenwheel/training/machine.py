"""What this machine can do: how fast it trains a model, and whether the model fits."""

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
    for _ in range(TIMED_STEPS):
        started = time.perf_counter()
        train_step(state)
        times.append(time.perf_counter() - started)
    return min(times)  # the first step also pays for warming up


def require_memory(plan: Plan, group: ProcessGroup) -> None:
    windows = math.ceil(plan.batch / (plan.accumulate * group.size))
    per_token = plan.layers * (20 * plan.width + 5 * plan.hidden) + 3 * plan.pieces
    floats = WEIGHT_COPIES * plan.shape.matrix_parameters + windows * plan.context * per_token
    needed = floats * torch.float32.itemsize
    room = _memory(group.device)
    if needed > room:
        raise InputError(
            f"This model ({plan.layers} layers, width {plan.width}, batch {plan.batch} × context "
            f"{plan.context}) needs about {size_in_words(needed)} of memory, and {group.device} "
            f"has {size_in_words(room)}. Lower --layers, --width or --batch, or raise --accumulate."
        )


def _memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else ""
    available: int = psutil.virtual_memory().available
    return min(available, int(limit)) if limit.isdigit() else available
