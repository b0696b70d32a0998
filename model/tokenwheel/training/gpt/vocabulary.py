"""How many pieces to learn, and from what text."""

from collections import Counter

import numpy as np

from tokenwheel.corpus.corpus import Corpus
from tokenwheel.corpus.editing import END
from tokenwheel.kernels.library import MAX_PIECES
from tokenwheel.recipe import Recipe
from tokenwheel.tokens.tokenizer import MIN_OCCURRENCES, Tokenizer

STEPS_A_SECOND = 30  # typical; it gives a run of --steps a length in time
SMALL_ALPHABET = 200  # merges; Greek, Cyrillic or Latin with its accents fit among the usual pieces
RAREST_SHARE = 0.001  # of the text: an English corpus that quotes many scripts needs no more pieces
EXTRA_COPIES = 50  # about the count of the last pair that BPE joins


def learn_tokenizer(corpus: Corpus, recipe: Recipe) -> Tokenizer:
    """Learns a BPE. A large alphabet, such as Chinese, gets room for its characters to be whole."""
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
    """More pieces make the text shorter, but need more text and more time to learn."""
    seconds = 60 * recipe.minutes if recipe.minutes else (recipe.steps or 0) / STEPS_A_SECOND
    if corpus_bytes < 2_000_000 or seconds < 25:
        return 1024
    if corpus_bytes < 20_000_000 or seconds < 500:
        return 2048
    return 4096


def sample_bytes(recipe: Recipe) -> int:
    """Learning reads about 3 MB a second: keep it to a thirtieth of a short run."""
    return int(np.clip(6_000_000 * (recipe.minutes or 1), 400_000, 8_000_000))


def _alphabet(texts: list[str]) -> dict[str, int]:
    """Counts the characters of several bytes, but for the rarest."""
    counts: Counter[str] = Counter()
    for text in texts:
        if not text.isascii():
            counts.update(text)
    ignorable = RAREST_SHARE * sum(map(len, texts))
    alphabet = {}
    for character, count in reversed(counts.most_common()):
        ignorable -= count
        if ignorable < 0 and count >= MIN_OCCURRENCES and not character.isascii():
            alphabet[character] = count
    return alphabet


def _merges_to_spell(counts: dict[str, int]) -> int:
    """One for each beginning, of two bytes or more, that a character has."""
    spellings = [character.encode() for character in counts]
    return len({spelling[:end] for spelling in spellings for end in range(2, len(spelling) + 1)})
