"""Describes a generated text for the page: its tokens, which of them repeat, and any loop."""

import itertools
from typing import Any

from tokenwheel.measures import repetition
from tokenwheel.measures.loops import find_loop
from tokenwheel.probes.shares import piece_texts, token_probabilities
from tokenwheel.protocol import Model

MAX_TOKENS_PER_WORD = 8  # A text with more is taken to be in a script that has no spaces.


def pieces_of(model: Model, ids: list[int]) -> list[dict[str, Any]]:
    pairs = zip(ids, piece_texts(model, ids), strict=True)
    return [{"id": id_, "text": text, "ends": id_ in model.endings} for id_, text in pairs]


def _repeated_by_word(texts: list[str]) -> list[bool]:
    """Returns, for each token, whether it is part of a four-word phrase that occurred earlier."""
    whole = "".join(texts)
    marked = {at for start, end in repetition.repeated_words(whole) for at in range(start, end)}
    edges = itertools.accumulate(map(len, texts), initial=0)
    return [not marked.isdisjoint(range(start, end)) for start, end in itertools.pairwise(edges)]


def describe_text(model: Model, prompt: list[int], ids: list[int], shares: bool) -> dict[str, Any]:
    """Returns the tokens of a generated text, marking the repeated ones, and any loop in the text.

    If `shares` is true, each token also gets its probability.
    """
    tokens = pieces_of(model, ids)
    texts = [token["text"] for token in tokens]
    words = "".join(texts).split()
    kept = [id_ for id_ in ids if id_ not in model.endings]
    by_word = len(kept) <= MAX_TOKENS_PER_WORD * max(2, len(words))
    repeated = _repeated_by_word(texts) if by_word else repetition.repeated_units(ids)
    for token, is_repeated in zip(tokens, repeated, strict=True):
        token["repeated"] = is_repeated
    if shares:
        for token, probability in zip(tokens, token_probabilities(model, prompt, ids), strict=True):
            token["plain_share"] = probability
    loop = find_loop("".join(texts), cut_off=model.endings.isdisjoint(ids[-1:]))
    return {
        "prompt": pieces_of(model, prompt),
        "pieces": tokens,
        "rep_4": repetition.rep_4(words if by_word else kept),
        "loop": loop and {"start": loop.start, "phrase": loop.phrase},
    }
