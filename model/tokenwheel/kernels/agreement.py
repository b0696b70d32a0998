"""The kernels stand in for gpt.py only while they compute what it does.

While gpt.py is as it was released, the tests vouch for that. Once it has been edited or patched,
the two are compared on a random network, and torch takes over if they differ.
"""

from __future__ import annotations  # or naming np.random would import it

import functools
import inspect
import sys

import numpy as np

from tokenwheel.kernels.boundary import Float32s
from tokenwheel.kernels.library import Library, library, say_once, suits
from tokenwheel.kernels.training import Masks, NativeLoss
from tokenwheel.network.shape import Shape
from tokenwheel.network.weights import rotary_table, weight_shapes
from tokenwheel.textbook import unedited

TOLERANCE = 1e-3  # of the largest number compared


def library_for(shape: Shape) -> Library | None:
    """The kernels, if they can stand in for a GPT of this shape."""
    loaded = library() if suits(shape) else None
    if loaded is None:
        return None
    if not network_is_changed() or _agree(loaded, shape, _patches()):
        return loaded
    say_once(
        "gpt.py has been changed, so torch runs your version, more slowly than the fast kernels."
    )
    return None


def network_is_changed() -> bool:
    """Whether gpt.py has been edited, or patched by the running program."""
    return not unedited("network/gpt.py") or bool(_patches())


def _patches() -> tuple[object, ...]:
    """The functions and classes that a program, such as a notebook, has put into the module."""
    gpt = sys.modules.get("tokenwheel.network.gpt")
    classes = [getattr(gpt, name) for name in ("Block", "GPT") if hasattr(gpt, name)]
    members = [value for space in (gpt, *classes) if space for value in vars(space).values()]
    return tuple(
        member
        for member in members
        if (inspect.isfunction(member) or inspect.isclass(member))
        and not member.__module__.startswith(("tokenwheel.", "collections.", "torch"))
    )


@functools.cache
def _agree(loaded: Library, shape: Shape, _patches: tuple[object, ...]) -> bool:
    """Compares the losses and gradients of one whole window, with dropout."""
    import torch

    from tokenwheel.network.devices import torch_defaults
    from tokenwheel.network.gpt import GPT

    rng = np.random.default_rng(0)
    sizes = weight_shapes(shape)
    weights = {name: _random_weight(rng, size) for name, size in sizes.items()}
    window = rng.integers(shape.pieces, size=(1, shape.context + 1))
    mask_shape = 1 + 2 * shape.layers, 1, shape.context, shape.width
    masks = rng.uniform(0.5, 1.5, mask_shape).astype(np.float32)

    kernel = NativeLoss(loaded, shape, rotary_table(shape))
    kernel.bfloat16 = False
    gradients = [np.empty_like(weight) for weight in weights.values()]
    starts = np.arange(0, masks.size, masks[0].size)[None]
    losses = kernel(list(weights.values()), window, Masks(masks.ravel(), starts), gradients)

    with torch_defaults():
        network = GPT(shape).float().cpu()
        if {name: weight.shape for name, weight in network.named_parameters()} != sizes:
            return False
        network.load_state_dict({k: torch.from_numpy(v) for k, v in weights.items()}, strict=False)
        ids = torch.from_numpy(window)
        logits = network(ids[:, :-1], masks=iter(torch.from_numpy(masks)))[0]
        expected = torch.nn.functional.cross_entropy(logits, ids[0, 1:], reduction="none")
        parameters = [network.get_parameter(name) for name in sizes]
        expected_gradients = torch.autograd.grad(
            expected.mean(), parameters, materialize_grads=True
        )

    pairs = zip([losses[0], *gradients], [expected.detach(), *expected_gradients], strict=True)
    return all(
        abs(ours - theirs.numpy()).max() <= TOLERANCE * abs(ours).max() for ours, theirs in pairs
    )


def _random_weight(rng: np.random.Generator, size: tuple[int, ...]) -> Float32s:
    if len(size) == 1:
        return rng.uniform(0.5, 1.5, size).astype(np.float32)
    return rng.normal(0, size[1] ** -0.5, size).astype(np.float32)
