"""Where the work runs."""

import torch

from tokenwheel.errors import InputError


def choose_device(name: str | None) -> torch.device:
    """CUDA where there is one, else the CPU. MPS is never chosen unasked: it is untested."""
    if name in (None, "auto"):
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu"]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        present.append("mps")
    if name not in present:
        raise InputError(f"device {name}: not on this machine. Use {' or '.join(present)}.")
    return torch.device(name)
