"""The windows of text for each step. They follow from the seed and a count, so a run can resume."""

import math

import numpy as np

from tokenwheel.protocol import Ints
from tokenwheel.store.short_documents import MIN_DOCUMENTS
from tokenwheel.tokens.token_file import Tokens
from tokenwheel.tokens.tokenizer import Tokenizer

LONG_DOCUMENT = 10_000  # tokens; with longer ones, few steps would see a document begin
PARAGRAPH_SHARE = 0.25  # of the windows
LOOKED_AT = 1_000_000  # tokens, to tell how long the documents are


def windows(tokens: Tokens, length: int, first: int, count: int, seed: int) -> Ints:
    """(count, length + 1) ids: windows number `first` on, of endless shuffled passes."""
    per_pass = max(1, (len(tokens) - 1) // length)
    passes, places = np.divmod(np.arange(first, first + count), per_pass)
    starts = np.empty(count, np.int64)
    for number in np.unique(passes):
        rng = np.random.default_rng([seed, length, int(number)])
        # Going round in strides that share no factor with the count visits each window once.
        stride = int(per_pass * rng.uniform(0.2, 0.8)) + 1
        while math.gcd(stride, per_pass) > 1:
            stride += 1
        here = passes == number
        shuffled = places[here] * stride % per_pass
        starts[here] = shuffled * length + rng.integers(len(tokens))
    # The text is read as a ring; its last token and its first are both end-of-text.
    positions = (starts[:, None] + np.arange(length + 1)) % (len(tokens) - 1)
    return tokens[positions].astype(np.int64)


class RareStarts:
    """Teaches what follows ids that the corpus seldom or never holds.

    Untaught, these share one embedding and predict each other, so that an empty prompt, or one
    unlucky spin, leads to a stream of stray bytes.
    """

    def __init__(self, tokenizer: Tokenizer, tokens: Tokens) -> None:
        self.end = tokenizer.end_of_text
        self.ends_line = np.array([piece.endswith(b"\n") for piece in tokenizer.pieces])
        self.starts_word = np.array([piece.startswith(b" ") for piece in tokenizer.pieces])
        counts = np.bincount(tokens[1:LOOKED_AT], minlength=len(tokenizer.pieces))
        documents = counts[self.end]
        self.few_documents = documents < max(2, counts.sum() / LONG_DOCUMENT)
        self.unseen = np.flatnonzero(counts == 0)

    def add(self, ids: Ints, rng: np.random.Generator) -> None:
        """Starts one window with an unseen piece, and one with end-of-text."""
        if len(self.unseen):
            ids[-1, 0] = rng.choice(self.unseen)
        if self.few_documents:
            # The window that most looks like a beginning: a new line, else a new word.
            fitness = 2 * self.ends_line[ids[:, 0]] + self.starts_word[ids[:, 1]]
            ids[fitness.argmax(), 0] = self.end


class ParagraphStarts:
    """Shows some paragraphs as the start of a document, where the corpus has few of those.

    Otherwise a pretrained model answers an empty prompt as it did before, with any text of the web.
    """

    def __init__(self, tokenizer: Tokenizer, tokens: Tokens) -> None:
        self.tokens = tokens
        self.end = tokenizer.end_of_text
        self.is_needed = np.count_nonzero(tokens == self.end) < MIN_DOCUMENTS
        pieces = [tokenizer.pieces[id_] for id_ in tokens]
        later = _starts_after(b"\n\n", pieces) or _starts_after(b"\n", pieces)
        self.starts = [1, *later]

    def add(self, ids: Ints, rng: np.random.Generator) -> None:
        if not self.is_needed:
            return
        for row in np.flatnonzero(rng.random(len(ids)) < PARAGRAPH_SHARE):
            places = rng.choice(self.starts) + np.arange(ids.shape[1] - 1)
            ids[row] = [self.end, *self.tokens.take(places, mode="wrap")]


def _starts_after(mark: bytes, pieces: list[bytes]) -> list[int]:
    """Returns the places of the pieces that follow `mark`, and are not white space."""
    return [
        place
        for place in range(2, len(pieces))
        if (pieces[place - 2] + pieces[place - 1]).endswith(mark) and pieces[place].strip()
    ]


def halves_of(tokenizer: Tokenizer) -> Ints:
    """(pieces, 2): the two ids that each piece was merged from, or itself and -1."""
    ids = tokenizer.vocabulary
    halves = np.stack([np.arange(len(tokenizer.pieces)), np.full(len(tokenizer.pieces), -1)], 1)
    for left, right in tokenizer.merges:
        if left + right in ids:
            halves[ids[left + right]] = ids[left], ids[right]
    return halves


def split_some(ids: Ints, halves: Ints, share: float, rng: np.random.Generator) -> Ints:
    """Spells some pieces as their two halves: the same text, but harder to learn by heart."""
    whole = np.stack([ids, np.full_like(ids, -1)], axis=-1)
    chosen = rng.random(ids.shape) < share
    pairs = np.where(chosen[..., None], halves[ids], whole).reshape(len(ids), -1)
    gaps_last = np.argsort(pairs < 0, axis=1, kind="stable")
    return np.take_along_axis(pairs, gaps_last[:, : ids.shape[1]], axis=1)
