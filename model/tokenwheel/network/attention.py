"""Finds which earlier tokens a network attends to when it predicts the next one.

torch's attention function does not return its weights. So the network runs unchanged while its
calls of that function are intercepted, and the weights are computed from the queries and keys.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from tokenwheel.protocol import Floats


def last_token_weights(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *_unused: Any,
    scale: float | None = None,
    **_unused_options: Any,
) -> Tensor:
    """Returns the last token's attention weights in the first row of a batch, as (heads, time).

    It takes the same arguments as torch's `scaled_dot_product_attention`.
    """
    last_query = query[0, :, -1:].float()  # (heads, 1, head_size)
    heads_a_key = query.shape[1] // key.shape[1]  # in some models, several heads share their keys
    keys = key[0].float().repeat_interleave(heads_a_key, dim=0)
    logits = (last_query @ keys.mT)[:, 0] * (scale or query.shape[-1] ** -0.5)
    if attn_mask is None:
        return logits.softmax(-1)
    mask = attn_mask[0, :, -1]
    if mask.dtype == torch.bool:
        return logits.masked_fill(~mask, -torch.inf).softmax(-1)
    return (logits + mask).softmax(-1)


class _Listener(TorchFunctionMode):
    """Records the weights of each call of torch's attention. Other threads are not affected."""

    def __init__(self) -> None:
        self.layers: list[Floats] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.scaled_dot_product_attention:
            self.layers.append(last_token_weights(*args, **kwargs).cpu().numpy())
        return func(*args, **kwargs)


@torch.inference_mode()
def attention_weights(network: nn.Module, ids: Sequence[int]) -> list[Floats]:
    """Runs the network on `ids`, and returns the last token's attention weights in each layer.

    Each array is (heads, time). The list is empty if the network does not use torch's attention.
    """
    device = next(network.parameters()).device
    layers_alone = getattr(network, "base_model", network)  # skips transformers' output layer
    listener = _Listener()
    with listener:
        layers_alone(torch.tensor([ids], device=device))
    return listener.layers
