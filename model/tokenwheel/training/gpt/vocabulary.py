"""Chooses the size of the vocabulary, and learns a tokenizer from a sample of the corpus."""

from collections import Counter

import numpy as np

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.corpus.editing import END
from tokenwheel.kernels.library import MAX_PIECES
from tokenwheel.recipe import Recipe
from tokenwheel.tokens.tokenizer import MIN_OCCURRENCES, Tokenizer

STEPS_A_SECOND = 30  # a typical speed, to estimate how long a run with --steps takes
SMALL_ALPHABET = 200  # merges; Greek, Cyrillic or Latin with its accents fit in the usual size
# The rarest characters, up to this fraction of the text, are not given tokens of their own.
RAREST_FRACTION = 0.001
EXTRA_COPIES = 50  # about the count of the last pair that BPE joins


def learn_tokenizer(corpus: Corpus, recipe: Recipe) -> Tokenizer:
    """Learns a BPE tokenizer from a sample of the training text.

    For a large alphabet, such as Chinese, the vocabulary grows until nearly all the characters are
    whole tokens. Otherwise the model could sample half of a character.
    """
    sample = list(corpus.training_sample(sample_bytes(recipe)))
    pieces = pieces_for(recipe, corpus.training_size)
    counts = _alphabet(sample)
    merges = _merges_to_spell(counts)
    if merges > SMALL_ALPHABET:
        pieces = min(MAX_PIECES, pieces + merges)
        # BPE joins the commonest pair next, even across two characters. Each character is shown
        # again by itself, so that characters are joined first and rare ones are not left in halves.
        sample += [
            (character + END) * (count + EXTRA_COPIES) for character, count in counts.items()
        ]
    return Tokenizer.learn(sample, recipe.pieces or pieces)


def pieces_for(recipe: Recipe, corpus_bytes: int) -> int:
    """Returns the default vocabulary size. A larger one needs more text and time to learn."""
    seconds = 60 * recipe.minutes if recipe.minutes else (recipe.steps or 0) / STEPS_A_SECOND
    if corpus_bytes < 2_000_000 or seconds < 25:
        return 1024
    if corpus_bytes < 20_000_000 or seconds < 500:
        return 2048
    return 4096


def sample_bytes(recipe: Recipe) -> int:
    """Returns how many bytes of the corpus to learn the tokenizer from.

    Learning reads about 3 MB a second, and should take about a thirtieth of a short run.
    """
    return int(np.clip(6_000_000 * (recipe.minutes or 1), 400_000, 8_000_000))


def _alphabet(texts: list[str]) -> dict[str, int]:
    """Returns how often each non-ASCII character occurs, leaving out the rarest ones."""
    counts: Counter[str] = Counter()
    for text in texts:
        if not text.isascii():
            counts.update(text)
    ignorable = RAREST_FRACTION * sum(map(len, texts))
    alphabet = {}
    for character, count in reversed(counts.most_common()):
        ignorable -= count
        if ignorable < 0 and count >= MIN_OCCURRENCES and not character.isascii():
            alphabet[character] = count
    return alphabet


def _merges_to_spell(counts: dict[str, int]) -> int:
    """Returns how many BPE merges it takes to make each of these characters a single token."""
    spellings = [character.encode() for character in counts]
    return len({spelling[:end] for spelling in spellings for end in range(2, len(spelling) + 1)})
