"""Our GPT behind the LanguageModel protocol, with its key/value cache."""

import torch
from torch import Tensor
from torch.nn import functional

from tokenwheel.language_model import Batch, Floats, Ints, LanguageModel, Model, Tokenizer
from tokenwheel.network.gpt import GPT, attend_causally
from tokenwheel.network.native import NativeReader, library_for


class Runner:
    def __init__(self, network: GPT) -> None:
        self.network, self.context = network, network.shape.context
        self.device = network.embedding.device

    def new_cache(self, slots: int, capacity: int) -> Tensor:
        """Past keys and values never change, so each token's are computed once and kept."""
        shape = self.network.shape
        size = shape.layers, 2, slots, shape.heads, capacity, shape.head_size
        return torch.zeros(size, device=self.device)

    @torch.no_grad()
    def next_scores(self, batch: Batch, cache: Tensor) -> Floats:
        ids, counts, starts, slots = (torch.from_numpy(part).to(self.device) for part in batch)
        positions = starts[:, None] + torch.arange(ids.shape[1], device=self.device)
        end, fresh = int(batch.starts.max()) + ids.shape[1], not batch.starts.any()
        # (rows, 1, time, end). Padding comes after every real token, so none of those sees it.
        visible = (torch.arange(end, device=self.device) <= positions[..., None])[:, None]
        rows = slice(None) if len(slots) == cache.shape[2] else slots  # a slice copies nothing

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

    @torch.no_grad()
    def all_scores(self, ids: Ints) -> Floats:
        scores: Tensor = self.network(torch.from_numpy(ids).to(self.device))
        return scores.cpu().numpy()


class NativeRunner(Runner):
    """Generates through the C kernel."""

    def __init__(self, reader: NativeReader) -> None:
        super().__init__(reader.network)
        self.reader = reader

    def new_cache(self, slots: int, capacity: int) -> Tensor:
        return self.reader.new_cache(slots, capacity)

    def next_scores(self, batch: Batch, cache: Tensor) -> Floats:
        return self.reader.next_scores(batch, cache)


def runner_for(network: GPT) -> LanguageModel:
    library = library_for("read", network.shape, network.embedding.device)
    return NativeRunner(NativeReader(library, network)) if library else Runner(network)


def as_model(name: str, network: GPT, tokenizer: Tokenizer, held_out: list[str]) -> Model:
    shape = network.shape
    return Model(
        name,
        runner_for(network),
        tokenizer,
        held_out,
        parameters=sum(weight.numel() for weight in network.parameters()),
        cache_bytes_per_token=2 * shape.layers * shape.width * torch.float32.itemsize,
    )
