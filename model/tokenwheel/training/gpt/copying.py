"""Implements `--copying`, which writes an induction circuit into the GPT and trains it on repeats.

Large models have induction heads, which find an earlier occurrence of the last few tokens and
predict what followed it. A run of a minute is too short to develop them, so they are written into
the weights of the first two blocks by hand. The architecture in gpt.py does not change.

The circuit reserves the first dimensions of the residual stream:

    CODE       is learnt like the rest of the embedding, and identifies the token at t: c(t)
    TRAIL      is zero in the embedding, and block 0 fills it with a sum of the recent codes
    FILLER     is positive in every token's embedding, and takes the place of a bias

It works in three steps:

1. In block 0, one head attends to earlier tokens with weights that decay with distance. It writes
   the trail m(t) = c(t) + λ c(t−1) + λ² c(t−2) + …
2. In block 1, two heads compare their query m(t) with the key m(s) − c(s), which is λ m(s−1). These
   agree if the tokens before s are the ones just read, so the token at s is the one to copy.
3. The first of those heads copies a part of that token's embedding to the output.

Step 1 is frozen: its weights are written again after every update. Steps 2 and 3 are only initial
values, which training improves on.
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
DIMENSIONS = FILLER + 1  # the circuit reserves this many, and dropout never drops them
MIN_LAYERS = 2
MIN_WIDTH = 96
MIN_CONTEXT = 32
MAX_CONTEXT = 8_192  # beyond this, no rotary pair turns slowly enough for step 1

FADE = 0.6  # λ
SHARPNESS = 16.0  # the attention logit of a perfect match
LAST_TOKEN_WEIGHTS = 0.0, 2.0  # of c(t) in each head's query; the second matches on fewer tokens
MATCH_SCALE = 3.0  # queries and keys are normalised, so larger weights only change more slowly
COPY_SCALE = 2.0  # of what step 3 writes
MIN_FILLER = 0.3
MAX_ROTATION = 2.7  # radians over the context; at π, step 1 would attend to distant tokens again
PAIRS = HEAD_SIZE // 2  # rotary pair i of a head is its dimensions i and PAIRS + i

# The number of training tokens for each pasted repeat, at these fractions of the run. Frequent
# repeats first teach the model to continue one. They then become rare, so it seldom starts one.
# The rates were tuned on the built-in stories, Grimm's tales and Tiny Shakespeare.
FRACTIONS = 0.3, 1.0
TOKENS_PER_REPEAT = 150, 4_000
# Those rates suit a model with this value of layers × width². A larger model gets fewer repeats,
# because it needs fewer to learn from, and would otherwise put too many into its own text.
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
    """A value to assign to the rows `where` of the parameter called `name`."""

    name: str
    where: int | slice
    value: Tensor | float


class Circuit:
    """Writes the induction circuit into a network's weights, and keeps its first head frozen."""

    def __init__(self, network: GPT) -> None:
        self.network = network
        self.frozen = [
            (network.get_parameter(name), where, torch.as_tensor(value).to(network.embedding))
            for name, where, value in _look_back(network.shape)
        ]

    @torch.no_grad()
    def plant(self) -> None:
        """Writes the initial weights of the induction heads, which training is free to change."""
        for name, where, value in _match_and_copy(self.network.shape):
            self.network.get_parameter(name)[where] = torch.as_tensor(value)

    def zero_frozen_gradients(self) -> None:
        """Sets the gradients of the frozen rows to zero. Call it before every optimizer step.

        Muon mixes the rows of a matrix's gradient, so these would otherwise affect the others.
        """
        for weight, where, _ in self.frozen:
            gradient_of(weight)[where] = 0

    @torch.no_grad()
    def write_frozen(self) -> None:
        """Resets the weights of the induction circuit that training must not change.

        These are mainly the first head of block 0 and the embedding's TRAIL and FILLER dimensions.
        Call this method after each optimizer step.
        """
        for weight, where, value in self.frozen:
            weight[where] = value
        # The filler brings every token's embedding to one length, so that block 0's norm divides
        # them all by the same number, which `out` can undo.
        embedding = self.network.embedding
        embedding[:, TRAIL] = 0
        embedding[:, FILLER] = 0
        squares = embedding.square().sum(dim=1)
        full_square = squares.max() + MIN_FILLER**2
        embedding[:, FILLER] = (full_square - squares).sqrt()
        rms = (full_square / embedding.shape[1]).sqrt()
        out = self.network.get_parameter("blocks.0.out")
        out[TRAIL, :CODE_SIZE].diagonal().copy_(rms / (1 - FADE))


