"""Bits per byte on the held-out text, quickly enough to ask while training."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from tokenwheel.analysis.loss import scoring_windows
from tokenwheel.network.gpt import GPT
from tokenwheel.text.tokenizer import Tokenizer
from tokenwheel.training.objective import Objective


class Validation:
    def __init__(self, documents: Sequence[str], tokenizer: Tokenizer, context: int) -> None:
        self.end_of_text = tokenizer.end_of_text
        self.encoded = [tokenizer.encode(text) for text in documents]
        ids = (id_ for document in self.encoded for id_ in (*document, self.end_of_text))
        self.windows = torch.tensor(list(scoring_windows(ids, self.end_of_text, context, pad=True)))
        self.size = sum(len(text.encode()) for text in documents)
        self.tokens = sum(map(len, self.encoded))

    def bits_per_byte(self, network: GPT, most_tokens: int | None = None) -> float:
        """With `most_tokens`, an estimate from that many, spread over the text."""
        every = math.ceil(self.windows.numel() / most_tokens) if most_tokens else 1
        windows = self.windows[::every]
        losses = Objective(network).losses(windows)[windows[:, 1:] != self.end_of_text]
        return (
            float(np.mean(losses.numpy(), dtype=np.float64)) * self.tokens / self.size / math.log(2)
        )
