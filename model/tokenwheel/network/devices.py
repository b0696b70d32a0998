"""Chooses torch's device, reports running out of memory, and resets torch's global settings."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from tokenwheel.errors import InputError, first_line, spelled
from tokenwheel.network.forks import survive_fork


def choose_device(name: str | None) -> torch.device:
    """Returns the named device, or raises InputError if it is absent or does not work.

    The default is CUDA if that works, and otherwise the CPU. MPS is untested, so it must be named.
    """
    if name in (None, "auto"):
        works = torch.cuda.is_available() and _failure_on("cuda") is None
        return torch.device("cuda" if works else "cpu")
    present = ["cpu"]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if name not in present:
        raise InputError(f"device {name}: not on this machine. Use {' or '.join(present)}.")
    if failure := _failure_on(name):
        if "out of memory" in failure:
            raise InputError(
                f"device {name}: out of memory. End the programs that hold it, "
                f"or give {spelled('device', 'cpu')}."
            )
        raise InputError(
            f"device {name}: this build of torch cannot run on it ({failure}). "
            f"Install a build for this card, or give {spelled('device', 'cpu')}."
        )
    return torch.device(name)


def _failure_on(device: str) -> str | None:
    """Runs a tiny operation on the device, and returns the error message, or None if it works.

    The test is needed because torch can list a GPU as available without having kernels for it.
    """
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        return first_line(error)
    return None


@contextmanager
def enough_memory(what: str, way_out: str) -> Iterator[None]:
    """Context manager that turns an out-of-memory error into an InputError.

    In the message, `what` names the task that failed, and `way_out` tells the user what to do.
    """
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        # Only CUDA's allocator raises an error of its own kind.
        mentions_memory = re.search(
            "out of memory|can't allocate memory|not enough memory", str(error)
        )
        if not mentions_memory and not isinstance(error, torch.OutOfMemoryError | MemoryError):
            raise
        raise InputError(
            f"{what} ran out of memory ({first_line(error)[:100]}). {way_out}"
        ) from error


def multiplies_bfloat16(device: torch.device) -> bool:
    """Returns whether the device has bfloat16 instructions. Without them float32 is far faster."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    ask_processor = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return device.type == "cpu" and ask_processor is not None and bool(ask_processor())


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Context manager and decorator that restores torch's default settings for a while.

    Whatever a notebook has set, new tensors are then float32 and on the CPU, gradients are
    recorded, and autocast is off.
    """
    survive_fork()
    with ExitStack() as stack:
        if (dtype := torch.get_default_dtype()) != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device_type in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        yield
