"""Our GPT behind the LanguageModel protocol, on torch, with its key/value cache."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from tokenwheel.kernels.agreement import library_for
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.kernels.library import Library
from tokenwheel.network.forks import survive_fork
from tokenwheel.network.gpt import GPT, attend_causally
from tokenwheel.network.weights import cache_bytes_per_token, weights_of
from tokenwheel.protocol import Batch, Floats, Ints, LanguageModel, Model, Tokenizer


class Runner:
    def __init__(self, network: GPT) -> None:
        self.network = network
        self.context = network.shape.context
        self.device = network.embedding.device

    def new_cache(self, slots: int, capacity: int) -> Tensor:
        """Past keys and values never change, so each token's are computed once and kept."""
        survive_fork()
        shape = self.network.shape
        size = shape.layers, 2, slots, shape.heads, capacity, shape.head_size
        return self.network.embedding.new_zeros(size)

    @torch.no_grad()
    def next_scores(self, batch: Batch, cache: Tensor) -> Floats:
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

        scores: Tensor = self.network(ids, positions, attend, only=counts - 1)
        return scores.cpu().numpy()

    def copy_slots(self, cache: Tensor, sources: Sequence[int], targets: Sequence[int]) -> None:
        cache[:, :, targets] = cache[:, :, sources]

    @torch.no_grad()
    def all_scores(self, ids: Ints) -> Floats:
        survive_fork()
        scores: Tensor = self.network(torch.from_numpy(ids).to(self.device))
        return scores.cpu().numpy()


def kernels_for(network: GPT) -> Library | None:
    """The C kernels, if they can do this network's work."""
    on_cpu = network.embedding.device.type == "cpu"
    float32 = all(x.dtype == torch.float32 for x in (*network.parameters(), *network.buffers()))
    return library_for(network.shape) if on_cpu and float32 and type(network) is GPT else None


def runner_for(network: GPT) -> LanguageModel:
    if library := kernels_for(network):
        return NativeInference(library, network.shape, weights_of(network))
    return Runner(network)


def as_model(name: str, network: GPT, tokenizer: Tokenizer, held_out: list[str]) -> Model:
    return Model(
        name,
        runner_for(network),
        tokenizer,
        held_out,
        parameters=sum(weight.numel() for weight in network.parameters()),
        cache_bytes_per_token=cache_bytes_per_token(network.shape),
    )
