"""Implements the LanguageModel protocol for our GPT in torch."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tokenwheel.network.devices import torch_defaults
from tokenwheel.network.forks import survive_fork
from tokenwheel.network.gpt import GPT, attend_causally
from tokenwheel.network.shape import Shape
from tokenwheel.protocol import Floats, HeadPlace, InferenceBatch, Ints

FINGERPRINT_LOGITS = 8


class Runner:
    """Runs our GPT in torch with a key/value cache, so that each step reads only the new tokens."""

    def __init__(self, network: GPT) -> None:
        self.network = network
        self.context = network.shape.context
        self.device = network.embedding.device

    def all_heads(self) -> list[HeadPlace]:
        return list(np.ndindex(self.network.shape.layers, self.network.shape.heads))

    def without_heads(self, heads: Sequence[HeadPlace]) -> "Runner":
        network = copy.deepcopy(self.network)
        for layer, head in heads:
            out = network.get_parameter(f"blocks.{layer}.out").detach()
            out.chunk(network.shape.heads, dim=1)[head].zero_()
        return type(self)(network)

    def new_cache(self, slots: int, capacity: int) -> Tensor:
        survive_fork()
        shape = self.network.shape
        size = shape.layers, 2, slots, shape.heads, capacity, shape.head_size
        return self.network.embedding.new_zeros(size)

    @torch.no_grad()
    def next_scores(self, batch: InferenceBatch, cache: Tensor) -> Floats:
        survive_fork()
        ids, counts, starts, slots = (torch.from_numpy(part).to(self.device) for part in batch)
        positions = starts[:, None] + torch.arange(ids.shape[1], device=self.device)
        end = int(batch.starts.max()) + ids.shape[1]
        fresh = not batch.starts.any()
        # (rows, 1, time, end). Padding comes after every real token, so none of those sees it.
        visible = (torch.arange(end, device=self.device) <= positions[..., None])[:, None]
        in_order = batch.slots.tolist() == list(range(cache.shape[2]))
        rows = slice(None) if in_order else slots  # a slice copies nothing

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            all_keys, all_values = cache[layer]
            all_keys[slots[:, None], :, positions] = keys.transpose(1, 2)
            all_values[slots[:, None], :, positions] = values.transpose(1, 2)
            if fresh:
                return attend_causally(layer, queries, keys, values)
            return functional.scaled_dot_product_attention(
                queries, all_keys[rows, :, :end], all_values[rows, :, :end], visible
            )

        logits: Tensor = self.network(ids, positions, attend, only=counts - 1)
        return logits.cpu().numpy()

    def copy_slots(self, cache: Tensor, sources: Sequence[int], targets: Sequence[int]) -> None:
        cache[:, :, targets] = cache[:, :, sources]

    @torch.no_grad()
    def all_scores(self, ids: Ints) -> Floats:
        survive_fork()
        logits: Tensor = self.network(torch.from_numpy(ids).to(self.device))
        return logits.cpu().numpy()


class UncachedRunner(Runner):
    """Runs our GPT on the whole text at every step, without a key/value cache.

    This is slow, but it stays correct if someone changes the architecture in gpt.py.
    """

    def new_cache(self, slots: int, capacity: int) -> Tensor:
        """Returns a buffer for each text's token ids, in place of a key/value cache."""
        return torch.zeros(slots, capacity, dtype=torch.long)

    def next_scores(self, batch: InferenceBatch, cache: Tensor) -> Floats:
        logits = []
        for ids, count, start, slot in zip(*batch, strict=True):
            text = cache.numpy()[slot, : start + count]
            text[start:] = ids[:count]
            logits.append(self.all_scores(text[None])[0, -1].copy())
        return np.array(logits)

    def copy_slots(self, cache: Tensor, sources: Sequence[int], targets: Sequence[int]) -> None:
        cache[list(targets)] = cache[list(sources)]


@torch_defaults()
@torch.no_grad()
def fingerprint(shape: Shape) -> list[float]:
    """Returns a few logits for fixed random weights and ids, to detect changes to gpt.py."""
    rng = np.random.RandomState(0)  # unlike a Generator's, its numbers are the same in any release
    ids = rng.randint(shape.pieces, size=(1, shape.context), dtype=np.int64)
    network = GPT(shape).eval()
    for weight in network.parameters():
        spread = weight.shape[-1] ** -0.5 if weight.ndim > 1 else 0.2
        weight.add_(torch.from_numpy(rng.normal(0, spread, weight.shape).astype(np.float32)))
    logits: list[float] = Runner(network).all_scores(ids)[0, -1, :FINGERPRINT_LOGITS].tolist()
    return logits