def _look_back(shape: Shape) -> list[Part]:
    """Returns the weights that make the first head of block 0 sum the recent tokens, with decay.

    The head's query and key depend only on the FILLER dimension, so they are the same for every
    token. Both lie in one slowly rotating RoPE plane, where the key is at a right angle to the
    query. The attention logit at distance d is then proportional to −sin(speed × d), and is scaled
    to be close to d × log(FADE).
    """
    speeds = ROTARY_BASE ** -(np.arange(PAIRS) / PAIRS)
    pair = int(np.argmax(speeds * shape.context <= MAX_ROTATION))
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
    """Returns the initial weights that make two heads of block 1 act as induction heads."""
    reads = torch.eye(shape.width)  # row i reads dimension i
    # The slowest rotary pairs hardly turn, so a match counts nearly the same at any distance.
    slow = torch.arange(HEAD_SIZE) % PAIRS >= PAIRS - CODE_SIZE // 2
    gain = math.sqrt(SHARPNESS / math.sqrt(HEAD_SIZE))
    gains = torch.where(slow, gain, HEAD_GAIN)
    parts = [
        Part("blocks.1.query_norm", slice(None), gains),
        Part("blocks.1.key_norm", slice(None), gains),
    ]
    for head, last_token_weight in enumerate(LAST_TOKEN_WEIGHTS):
        query = torch.zeros(HEAD_SIZE, shape.width)
        query[slow] = reads[TRAIL] + last_token_weight * reads[CODE]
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
    """Augments training windows by repeating a phrase several times in a row.

    In ordinary text a repeated phrase soon continues differently, so a model would learn to ignore
    its induction heads. Each phrase ends at a punctuation mark, so the model learns that a
    repetition may stop there. Sampling can then escape from a loop, while greedy decoding cannot.
    """

    def __init__(self, pieces: Sequence[bytes], shape: Shape) -> None:
        texts = (piece.decode(errors="replace") for piece in pieces)
        self.ends_phrase = np.array([bool(PHRASE_END.search(text)) for text in texts])
        first, last = TOKENS_PER_REPEAT
        size = max(1, shape.layers * shape.width**2 / SMALL_MODEL)
        self.log_spacings = np.log([first, last * size**THINNING_POWER])

    def paste(self, ids: Ints, fraction: float, rng: np.random.Generator) -> None:
        """Repeats a phrase in some windows, in place. It does so less often as the run goes on."""
        length = ids.shape[1]
        tokens_per_repeat = np.exp(np.interp(fraction, FRACTIONS, self.log_spacings))
        for row in np.flatnonzero(rng.random(len(ids)) < length / tokens_per_repeat):
            if phrases := self._phrases(ids[row]):
                start, end = rng.choice(phrases)
                copies = rng.integers(FEWEST_COPIES, MOST_COPIES, endpoint=True)
                before, phrase, after = np.split(ids[row], [start, end])
                ids[row] = np.concatenate([before, np.tile(phrase, copies), after])[:length]

    def _phrases(self, window: Ints) -> list[tuple[int, int]]:
        """Returns the start and end of each phrase that has room after it for a second copy."""
        cuts = (np.flatnonzero(self.ends_phrase[window]) + 1).tolist()
        return [
            (start, end)
            for start, end in itertools.combinations(cuts, 2)
            if SHORTEST_PHRASE <= end - start <= min(LONGEST_PHRASE, len(window) - end)
        ]
