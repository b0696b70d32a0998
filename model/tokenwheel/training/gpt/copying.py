"""`--copying`: an induction circuit, planted in the first two blocks, and repeats to practise on.

GPT-2 has induction heads: they find where its last few tokens stood before, and predict what
followed there. A run of a minute is too short to grow them, so they are written into the weights.
The network stays as gpt.py has it.

The first dimensions of the width are given roles:

    CODE       learnt like the rest of the embedding; it stands for the piece: c(t)
    TRAIL      zero in the embedding; block 0 fills it with the recent codes
    FILLER     positive in every piece's embedding; it stands in for a bias

1. In block 0, one head looks back with fading weights. It writes the trail
   m(t) = c(t) + λ c(t−1) + λ² c(t−2) + …
2. In block 1, two heads compare their query m(t) with the key m(s) − c(s), which is λ m(s−1). These
   agree where the pieces before s are the ones just read, so the piece at s is the one to copy.
3. The first of them starts by copying a part of that piece's embedding to the output.

Step 1 is written back after every update. Steps 2 and 3 are only starting values, which training
improves on.
"""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tokenwheel.errors import InputError, spelled
from tokenwheel.network.gpt import GPT, HEAD_GAIN
from tokenwheel.network.shape import ROTARY_BASE, Shape
from tokenwheel.protocol import Ints
from tokenwheel.recipe import HEAD_SIZE, Recipe
from tokenwheel.training.gpt.muon import gradient_of

CODE_SIZE = 16
CODE = slice(0, CODE_SIZE)
TRAIL = slice(CODE_SIZE, 2 * CODE_SIZE)
FILLER = 2 * CODE_SIZE
DIMENSIONS = FILLER + 1  # dropout spares these
MIN_LAYERS = 2
MIN_WIDTH = 96
MIN_CONTEXT = 32
MAX_CONTEXT = 8_192  # past it, no pair turns slowly enough for step 1

FADE = 0.6  # λ
SHARPNESS = 16.0  # the attention score of a perfect match
LAST_PIECE_WEIGHTS = 0.0, 2.0  # of c(t), added to each head's query: the second needs less to match
MATCH_SCALE = 3.0  # queries and keys are normalised, so larger weights only change more slowly
COPY_SCALE = 2.0  # of what step 3 writes
LEAST_FILLER = 0.3
MOST_TURN = 2.7  # radians over the context; the look-back's score rises again at π
PAIRS = HEAD_SIZE // 2  # pair i of a head is its dimensions i and PAIRS + i

# Tokens of training for each pasted repeat, at these fractions of the run. Many repeats teach the
# model to go on with one. They then thin out, and it unlearns starting one by itself.
FRACTIONS = 0.3, 1.0
TOKENS_PER_REPEAT = 150, 4_000
# Those suit a model of this many layers × width². A larger one learns from fewer repeats, and
# would put as many into its own text.
SMALL_MODEL = 3 * 96**2
THINNING_POWER = 1.4
SHORTEST_PHRASE = 4
LONGEST_PHRASE = 24
FEWEST_COPIES = 3
MOST_COPIES = 4
PHRASE_END = re.compile(r"[.,;:!?\n。，！？][\"'”’)]*$")  # noqa: RUF001


def require_room(recipe: Recipe) -> None:
    if (recipe.layers or MIN_LAYERS) < MIN_LAYERS or (recipe.width or MIN_WIDTH) < MIN_WIDTH:
        raise InputError(
            f"{spelled('copying', True)} needs at least {MIN_LAYERS} layers and a width of "
            f"{MIN_WIDTH}. Raise {spelled('layers')} or {spelled('width')}."
        )
    if not MIN_CONTEXT <= (recipe.context or MIN_CONTEXT) <= MAX_CONTEXT:
        raise InputError(
            f"{spelled('copying', True)} needs a {spelled('context')} from {MIN_CONTEXT} "
            f"to {MAX_CONTEXT:,}."
        )


class Part(NamedTuple):
    """Some rows of a weight, and what is written into them."""

    name: str
    where: int | slice
    value: Tensor | float


class Circuit:
    """Writes the circuit into a network."""

    def __init__(self, network: GPT) -> None:
        self.network = network
        self.frozen = [
            (network.get_parameter(name), where, torch.as_tensor(value).to(network.embedding))
            for name, where, value in _look_back(network.shape)
        ]

    @torch.no_grad()
    def plant(self) -> None:
        """Writes the starting weights of steps 2 and 3."""
        for name, where, value in _match_and_copy(self.network.shape):
            self.network.get_parameter(name)[where] = torch.as_tensor(value)

    def zero_frozen_gradients(self) -> None:
        """Muon spreads each gradient over the whole matrix, so the held parts must have none."""
        for weight, where, _ in self.frozen:
            gradient_of(weight)[where] = 0

    @torch.no_grad()
    def write_frozen(self) -> None:
        """Writes step 1. Call it after every update."""
        for weight, where, value in self.frozen:
            weight[where] = value
        # The filler brings every piece's embedding to one length, so that block 0's norm divides
        # them all by the same number, which `out` can undo.
        embedding = self.network.embedding
        embedding[:, TRAIL] = 0
        embedding[:, FILLER] = 0
        squares = embedding.square().sum(dim=1)
        full_square = squares.max() + LEAST_FILLER**2
        embedding[:, FILLER] = (full_square - squares).sqrt()
        rms = (full_square / embedding.shape[1]).sqrt()
        out = self.network.get_parameter("blocks.0.out")
        out[TRAIL, :CODE_SIZE].diagonal().copy_(rms / (1 - FADE))


