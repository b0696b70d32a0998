"""Cuts the training text into windows for each step, and augments them.

The windows depend only on the seed and on how many came before, so a run can resume exactly.
"""

import math

import numpy as np

from tokenwheel.protocol import Ints
from tokenwheel.store.short_documents import MIN_DOCUMENTS
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer

LONG_DOCUMENT = 10_000  # tokens; with longer ones, few steps would see a document begin
PARAGRAPH_FRACTION = 0.25  # the fraction of the windows that ParagraphStarts replaces
SAMPLED_TOKENS = 1_000_000  # RareStarts looks only at this many, from the start of the corpus


def windows(tokens: Tokens, length: int, first: int, count: int, seed: int) -> Ints:
    """Returns `count` windows of token ids, as an array of (count, length + 1).

    Each pass over the corpus yields its windows in a new shuffled order. The windows of all the
    passes are numbered in turn, and `first` is the number of the first one to return.
    """
    per_pass = max(1, (len(tokens) - 1) // length)
    passes, places = np.divmod(np.arange(first, first + count), per_pass)
    starts = np.empty(count, np.int64)
    for number in np.unique(passes):
        rng = np.random.default_rng([seed, length, int(number)])
        # A stride that shares no factor with the number of windows visits each of them once.
        stride = int(per_pass * rng.uniform(0.2, 0.8)) + 1
        while math.gcd(stride, per_pass) > 1:
            stride += 1
        here = passes == number
        shuffled = places[here] * stride % per_pass
        starts[here] = shuffled * length + rng.integers(len(tokens))
    # A window wraps around the end of the text, whose last and first tokens are both end-of-text.
    positions = (starts[:, None] + np.arange(length + 1)) % (len(tokens) - 1)
    return tokens[positions].astype(np.int64)


class RareStarts:
    """Puts tokens that the corpus seldom or never contains at the start of some windows.

    Otherwise the model never learns what follows such tokens. They end up with similar embeddings
    and predict each other, so that an empty prompt or one unlucky sample leads to stray bytes.
    """

    def __init__(self, tokenizer: Tokenizer, tokens: Tokens) -> None:
        self.end = tokenizer.end_of_text
        self.ends_line = np.array([piece.endswith(b"\n") for piece in tokenizer.pieces])
        self.starts_word = np.array([piece.startswith(b" ") for piece in tokenizer.pieces])
        counts = np.bincount(tokens[1:SAMPLED_TOKENS], minlength=len(tokenizer.pieces))
        documents = counts[self.end]
        self.few_documents = documents < max(2, counts.sum() / LONG_DOCUMENT)
        self.unseen = np.flatnonzero(counts == 0)

    def add(self, ids: Ints, rng: np.random.Generator) -> None:
        """Replaces the first token of up to two windows, in place."""
        if len(self.unseen):
            ids[-1, 0] = rng.choice(self.unseen)
        if self.few_documents:
            # Prefer a window that starts at a new line, or failing that at a new word.
            fitness = 2 * self.ends_line[ids[:, 0]] + self.starts_word[ids[:, 1]]
            ids[fitness.argmax(), 0] = self.end


class ParagraphStarts:
    """Presents some paragraphs as the start of a document, if the corpus has few documents.

    Otherwise a fine-tuned model would still answer an empty prompt with arbitrary web text.
    """

    def __init__(self, tokenizer: Tokenizer, tokens: Tokens) -> None:
        self.tokens = tokens
        self.end = tokenizer.end_of_text
        self.is_needed = np.count_nonzero(tokens == self.end) < MIN_DOCUMENTS
        pieces = [tokenizer.pieces[id_] for id_ in tokens]
        later = _starts_after(b"\n\n", pieces) or _starts_after(b"\n", pieces)
        self.starts = [1, *later]

    def add(self, ids: Ints, rng: np.random.Generator) -> None:
        """Replaces some windows, in place, with an end-of-text token followed by a paragraph."""
        if not self.is_needed:
            return
        for row in np.flatnonzero(rng.random(len(ids)) < PARAGRAPH_FRACTION):
            places = rng.choice(self.starts) + np.arange(ids.shape[1] - 1)
            ids[row] = [self.end, *self.tokens.take(places, mode="wrap")]


def _starts_after(mark: bytes, pieces: list[bytes]) -> list[int]:
    """Returns the positions of the tokens that follow `mark` and are not white space."""
    return [
        place
        for place in range(2, len(pieces))
        if (pieces[place - 2] + pieces[place - 1]).endswith(mark) and pieces[place].strip()
    ]


def halves_of(tokenizer: Tokenizer) -> Ints:
    """Returns the two ids that BPE merged to make each token, as an array of (vocabulary, 2).

    For a token that is not the result of a merge, the row holds the token's own id and -1.
    """
    ids = tokenizer.vocabulary
    halves = np.stack([np.arange(len(tokenizer.pieces)), np.full(len(tokenizer.pieces), -1)], 1)
    for left, right in tokenizer.merges:
        if left + right in ids:
            halves[ids[left + right]] = ids[left], ids[right]
    return halves


def split_some(ids: Ints, halves: Ints, rate: float, rng: np.random.Generator) -> Ints:
    """Returns the windows with a random fraction `rate` of their tokens each split in two.

    As in BPE dropout, the text stays the same but is harder to memorise. `halves` holds the two
    tokens that each token splits into.
    """
    whole = np.stack([ids, np.full_like(ids, -1)], axis=-1)
    chosen = rng.random(ids.shape) < rate
    pairs = np.where(chosen[..., None], halves[ids], whole).reshape(len(ids), -1)
    gaps_last = np.argsort(pairs < 0, axis=1, kind="stable")
    return np.take_along_axis(pairs, gaps_last[:, : ids.shape[1]], axis=1)
