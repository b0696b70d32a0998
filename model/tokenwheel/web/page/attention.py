"""The page's view of attention."""

from functools import cached_property
from typing import Any

import numpy as np

from tokenwheel.decoding.windows import window_start
from tokenwheel.probes.heads import describe_heads
from tokenwheel.probes.segments import piece_label
from tokenwheel.protocol import Model
from tokenwheel.store import reading, ready
from tokenwheel.web.limits import Refusal

SAME_LOGITS = 1e-2


class Attention:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.folder = ready.folder_of(model.name).absolute()

    @cached_property
    def network(self) -> Any:
        """The model in torch. The kernels keep no attention, so the folder is read again."""
        if (network := getattr(self.model.network, "network", None)) is not None:
            return network
        if not reading.is_ours(self.folder):
            raise Refusal("The model's folder is gone, so its attention cannot be shown.")
        import torch

        network = reading.read_model(self.folder).network
        logits = network(torch.tensor([[0]]))[0, 0].numpy()
        served = self.model.scores([0])
        if logits.shape != served.shape or not np.allclose(logits, served, atol=SAME_LOGITS):
            raise Refusal("The folder now holds another model. Restart the server to see it.")
        return network

    def describe(self, prompt: list[int], written: list[int], head: int | None) -> dict[str, Any]:
        """Each token's weight in one head, or with `head` None the most that any head gives it."""
        from tokenwheel.network.attention import attention_weights  # it imports torch

        ids = [*prompt, *written]
        opening = self.model.opening_length(prompt)
        skipped = window_start(len(prompt), len(ids), self.model.network.context, opening)
        places = [*range(opening), *range(opening + skipped, len(ids))]
        window = [ids[place] for place in places]
        layers = attention_weights(self.network, window)
        if not layers:
            raise Refusal("This kind of model does not show its attention.")

        rows = np.concatenate(layers)
        chosen = rows[head] if head is not None and head < len(rows) else rows.max(axis=0)
        weights = dict(zip(places, chosen.tolist(), strict=True))
        heads = describe_heads(layers, window)
        return {
            "weights": [weights.get(place) for place in range(len(ids))],  # None: out of sight
            "heads": [
                each.model_dump()
                | {
                    "place": places[each.place],
                    "piece": piece_label(self.model, window[each.place]),
                }
                for each in heads
            ],
        }
