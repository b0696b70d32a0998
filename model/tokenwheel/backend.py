"""Plain or fast? This module decides, and says why.

The plain path runs the textbook files, line by line. The fast path is the C in kernels/, which the
tests hold equal to those files as they were released. So any edit to them chooses the plain path.
"""

import functools
import hashlib
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING

import numpy as np

from tokenwheel.errors import InputError
from tokenwheel.kernels import library
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.kernels.library import Library
from tokenwheel.network.shape import Shape
from tokenwheel.network.weights import weights_of
from tokenwheel.protocol import LanguageModel

if TYPE_CHECKING:
    from torch import nn

    from tokenwheel.kernels.fast_linear import FastLinear
    from tokenwheel.network.gpt import GPT

NETWORK = "network/gpt.py"
SAMPLERS = "decoding/samplers.py"
# Each file's digest as released. When one is out of date, tests/test_backend.py shows the new one.
TEXTBOOK = {
    NETWORK: "fcf21bd941fb",
    SAMPLERS: "86b5f2ad4a40",
    "decoding/draw.py": "e335f76dd670",
    "decoding/generate.py": "5599b336e83c",
    "training/gpt/muon.py": "5239a30b3e88",
    "training/step.py": "de08c7d48fbc",
}
OWN_PACKAGES = {"tokenwheel", "torch", "numpy", *sys.stdlib_module_names}


def kernels(shape: Shape | None = None) -> Library | None:
    """The C kernels, or None for the plain path. With a shape, they must take such a GPT.

    TOKENWHEEL_KERNELS is 0 for the plain path, or the name of the variant to use.
    """
    wanted = os.environ.get("TOKENWHEEL_KERNELS", "")
    if names := edited():
        files = " and ".join(Path(name).name for name in names)
        _say_once(f"You have edited {files}, so the plain code runs: your version, more slowly.")
    elif wanted == "0":
        _say_once("TOKENWHEEL_KERNELS=0, so the plain code runs, and not the fast kernels.")
    elif shape is None or library.suits(shape):
        return _load(wanted)
    return None


def edited(*prefixes: str) -> list[str]:
    """The textbook files that are edited or patched: all, or those whose paths begin so."""
    names = [name for name in TEXTBOOK if name.startswith(prefixes or "")]
    return [name for name in names if digest_of(name) != TEXTBOOK[name] or _is_patched(name)]


@functools.cache
def digest_of(name: str) -> str:
    """A hash of a file's code. Comments, blank lines and the kind of line end do not count."""
    lines = (Path(__file__).parent / name).read_bytes().splitlines()
    code = [line.partition(b"#")[0].rstrip() for line in lines]
    return hashlib.sha256(b"\n".join(filter(None, code))).hexdigest()[:12]


def _is_patched(name: str) -> bool:
    """Whether a program, such as a notebook, has put its own function or class into the module."""
    module = sys.modules.get("tokenwheel." + name.removesuffix(".py").replace("/", "."))
    if module is None:
        return False
    members = list(vars(module).values())
    for value in vars(module).values():
        if isinstance(value, type) and value.__module__ == module.__name__:
            members += vars(value).values()
    homes = {each.__module__ for each in members if isinstance(each, (FunctionType, type))}
    return any(home.partition(".")[0] not in OWN_PACKAGES for home in homes if home)


@functools.cache
def _load(wanted: str) -> Library | None:
    try:
        loaded = library.load(wanted)
    except library.Unusable as error:
        _say_once(
            f"The fast kernels are off: {error}. The plain code does the same work, more slowly. "
            "Installing tokenwheel again builds them anew."
        )
        return None
    if wanted not in ("", "1", loaded.variant):
        variants = ", ".join(library.runnable_variants())
        _say_once(f"TOKENWHEEL_KERNELS is ignored: here it takes 0, {variants}.")
    return loaded


@functools.cache
def _say_once(notice: str) -> None:
    """Python shows this on stderr, unless the program has set up logging of its own."""
    logging.getLogger("tokenwheel").warning(notice)


def kernels_for(network: "GPT") -> Library | None:
    """The kernels, if they can do this torch network's work."""
    import torch

    from tokenwheel.network.gpt import GPT

    loaded = kernels(network.shape)
    tensors = *network.parameters(), *network.buffers()
    cpu_float32 = all(x.is_cpu and x.dtype == torch.float32 for x in tensors)
    return loaded if cpu_float32 and type(network) is GPT else None


def runner_for(network: "GPT") -> LanguageModel:
    """What generates with this torch network."""
    from tokenwheel.network.runner import Runner, UncachedRunner

    if loaded := kernels_for(network):
        return NativeInference.of_gpt(loaded, network.shape, weights_of(network))
    return UncachedRunner(network) if edited(NETWORK) else Runner(network)


def fast_linear_for(pretrained: "nn.Module") -> "FastLinear | None":
    """The kernel for a pretrained model's linear layers."""
    from tokenwheel.kernels.fast_linear import FastLinear

    loaded = kernels()
    on_cpu = next(pretrained.parameters()).is_cpu
    return FastLinear(loaded, pretrained) if loaded and on_cpu else None


def edited_network(shape: Shape) -> list[float] | None:
    """For a new model's manifest: the fingerprint of gpt.py, if that has been edited."""
    from tokenwheel.network.runner import fingerprint

    return fingerprint(shape) if edited(NETWORK) else None


def require_same_network(folder: Path, shape: Shape, trained_with: list[float] | None) -> None:
    """Refuses a model whose `edited_network` computed something else than gpt.py does now."""
    if trained_with is None:
        return
    from tokenwheel.network.runner import fingerprint

    scores = fingerprint(shape)
    with suppress(TypeError, ValueError):  # a damaged record matches nothing
        if np.allclose(scores, trained_with, rtol=0, atol=1e-4):
            return
    problem = f"{folder} was trained with an edited gpt.py, which gave other scores than this one."
    if not edited(NETWORK):
        raise InputError(f"{problem} Put that edit back, or train again.")
    _say_once(problem)  # whoever is editing may well want to see the difference
