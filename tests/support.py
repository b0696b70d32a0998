"""Fakes and helpers that several test files use."""

import os
import random
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tokenwheel import backend
from tokenwheel.network.gpt import GPT
from tokenwheel.progress import Progress
from tokenwheel.protocol import Model

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "tokenwheel"]
TINY = {"layers": 1, "width": 32, "context": 32, "batch": 4, "pieces": 300, "seed": 1}
TINY_FLAGS = [word for name, value in TINY.items() for word in (f"--{name}", str(value))]

needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the corpora in ../shared are absent")


def require_kernels():
    assert backend.kernels(), "the C kernels did not build or load"


class TableNetwork:
    """Scores that depend on the last id alone."""

    def __init__(self, table, context=16):
        self.table, self.context = np.array(table, np.float32), context

    def new_cache(self, slots, capacity):
        return None

    def next_scores(self, batch, cache):
        return self.table[batch.ids[np.arange(len(batch.ids)), batch.counts - 1]]

    def copy_slots(self, cache, sources, targets):
        pass

    def all_scores(self, ids):
        return self.table[ids]


class ListTokenizer:
    """Takes the longest piece that fits, or else skips a byte. End-of-text is the last id."""

    def __init__(self, pieces):
        self.pieces = [
            piece.encode() if isinstance(piece, str) else piece for piece in (*pieces, "")
        ]
        self.end_of_text = len(pieces)

    def encode(self, text):
        ids, rest = [], text.encode()
        while rest:
            piece = max((p for p in self.pieces if rest.startswith(p)), key=len)
            ids += [self.pieces.index(piece)] if piece else []
            rest = rest[len(piece) or 1 :]
        return ids


def table_model(pieces, table, **more):
    return Model("fake", TableNetwork(table), ListTokenizer(pieces), **more)


def reciting(pieces):
    """Greedily, it says its pieces in order, and then end-of-text."""
    return table_model(pieces, 50 * np.roll(np.eye(len(pieces) + 1), 1, axis=1))


def random_network(shape, seed=0):
    network, luck = GPT(shape), torch.Generator().manual_seed(seed)
    for weight in network.parameters():
        weight.data += 0.15 * torch.randn(weight.shape, generator=luck)
    return network


def story(sentences=300, seed=0):
    luck = random.Random(seed)
    who = ["The cat", "A dog", "Zoë", "The old king", "My aunt", "Nobody", "Her clever friend"]
    did = ["saw", "liked", "found", "painted", "forgot", "carried", "sold", "mended"]
    what = ["a boat", "the moon", "some bread", "his hat", "the café", "nine green apples"]
    return "".join(
        f"{luck.choice(who)} {luck.choice(did)} {luck.choice(what)} on day {luck.randrange(999)}.\n"
        for _ in range(sentences)
    )


class Notices(Progress):
    def __init__(self):
        self.text = ""

    def notice(self, text):
        self.text += text + "\n"


def shell_words(line):
    """Splits a command that we print, as this system's shell would."""
    if os.name != "nt":
        return shlex.split(line)
    return [word.strip('"') for word in shlex.split(line, posix=False)]
