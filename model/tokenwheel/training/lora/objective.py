"""The next-token loss of a transformers model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from tokenwheel.network.devices import multiplies_bfloat16
from tokenwheel.training import step
from tokenwheel.training.learner import Batch


def token_losses(
    network: Any, opening: tuple[int, ...], windows: Tensor, look_ahead: float = 0.0
) -> Tensor:
    """Returns each token's loss. The ids in `opening`, such as <s>, go before every window."""

    def logits_for(ids: Tensor) -> Tensor:
        ids = torch.cat([ids.new_tensor(opening).expand(len(ids), -1), ids], dim=1)
        logits: Tensor = network(input_ids=ids, use_cache=False).logits
        return logits[:, len(opening) :].float()

    return step.next_token_losses(logits_for, windows.to(network.device), look_ahead)


class Objective(nn.Module):
    """Computes a transformers model's mean next-token loss, with dropout seeded by the batch."""

    def __init__(self, network: Any, opening: tuple[int, ...]) -> None:
        super().__init__()
        self.network = network
        self.opening = opening
        self.in_bfloat16 = multiplies_bfloat16(network.device)

    def forward(self, batch: Batch, look_ahead: float) -> Tensor:
        device_type = self.network.device.type if self.in_bfloat16 else "cpu"
        with (
            seeded(int(batch.noise[0]), self.network.device),
            torch.autocast(device_type, torch.bfloat16, enabled=self.in_bfloat16),
        ):
            return token_losses(self.network, self.opening, batch.windows, look_ahead).mean()


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Context manager that seeds torch's global random generators, which peft and dropout use."""
    on_cpu = device.type == "cpu"
    gpus = [] if on_cpu else [device.index or 0]
    with torch.random.fork_rng(gpus, device_type="cuda" if on_cpu else device.type):
        if on_cpu:
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)
        yield
