"""The next-token loss of a transformers model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from tokenwheel.network.devices import multiplies_bfloat16
from tokenwheel.training.step import next_token_losses


def token_losses(network: Any, opening: tuple[int, ...], windows: Tensor) -> Tensor:
    """Each token's loss. The model reads its `opening`, such as <s>, before every window."""

    def logits(ids: Tensor) -> Tensor:
        ids = torch.cat([ids.new_tensor(opening).expand(len(ids), -1), ids], dim=1)
        scores: Tensor = network(input_ids=ids, use_cache=False).logits
        return scores[:, len(opening) :].float()

    return next_token_losses(logits, windows.to(network.device))


class Objective(nn.Module):
    def __init__(self, network: Any, opening: tuple[int, ...]) -> None:
        super().__init__()
        self.network = network
        self.opening = opening
        self.in_bfloat16 = multiplies_bfloat16(network.device)

    def forward(self, windows: Tensor, seeds: Tensor) -> Tensor:
        device_type = self.network.device.type if self.in_bfloat16 else "cpu"
        with (
            seeded(int(seeds[0]), self.network.device),
            torch.autocast(device_type, torch.bfloat16, enabled=self.in_bfloat16),
        ):
            return token_losses(self.network, self.opening, windows).mean()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch's global generators, which peft and dropout use, and then puts them back."""
    on_cpu = device.type == "cpu"
    cards = [] if on_cpu else [device.index or 0]
    with torch.random.fork_rng(cards, device_type="cuda" if on_cpu else device.type):
        if on_cpu:
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)
        yield
