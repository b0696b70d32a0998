"""Implements the LanguageModel protocol for any causal model that transformers can load."""

import copy
import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer, LinearAttentionLayer

from tokenwheel.network.devices import torch_defaults
from tokenwheel.protocol import Floats, HeadPlace, InferenceBatch, Ints

UNSTATED_CONTEXT = 2048  # for models without positions, whose configs give no limit
READ_TOKENS = 1024  # the most prompt tokens in one forward pass; more would only take memory
SPARE_COLUMNS = 16
ATTENTION_LAYERS = DynamicLayer, DynamicSlidingWindowLayer
CONTEXT_KEYS = "max_position_embeddings", "max_seq_len", "max_sequence_length", "seq_length"
# The usual names of the layer that reads the heads' outputs, which lie side by side.
OUTPUT_PROJECTION = re.compile(r".*\.(self_)?(attn|attention)\.(o_proj|out_proj|c_proj|dense)")


class _GrowingLayer(DynamicLayer):
    """One layer's key/value cache. Unlike DynamicLayer, it does not copy itself at every step."""

    def __init__(self, capacity: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.capacity = capacity
        self.buffers: list[Tensor] = []

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        start = self.get_seq_length()
        end = start + keys.shape[2]
        if not self.buffers:
            self.lazy_initialization(keys, values)
            self.buffers = [
                x.new_empty(*x.shape[:2], self.capacity, x.shape[3]) for x in (keys, values)
            ]
        for buffer, new in zip(self.buffers, (keys, values), strict=True):
            buffer[:, :, start:end] = new
        self.keys, self.values = (buffer[:, :, :end] for buffer in self.buffers)
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        """Makes row i a copy of row `beam_idx[i]`, in place if the number of rows is the same."""
        if len(beam_idx) != len(self.buffers[0]):
            self.buffers = [buffer[beam_idx] for buffer in self.buffers]
            return
        moved = (beam_idx != torch.arange(len(beam_idx), device=beam_idx.device)).nonzero()[:, 0]
        end = self.get_seq_length()
        for buffer in self.buffers:
            buffer[moved, :, :end] = buffer[beam_idx[moved], :, :end]


@dataclass
class _Cache:
    """A transformers key/value cache, with a record of each sequence's token ids and row in it."""

    capacity: int
    windows: dict[int, list[int]] = field(default_factory=dict)  # all the ids of each slot
    rows: dict[int, int] = field(default_factory=dict)  # each slot's row in `past`
    mask: Tensor = field(default_factory=lambda: torch.zeros(0, 0))  # (rows, columns read)
    past: Any = None  # transformers' own cache


def _output_projections(network: Any) -> list[Any]:
    return [module for name, module in network.named_modules() if OUTPUT_PROJECTION.fullmatch(name)]


def _zero_head(head: int, heads: int, _projection: Any, inputs: tuple[Tensor]) -> Tensor:
    """A forward pre-hook for attention's output projection, which zeroes one head's output."""
    mixed = inputs[0].clone()
    mixed.chunk(heads, dim=-1)[head].zero_()
    return mixed


class Pretrained:
    """Runs a transformers model for generation, with a key/value cache where the model allows one.

    transformers' cache needs all sequences to have the same length. So they are padded on the left,
    and the whole cache is recomputed when a new sequence starts. If `fast_linear` is given, each
    cached forward pass runs inside the context manager `fast_linear(number_of_tokens)`.
    """

    def __init__(
        self, network: Any, fast_linear: Callable[[int], AbstractContextManager[Any]] | None = None
    ) -> None:
        self.network = network
        self.fast_linear = fast_linear or nullcontext
        self.config = network.config.get_text_config()
        stated = (getattr(self.config, key, None) for key in CONTEXT_KEYS)
        self.context: int = next((size for size in stated if size and size > 0), UNSTATED_CONTEXT)
        self.accepted = inspect.signature(network.forward).parameters
        self.caches = "cache" in self.accepted and network._supports_default_dynamic_cache()
        if not getattr(self.config, "is_causal", True):
            self.caches = False  # each new token changes the keys and values of those before it
        self.has_state = False  # whether a layer has a recurrent state, as in Mamba or Qwen3.5
        self.attends = True
        if self.caches:
            layers = DynamicCache(config=self.config).layers
            others = [layer for layer in layers if type(layer) not in ATTENTION_LAYERS]
            self.has_state = bool(others)
            self.attends = any(isinstance(layer, DynamicLayer) for layer in layers)
            self.caches = all(isinstance(layer, LinearAttentionLayer) for layer in others)

    def all_heads(self) -> list[HeadPlace]:
        layers = len(_output_projections(self.network))
        if layers != self.config.num_hidden_layers:
            return []
        return list(np.ndindex(layers, self.config.num_attention_heads))

    def without_heads(self, heads: Sequence[HeadPlace]) -> "Pretrained":
        """Returns a copy of the model in which the given attention heads output zero.

        The copy shares the weights and uses hooks, so it also works with a LoRA adapter.
        """
        shared = {id(weight): weight for weight in self.network.parameters()}
        network = copy.deepcopy(self.network, shared)
        projections = _output_projections(network)
        for layer, head in heads:
            hook = partial(_zero_head, head, self.config.num_attention_heads)
            projections[layer].register_forward_pre_hook(hook)
        return Pretrained(network)

    def is_causal(self) -> bool:
        """Returns whether the logits at a position are independent of the tokens after it.

        This is tested by running the model, because a config does not say so reliably.
        """
        first, second = self.all_scores(np.array([[5, 6, 7], [5, 6, 8]]))[:, :2]
        return bool(np.allclose(first, second, rtol=1e-4, atol=1e-4))

    @torch_defaults()
    @torch.inference_mode()
    def copy_slots(self, cache: _Cache, sources: Sequence[int], targets: Sequence[int]) -> None:
        rows = dict(cache.rows)
        for source, target in zip(sources, targets, strict=True):
            cache.windows[target] = cache.windows[source]
            if source in cache.rows:
                rows[target] = cache.rows[source]
            else:
                rows.pop(target, None)  # so that it is read afresh
        self._keep_rows(rows, cache)

    def _keep_rows(self, rows: dict[int, int], cache: _Cache) -> None:
        """Rebuilds the cache. `rows` maps each sequence to keep to the old cache row to copy."""
        if rows and rows != cache.rows:
            order = torch.tensor(list(rows.values()))
            cache.past.reorder_cache(order.to(self.network.device))
            cache.mask = cache.mask[order]
        cache.rows = {slot: row for row, slot in enumerate(rows)}

    def new_cache(self, slots: int, capacity: int) -> _Cache:
        return _Cache(capacity + SPARE_COLUMNS)

    @torch_defaults()
    @torch.inference_mode()
    def next_scores(self, batch: InferenceBatch, cache: _Cache) -> Floats:
        slots = batch.slots.tolist()
        lengths = [len(cache.windows.get(slot, ())) for slot in slots]
        continues_texts = batch.starts.tolist() == lengths
        for slot, ids, count, start in zip(slots, *batch[:3], strict=True):
            cache.windows[slot] = cache.windows.get(slot, [])[:start] + ids[:count].tolist()
        if not self.caches:  # slow, but right
            return np.concatenate([self._read_alone(cache.windows[slot]) for slot in slots])

        if batch.starts.all() and cache.rows.keys() >= set(slots):
            has_room = cache.mask.shape[1] < min(cache.capacity, self.context)
            if continues_texts and batch.ids.shape[1] == 1 and has_room:
                return self._read_one_more(batch, cache)
            alone = len(cache.mask) == 1 and cache.mask.all()  # and so not padded
            if alone and all(type(x) is _GrowingLayer for x in cache.past.layers):
                return self._read_from_earlier(batch, cache)
        return self._read_afresh(slots, cache)

    def _read_alone(self, window: list[int]) -> Floats:
        last_only = {"logits_to_keep": 1} if "logits_to_keep" in self.accepted else {}
        ids = torch.tensor([window], device=self.network.device)
        logits: Tensor = self.network(input_ids=ids, use_cache=False, **last_only).logits[:, -1]
        return logits.float().cpu().numpy().copy()  # a view would keep every position's logits

    def _read_one_more(self, batch: InferenceBatch, cache: _Cache) -> Floats:
        """Appends one token to each text in the batch, and drops the other texts from the cache."""
        slots = batch.slots.tolist()
        self._keep_rows({slot: row for slot, row in cache.rows.items() if slot in slots}, cache)
        rows = [cache.rows[slot] for slot in slots]
        ids = torch.zeros(len(cache.mask), 1, dtype=torch.long)
        ids[rows] = torch.from_numpy(batch.ids)
        return self._read(ids, torch.ones_like(ids), cache)[rows]

    def _read_from_earlier(self, batch: InferenceBatch, cache: _Cache) -> Floats:
        """Truncates a one-sequence cache to `batch.starts[0]` tokens, and then runs the batch."""
        ids = torch.from_numpy(batch.ids)
        start = int(batch.starts[0])
        cache.past.crop(start - cache.mask.shape[1])
        cache.mask = cache.mask[:, :start]
        return self._read(ids, torch.ones_like(ids), cache)

    def _read_afresh(self, slots: list[int], cache: _Cache) -> Floats:
        """Empties the key/value cache, and runs the model on each sequence from its start."""
        windows = [cache.windows[slot] for slot in slots]
        longest = max(map(len, windows))
        ids = torch.tensor([[0] * (longest - len(window)) + window for window in windows])
        mask = torch.tensor([[0] * (longest - len(w)) + [1] * len(w) for w in windows])
        cache.rows = {slot: row for row, slot in enumerate(slots)}
        cache.mask = mask[:, :0]
        cache.past = DynamicCache(config=self.config)
        cache.past.layers = [
            _GrowingLayer(cache.capacity) if type(layer) is DynamicLayer else layer
            for layer in cache.past.layers
        ]
        # Some recurrent models cannot continue from their state by several tokens at once.
        columns = longest if self.has_state else max(1, READ_TOKENS // len(ids))
        for part, real in zip(ids.split(columns, 1), mask.split(columns, 1), strict=True):
            logits = self._read(part, real, cache)
        return logits

    def _read(self, ids: Tensor, real: Tensor, cache: _Cache) -> Floats:
        """Runs the model on `ids`, extending the cache, and returns each row's next-token logits.

        `real` is the attention mask of `ids`, which is 0 for padding.
        """
        cache.mask = torch.cat([cache.mask, real], dim=1)
        positions = (cache.mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        optional = {"position_ids": positions.to(self.network.device), "logits_to_keep": 1}
        mask = cache.mask if self.attends else real  # Mamba's covers the new tokens alone
        with self.fast_linear(ids.numel()):
            output = self.network(
                input_ids=ids.to(self.network.device),
                attention_mask=mask.to(self.network.device),
                cache=cache.past,
                use_cache=True,
                **{name: value for name, value in optional.items() if name in self.accepted},
            )
        logits: Tensor = output.logits[:, -1]
        return logits.float().cpu().numpy()

    @torch_defaults()
    @torch.inference_mode()
    def all_scores(self, ids: Ints) -> Floats:
        tokens = torch.from_numpy(ids).to(self.network.device)
        logits: Tensor = self.network(input_ids=tokens, use_cache=False).logits
        return logits.float().cpu().numpy()
