"""What the machine can do, and how much of that a training step uses."""

import json
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.setting import THREADS, Figure, Setting, seconds
from tokenwheel import backend
from tokenwheel.kernels.library import BFLOAT16, runnable_variants
from tokenwheel.store.reading import read_tokenizer
from tokenwheel.training import schedule
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt.learner import GPTLearner
from tokenwheel.training.settings import Plan
from tokenwheel.training.state import TrainState
from tokenwheel.training.step import train_step

SIDE = 2048
STEPS = 3 * schedule.LONG_EVERY


def matmul_gflops() -> float:
    square = torch.ones(SIDE, SIDE)
    product = torch.zeros(SIDE, SIDE)
    best = min(seconds(lambda: torch.mm(square, square, out=product)) for _ in range(8))
    return 2 * SIDE**3 / best / 1e9


def _processor() -> str:
    """A virtual machine may hide the model's name, but not its family."""
    found = re.findall(r"(?:model name|cpu family)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return ", ".join([platform.machine(), *found[:2]])


def describe() -> dict[str, Any]:
    torch.set_num_threads(THREADS)
    large = torch.ones(1 << 27)
    return {
        "processor": _processor(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "kernels": kernels.variant if (kernels := backend.kernels()) else None,
        "threads": THREADS,
        "torch": torch.__version__,
        "matmul_gflops": matmul_gflops(),
        "memory_gb_per_s": large.nbytes / min(seconds(large.sum) for _ in range(5)) / 1e9,
    }


def measure_step(setting: Setting) -> Iterator[Figure]:
    """The time is the whole step's; the operations counted are the network's alone."""
    folder = setting.model()
    recipe = json.loads((folder / "tokenwheel.json").read_text())["recipe"]
    plan = Plan(**recipe | {"growing_batch": False})
    tokenizer = read_tokenizer(folder)
    tokens = np.array(tokenizer.encode(setting.shakespeare()[0].read_text()), np.uint16)
    cpu = torch.device("cpu")

    def gflops(kernels: str) -> float:
        with mock.patch.dict(os.environ, TOKENWHEEL_KERNELS=kernels):
            learner = GPTLearner(plan, tokenizer, tokens, cpu)
            state = TrainState(learner, plan, tokens, ProcessGroup(cpu))
        position = state.position
        operations = spent = 0.0
        with learner.own_threads():
            train_step(state)
            for step in range(STEPS):
                position.fraction = step / STEPS
                length = schedule.window_length(plan, position.step, position.fraction)
                operations += plan.step_tokens * plan.shape.training_flops(length)
                spent += seconds(lambda: train_step(state))
        return operations / spent / 1e9

    # Where the best variant multiplies in bfloat16, the one before it is timed too.
    float32 = [variant for variant in runnable_variants() if variant != BFLOAT16][-1]
    rates = setting.medians(
        matmul=matmul_gflops,
        kernels=lambda: gflops("1"),
        float32=lambda: gflops(float32),
        torch=lambda: gflops("0"),
    )
    details = rates | {"shape": f"{plan.layers}×{plan.width}"}
    yield Figure(
        "step ÷ matmul rate", rates["kernels"] / rates["matmul"], at_least=0.7, details=details
    )
    yield Figure("the same in float32 alone", rates["float32"] / rates["matmul"], at_least=0.7)
    yield Figure("the same without the kernels", rates["torch"] / rates["matmul"])
