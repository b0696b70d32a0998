"""The page's view of attention."""

from functools import cached_property
from typing import Any

import numpy as np

from tokenwheel.errors import InputError
from tokenwheel.probes.heads import describe_heads
from tokenwheel.probes.segments import piece_label
from tokenwheel.probes.shares import places_seen
from tokenwheel.protocol import Model
from tokenwheel.store.opening import source_of, torch_runner
from tokenwheel.web.limits import Refusal

SAME_LOGITS = 1e-2


class Attention:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.source = source_of(model)

    @cached_property
    def network(self) -> Any:
        try:
            runner = torch_runner(self.model, self.source)
        except InputError:
            raise Refusal("The model's folder is gone, so its attention cannot be shown.") from None
        ids = np.zeros((1, 1), np.int64)
        logits = runner.all_scores(ids)
        served = self.model.network.all_scores(ids)
        if logits.shape != served.shape or not np.allclose(logits, served, atol=SAME_LOGITS):
            raise Refusal("The folder now holds another model. Restart the server to see it.")
        return runner.network

    def describe(self, prompt: list[int], written: list[int], head: int | None) -> dict[str, Any]:
        """Each token's weight in one head, or with `head` None the most that any head gives it."""
        from tokenwheel.network.attention import attention_weights  # it imports torch

        ids = [*prompt, *written]
        places = places_seen(self.model, prompt, len(ids))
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