def _look_back(shape: Shape) -> list[Part]:
    """Step 1, in the first head of block 0.

    Its query and key read only the filler, into one slow pair and a quarter turn apart. The score
    at distance d is then −sin(speed × d) times a gain, which is nearly a straight line: d × log λ.
    """
    speeds = ROTARY_BASE ** -(np.arange(PAIRS) / PAIRS)
    pair = int(np.argmax(speeds * shape.context <= MOST_TURN))
    gain = math.sqrt(-math.log(FADE) / (math.sqrt(HEAD_SIZE) * speeds[pair]))
    query = torch.zeros(HEAD_SIZE, shape.width)
    query[pair, FILLER] = 1
    key = torch.zeros(HEAD_SIZE, shape.width)
    key[PAIRS + pair, FILLER] = -1
    code_and_trail = slice(0, FILLER)
    return [
        Part("blocks.0.attention_norm", slice(0, DIMENSIONS), 1.0),
        Part("blocks.0.qkv", _rows(0, HEAD_SIZE), query),
        Part("blocks.0.qkv", _rows(shape.width, HEAD_SIZE), key),
        Part("blocks.0.qkv", _rows(2 * shape.width, CODE_SIZE), torch.eye(shape.width)[CODE]),
        Part("blocks.0.query_norm", pair, gain),
        Part("blocks.0.key_norm", PAIRS + pair, gain),
        # Nothing else in block 0 writes over what block 1 is to compare.
        Part("blocks.0.out", code_and_trail, 0.0),
        Part("blocks.0.down", code_and_trail, 0.0),
        Part("last_norm", FILLER, 0.0),
    ]


def _match_and_copy(shape: Shape) -> list[Part]:
    """Steps 2 and 3, in the first heads of block 1."""
    reads = torch.eye(shape.width)  # row i reads dimension i
    # The slowest pairs hardly turn, so a match counts nearly the same at any distance.
    slow = torch.arange(HEAD_SIZE) % PAIRS >= PAIRS - CODE_SIZE // 2
    gain = math.sqrt(SHARPNESS / math.sqrt(HEAD_SIZE))
    gains = torch.where(slow, gain, HEAD_GAIN)
    parts = [
        Part("blocks.1.query_norm", slice(None), gains),
        Part("blocks.1.key_norm", slice(None), gains),
    ]
    for head, last_piece_weight in enumerate(LAST_PIECE_WEIGHTS):
        query = torch.zeros(HEAD_SIZE, shape.width)
        query[slow] = reads[TRAIL] + last_piece_weight * reads[CODE]
        key = torch.zeros(HEAD_SIZE, shape.width)
        key[slow] = reads[TRAIL] - reads[CODE]
        first = head * HEAD_SIZE
        parts.append(Part("blocks.1.qkv", _rows(first, HEAD_SIZE), MATCH_SCALE * query))
        parts.append(Part("blocks.1.qkv", _rows(shape.width + first, HEAD_SIZE), MATCH_SCALE * key))
    values = torch.cat([reads[CODE], reads[DIMENSIONS:]])[:HEAD_SIZE]
    out = torch.zeros(shape.width, shape.width)
    out[:, :HEAD_SIZE] = COPY_SCALE * values.T
    parts.append(Part("blocks.1.qkv", _rows(2 * shape.width, HEAD_SIZE), values))
    parts.append(Part("blocks.1.out", slice(None), out))
    return parts


def _rows(first: int, count: int) -> slice:
    return slice(first, first + count)


class Repeats:
    """Writes a phrase several times running, in some of the windows.

    In ordinary text a phrase that returns soon goes its own way, so a model would find the match
    and not trust it. Phrases run from one punctuation mark to another, so the model learns where a
    repeat may end: there sampling gets out, and greedy does not.
    """

    def __init__(self, pieces: Sequence[bytes], shape: Shape) -> None:
        texts = (piece.decode(errors="replace") for piece in pieces)
        self.ends_phrase = np.array([bool(PHRASE_END.search(text)) for text in texts])
        first, last = TOKENS_PER_REPEAT
        size = max(1, shape.layers * shape.width**2 / SMALL_MODEL)
        self.log_spacings = np.log([first, last * size**THINNING_POWER])

    def paste(self, ids: Ints, fraction: float, rng: np.random.Generator) -> None:
        length = ids.shape[1]
        tokens_per_repeat = np.exp(np.interp(fraction, FRACTIONS, self.log_spacings))
        for row in np.flatnonzero(rng.random(len(ids)) < length / tokens_per_repeat):
            if phrases := self._phrases(ids[row]):
                start, end = rng.choice(phrases)
                copies = rng.integers(FEWEST_COPIES, MOST_COPIES, endpoint=True)
                before, phrase, after = np.split(ids[row], [start, end])
                ids[row] = np.concatenate([before, np.tile(phrase, copies), after])[:length]

    def _phrases(self, window: Ints) -> list[tuple[int, int]]:
        """Returns the start and end of each phrase that has room for a second copy."""
        cuts = (np.flatnonzero(self.ends_phrase[window]) + 1).tolist()
        return [
            (start, end)
            for start, end in itertools.combinations(cuts, 2)
            if SHORTEST_PHRASE <= end - start <= min(LONGEST_PHRASE, len(window) - end)
        ]
