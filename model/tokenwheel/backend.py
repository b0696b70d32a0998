"""Chooses between the plain Python code and the C kernels, and tells the user why.

Some Python files have a second implementation: in C for speed, or in JavaScript for an exported
page. The tests check that those agree with the Python as it was released, so they are out of date
once a user edits it. This module detects such edits by comparing each file with its digest.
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
# The files whose work the C kernels take over, with their digests as released. If one of them is
# edited, the plain code runs. tests/test_backend.py shows the new digest of a changed file.
TEXTBOOK = {
    NETWORK: "ecf0e43fb932",
    SAMPLERS: "97bacc08553b",
    "decoding/chain.py": "d340400075e3",
    "decoding/draw.py": "a84b628ee104",
    "decoding/generate.py": "0b412419ad8f",
    "decoding/rules/penalties.py": "f2c88aaa7b0c",
    "decoding/sequences.py": "06fabd09a2a6",
    "decoding/texts.py": "015ebc8735d4",
    "decoding/windows.py": "11d8451adc9c",
    "network/runner.py": "ef1f415779c1",
    "training/gpt/muon.py": "52ec6414688f",
    "training/gpt/objective.py": "d9aad02ccb3e",
    "training/step.py": "343f24e7f2c6",
}
# The JavaScript in web/static/offline/ repeats those files, apart from training/, and also these.
# An edit to one of these only stops a page from being exported.
PAGE_ONLY = {
    "decoding/logprobs.py": "82e3f0929051",
    "decoding/rules/cuts.py": "525f60f9551e",
    "decoding/rules/sampling.py": "4e5fa2addb42",
    "measures/loops.py": "5adf79604578",
    "measures/repetition.py": "04a98aa6c486",
    "network/attention.py": "b3cdcbaa76fb",
    "probes/heads.py": "43abc8324214",
    "probes/next_words.py": "5b8f11e6d6c4",
    "probes/segments.py": "e1b39df1bfdd",
    "probes/shares.py": "ce7d7dc2c475",
    "probes/typed_wheel.py": "a60053330b44",
    "protocol.py": "d458393f3372",
    "tokens/tokenizer.py": "f67f1f7247e6",
    "web/page/attention.py": "fd123971ef7f",
    "web/page/routes.py": "3bfa6b2680e2",
    "web/page/texts.py": "42fbd56161fa",
}
DIGESTS = TEXTBOOK | PAGE_ONLY
# Those files take functions and classes from these packages. One from anywhere else is a patch.
LIBRARIES = "torch", "numpy", "pydantic", "fastapi", "starlette"
KNOWN_PACKAGES = {"tokenwheel", *LIBRARIES, *sys.stdlib_module_names}


def kernels(shape: Shape | None = None) -> Library | None:
    """Returns the C kernels, or None if they are switched off or do not support this shape."""
    wanted = os.environ.get("TOKENWHEEL_KERNELS", "")  # 0, or the name of a variant
    if names := edited():
        files = " and ".join(Path(name).name for name in names)
        _say_once(f"You have edited {files}, so the plain code runs: your version, more slowly.")
    elif wanted == "0":
        _say_once("TOKENWHEEL_KERNELS=0, so the plain code runs, and not the fast kernels.")
    elif shape is None or library.suits(shape):
        return _load(wanted)
    return None


def edited() -> list[str]:
    return [name for name in TEXTBOOK if is_edited(name)]


def edited_for_page() -> list[str]:
    """Returns the Python files that the user has edited and that also have a JavaScript version.

    An exported page runs the JavaScript, so it would ignore those edits.
    """
    return [name for name in DIGESTS if not name.startswith("training/") and is_edited(name)]


def is_edited(name: str) -> bool:
    return digest_of(name) != DIGESTS[name] or _is_patched(name)


@functools.cache
def digest_of(name: str) -> str:
    """Returns a hash of a file's code that ignores comments, blank lines and line endings."""
    lines = (Path(__file__).parent / name).read_bytes().splitlines()
    code = [line.partition(b"#")[0].rstrip() for line in lines]
    return hashlib.sha256(b"\n".join(filter(None, code))).hexdigest()[:12]


def _is_patched(name: str) -> bool:
    """Returns whether a program, such as a notebook, has monkey-patched the file's module."""
    module = sys.modules.get("tokenwheel." + name.removesuffix(".py").replace("/", "."))
    if module is None:
        return False
    members = list(vars(module).values())
    for value in vars(module).values():
        if isinstance(value, type) and value.__module__ == module.__name__:
            members += vars(value).values()
    origins = {each.__module__ for each in members if isinstance(each, (FunctionType, type))}
    return any(origin.partition(".")[0] not in KNOWN_PACKAGES for origin in origins if origin)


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
    """Logs a warning, the first time only. It goes to stderr unless logging is configured."""
    logging.getLogger("tokenwheel").warning(notice)


def kernels_for(network: "GPT") -> Library | None:
    import torch

    from tokenwheel.network.gpt import GPT

    loaded = kernels(network.shape)
    tensors = *network.parameters(), *network.buffers()
    cpu_float32 = all(x.is_cpu and x.dtype == torch.float32 for x in tensors)
    return loaded if cpu_float32 and type(network) is GPT else None


def runner_for(network: "GPT") -> LanguageModel:
    from tokenwheel.network.runner import Runner, UncachedRunner

    if loaded := kernels_for(network):
        return NativeInference.of_gpt(loaded, network.shape, weights_of(network))
    # A key/value cache could hide the effect of an edit, such as a change to the attention mask.
    return UncachedRunner(network) if is_edited(NETWORK) else Runner(network)


def fast_linear_for(pretrained: "nn.Module") -> "FastLinear | None":
    """Returns the C kernel for a pretrained model's linear layers, or None to use torch's."""
    from tokenwheel.kernels.fast_linear import FastLinear

    loaded = kernels()
    on_cpu = next(pretrained.parameters()).is_cpu
    return FastLinear(loaded, pretrained) if loaded and on_cpu else None


def edited_network(shape: Shape) -> list[float] | None:
    """Returns a fingerprint of the network's code if the user has edited gpt.py, or else None.

    The fingerprint is the logits that the network computes from fixed weights and token ids.
    """
    from tokenwheel.network.runner import fingerprint

    return fingerprint(shape) if is_edited(NETWORK) else None


def require_same_network(folder: Path, shape: Shape, trained_with: list[float] | None) -> None:
    """Raises InputError if a model was trained with an edit to gpt.py that has since been undone.

    `trained_with` is what `edited_network` returned at training time.
    """
    if trained_with is None:
        return
    from tokenwheel.network.runner import fingerprint

    scores = fingerprint(shape)
    with suppress(TypeError, ValueError):  # a damaged record matches nothing
        if np.allclose(scores, trained_with, rtol=0, atol=1e-4):
            return
    problem = f"{folder} was trained with an edited gpt.py, which gave other scores than this one."
    if not is_edited(NETWORK):
        raise InputError(f"{problem} Put that edit back, or train again.")
    _say_once(problem)  # Whoever is trying another edit may want to see the difference.
