"""torch's global state; and GPUs, for which stand-ins play here."""

import contextlib
import tomllib
from pathlib import Path

import pytest
import safetensors.torch
import torch

import tokenwheel as tw
from support import ROOT, TINY
from tokenwheel.network.devices import choose_device
from tokenwheel.recipe import Recipe
from tokenwheel.training import machine, sizing
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt import spelling

GB = 10**9


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
        assert torch.get_default_dtype() == dtype
    finally:
        torch.set_default_dtype(torch.float32)


NOTEBOOK_STATES = [
    lambda: default_dtype(torch.bfloat16),
    lambda: default_dtype(torch.float64),
    torch.no_grad,
    torch.inference_mode,
    lambda: torch.autocast("cpu"),
    lambda: torch.device("meta"),
]


def trained_weights(corpus, **more):
    tw.train(corpus, out="m", overwrite=True, steps=4, dropout=0.1, **TINY | more)
    return Path("m/model.safetensors").read_bytes()


@pytest.mark.parametrize("kernels", ["0", "1"])
def test_what_a_notebook_has_set_changes_no_weight(corpus, kernels, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", kernels)
    plain = safetensors.torch.load(trained_weights(corpus))
    for state in NOTEBOOK_STATES:
        with state():
            saved = trained_weights(corpus)
        torch.testing.assert_close(safetensors.torch.load(saved), plain, rtol=0, atol=0)


def test_a_device_without_embedding_bag_learns_the_same(corpus, monkeypatch):
    fused = safetensors.torch.load(trained_weights(corpus))
    monkeypatch.setattr(spelling, "FUSED_DEVICES", ())
    monkeypatch.delattr(torch.nn.functional, "embedding_bag")
    plain = safetensors.torch.load(trained_weights(corpus))
    torch.testing.assert_close(plain, fused, rtol=0, atol=1e-4)


def test_a_card_that_torch_cannot_run_is_passed_over_or_refused(monkeypatch):
    def no_code(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    assert choose_device(None).type == "cuda"
    monkeypatch.setattr(torch, "ones", no_code)
    assert choose_device(None).type == "cpu"
    with pytest.raises(tw.InputError, match=r"no kernel image.*device.*cpu"):
        choose_device("cuda")


@pytest.fixture
def card(monkeypatch):
    def install(free, reserved=0, allocated=0):
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 80 * GB))
        monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: reserved)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: allocated)
        return ProcessGroup(torch.device("cuda"))

    return install


def test_torchs_own_cache_counts_as_free(card):
    assert machine.free_memory(card(1 * GB, reserved=6 * GB, allocated=2 * GB).device) == 5 * GB


def test_the_gpu_recipe_fits_a_small_card_by_accumulating(card):
    recipe = Recipe(**tomllib.loads((ROOT / "configs/gpu.toml").read_text()), seed=0)
    plan, _ = sizing.plan_for_time(recipe, 10**8, 1, 600, lambda _: 1)
    memory = machine.gpt_memory(plan)
    assert machine.fit_in_memory(plan, card(80 * GB), True, memory) == plan
    fitted = machine.fit_in_memory(plan, card(8 * GB), may_accumulate=True, memory=memory)
    assert 5 <= fitted.accumulate <= 8 and fitted.batch == plan.batch
    with pytest.raises(tw.InputError, match="accumulate"):
        machine.fit_in_memory(plan, card(8 * GB), may_accumulate=False, memory=memory)
