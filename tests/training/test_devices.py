"""torch's global state; and GPUs, for which stand-ins play here."""

import contextlib
import errno
import shutil
import tomllib
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

import tokenwheel as tw
from support import ROOT, TINY
from tokenwheel.network.devices import choose_device
from tokenwheel.recipe import Recipe
from tokenwheel.training import distributed, machine, sizing, step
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
    plan, _ = sizing.plan_for_flops(recipe, 10**8, 1, 1e15)
    memory = machine.gpt_memory(plan)
    assert machine.fit_in_memory(plan, card(80 * GB), True, memory) == plan
    fitted = machine.fit_in_memory(plan, card(8 * GB), may_accumulate=True, memory=memory)
    assert 5 <= fitted.accumulate <= 8 and fitted.batch == plan.batch
    with pytest.raises(tw.InputError, match="accumulate"):
        machine.fit_in_memory(plan, card(8 * GB), may_accumulate=False, memory=memory)


@pytest.fixture
def two_cards(monkeypatch):
    """Lists what a process of torchrun's asks of CUDA, until it would meet the others."""
    calls = []

    def meet(backend, **_):
        calls.append(backend)
        raise InterruptedError

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", calls.append)
    monkeypatch.setattr(torch, "ones", lambda *_, device: calls.append(device) or torch.zeros(1))
    monkeypatch.setattr(torch.distributed, "init_process_group", meet)
    for name, value in {"RANK": 1, "LOCAL_RANK": 1, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    return calls


@pytest.mark.parametrize(("nccl", "backend"), [(True, "cpu:gloo,cuda:nccl"), (False, "gloo")])
@pytest.mark.parametrize("name", [None, "cuda", "cuda:0"])
def test_each_process_tries_its_own_card_alone(two_cards, monkeypatch, name, nccl, backend):
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: nccl)
    with pytest.raises(InterruptedError), distributed.join(name):
        pass
    assert two_cards == [1, "cuda", backend]


def test_more_processes_than_cards_are_refused(two_cards, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with pytest.raises(tw.InputError, match="--nproc-per-node 2"), distributed.join(None):
        pass


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_running_out_of_memory_is_called_that(corpus, folder, monkeypatch):
    full = raising(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"))
    monkeypatch.setattr(step, "forward_backward", full)
    with pytest.raises(tw.InputError, match=r"ran out of memory.*accumulate"):
        tw.train(corpus, out="m", steps=2, **TINY)
    shutil.copytree(folder, "theirs", ignore=shutil.ignore_patterns("tokenwheel.json"))
    monkeypatch.setattr(transformers.PreTrainedModel, "to", full)
    with pytest.raises(tw.InputError, match=r"ran out of memory.*smaller model"):
        tw.load("theirs")


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "No space left on device"),
        RuntimeError("Data processing error: IO Error: No space left on device (os error 28)"),
    ],
)
def test_a_full_disk_during_a_download_is_called_that(error, monkeypatch):
    monkeypatch.setattr("transformers.utils.hub.hf_hub_download", raising(error))
    with pytest.raises(tw.InputError, match=r"cannot be stored \(No space left"):
        tw.load("someone/a-model")
