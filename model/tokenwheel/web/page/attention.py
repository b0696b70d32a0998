"""Computes the attention weights that the page's Attention view shows."""

from functools import cached_property
from typing import Any

import numpy as np

from tokenwheel.errors import InputError
from tokenwheel.probes.heads import describe_heads
from tokenwheel.probes.segments import piece_label
from tokenwheel.probes.shares import window_positions
from tokenwheel.protocol import Model
from tokenwheel.store.opening import source_of, torch_runner
from tokenwheel.web.limits import Refusal

LOGIT_TOLERANCE = 1e-2


class Attention:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.source = source_of(model)

    @cached_property
    def network(self) -> Any:
        """The model as a torch module. One that runs in the C kernels is loaded again for this."""
        try:
            runner = torch_runner(self.model, self.source)
        except InputError:
            raise Refusal("The model's folder is gone, so its attention cannot be shown.") from None
        ids = np.zeros((1, 1), np.int64)
        logits = runner.all_scores(ids)
        served = self.model.network.all_scores(ids)
        if logits.shape != served.shape or not np.allclose(logits, served, atol=LOGIT_TOLERANCE):
            raise Refusal("The folder now holds another model. Restart the server to see it.")
        return runner.network

    def describe(self, prompt: list[int], written: list[int], head: int | None) -> dict[str, Any]:
        """Returns how much the last token attends to each token, and a summary of every head.

        `written` are the token ids after the prompt. `head` indexes the heads of all layers in
        order. If it is None, each token gets the largest weight that any head gives it. A token
        outside the context window gets None.
        """
        from tokenwheel.network.attention import attention_weights  # it imports torch

        ids = [*prompt, *written]
        places = window_positions(self.model, prompt, len(ids))
        window = [ids[place] for place in places]
        layers = attention_weights(self.network, window)
        if not layers:
            raise Refusal("This kind of model does not show its attention.")

        rows = np.concatenate(layers)
        chosen = rows[head] if head is not None and head < len(rows) else rows.max(axis=0)
        weights = dict(zip(places, chosen.tolist(), strict=True))
        heads = describe_heads(layers, window)
        return {
            "weights": [weights.get(place) for place in range(len(ids))],
            "heads": [
                each.model_dump()
                | {
                    "place": places[each.place],
                    "piece": piece_label(self.model, window[each.place]),
                }
                for each in heads
            ],
        }
