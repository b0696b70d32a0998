"""What the machine can do, and how much of that a training step uses."""

import json
import os
import platform
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from tokenwheel.training.team import Team
from tokenwheel.training.trainer import Trainer

from benchmarks.setting import THREADS, Figure, Setting, seconds
from tokenwheel.store.reading import read_tokenizer
from tokenwheel.training import schedule
from tokenwheel.training.plan import Plan

SIDE = 2048
STEPS = 3 * schedule.LONG_EVERY


def matmul_gflops() -> float:
    square, product = torch.ones(SIDE, SIDE), torch.zeros(SIDE, SIDE)
    best = min(seconds(lambda: torch.mm(square, square, out=product)) for _ in range(8))
    return 2 * SIDE**3 / best / 1e9


def describe() -> dict[str, Any]:
    torch.set_num_threads(THREADS)
    large = torch.ones(1 << 27)
    return {
        "processor": platform.machine(),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "threads": THREADS,
        "torch": torch.__version__,
        "matmul_gflops": matmul_gflops(),
        "memory_gb_per_s": large.nbytes / min(seconds(large.sum) for _ in range(5)) / 1e9,
    }


def measure_step(setting: Setting) -> Iterator[Figure]:
    """The time is the whole step's; the operations counted are the network's alone."""
    folder = setting.model(minutes=3)
    plan, tokenizer = (
        Plan(**json.loads((folder / "tokenwheel.json").read_text())["recipe"]),
        read_tokenizer(folder),
    )
    tokens = np.array(tokenizer.encode(setting.shakespeare()[0].read_text()), np.uint16)

    def gflops(kernels: str) -> float:
        with mock.patch.dict(os.environ, TOKENWHEEL_KERNELS=kernels):
            trainer = Trainer(plan, tokenizer, tokens, Team(torch.device("cpu")))
        trainer.learn(trainer.measure())
        operations = spent = 0.0
        for step in range(STEPS):
            at = trainer.position
            at.fraction = step / STEPS
            operations += plan.step_tokens * plan.shape.training_flops(
                schedule.window_length(plan, at.step, at.fraction)
            )
            spent += seconds(lambda: trainer.learn(trainer.measure()))
        return operations / spent / 1e9

    rates = setting.medians(
        matmul=matmul_gflops, kernels=lambda: gflops("1"), torch=lambda: gflops("0")
    )
    details = rates | {"shape": f"{plan.layers}×{plan.width}"}
    yield Figure(
        "step ÷ matmul rate", rates["kernels"] / rates["matmul"], at_least=0.6, details=details
    )
    yield Figure("the same with no compiler", rates["torch"] / rates["matmul"])
