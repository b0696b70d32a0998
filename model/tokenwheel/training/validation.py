"""Tries a network on the held-out text, quickly enough to ask while training."""

import math

import numpy as np
import torch
from torch import nn

from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import Sample, gather, steps
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.decoding.texts import Start
from tokenwheel.probes.loss import scoring_windows
from tokenwheel.training.learner import Learner
from tokenwheel.training.run_setup import Setup

TEMPERATURE = 0.8
PRETRAINED_GIVEN = 8  # tokens; from just one, such a model wanders off to any kind of text


class Validation:
    def __init__(self, setup: Setup, learner: Learner) -> None:
        self.learner = learner
        self.seed = setup.plan.seed
        self.most_given = PRETRAINED_GIVEN if setup.plan.lora_rank else 1
        self.end_of_text = setup.tokenizer.end_of_text
        self.documents = [setup.tokenizer.encode(text) for text in setup.held_out]
        ids = (id_ for document in self.documents for id_ in (*document, self.end_of_text))
        windows = scoring_windows(ids, self.end_of_text, learner.scoring_context, pad=True)
        self.windows = torch.tensor(list(windows))
        self.size = sum(len(text.encode()) for text in setup.held_out)
        self.tokens = int((self.windows[:, 1:] != self.end_of_text).sum())

    def sampling_stride(self, most_tokens: int | None) -> int:
        """One window in this many is scored, to stay within `most_tokens`."""
        return math.ceil(self.windows.numel() / most_tokens) if most_tokens else 1

    def bits_per_byte(self, network: nn.Module, most_tokens: int | None = None) -> float:
        """The loss on the held-out text. With `most_tokens`, on that many, spread over it."""
        windows = self.windows[:: self.sampling_stride(most_tokens)]
        is_text = windows[:, 1:] != self.end_of_text
        losses = self.learner.losses(network, windows)[is_text]
        nats_per_token = float(np.mean(losses.numpy(), dtype=np.float64))
        return nats_per_token * self.tokens / self.size / math.log(2)

    def samples(self, network: nn.Module, first: int, count: int, length: int) -> list[Sample]:
        """Each goes on from the start of a held-out document, from number `first` on."""
        model = self.learner.as_model(network)
        starts = []
        for number, seed in enumerate(sample_seeds(self.seed, count), first):
            document = self.documents[number % len(self.documents)]
            given = min(self.most_given, len(document) // 4) or 1
            starts.append(Start([self.end_of_text], seed, document[:given]))
        samples = gather(model, steps(model, starts, Sampling(temperature=TEMPERATURE), length))
        for start, sample in zip(starts, samples, strict=True):
            sample.token_ids[:0] = start.written
            sample.text = model.text_of(sample.token_ids)
        return samples
