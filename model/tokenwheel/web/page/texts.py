"""A text as the page shows it: its pieces, which of them repeat, and any loop."""

import itertools
from typing import Any

from tokenwheel.measures import repetition
from tokenwheel.measures.loops import find_loop
from tokenwheel.probes.shares import piece_texts, plain_shares
from tokenwheel.protocol import Model

TOKENS_A_WORD = 8  # with more than this, the script has no spaces to split at


def pieces_of(model: Model, ids: list[int]) -> list[dict[str, Any]]:
    pairs = zip(ids, piece_texts(model, ids), strict=True)
    return [{"id": id_, "text": text, "ends": id_ in model.endings} for id_, text in pairs]


def _repeated_by_word(texts: list[str]) -> list[bool]:
    """For each piece's text, whether it touches a 4-gram of words that has come before."""
    whole = "".join(texts)
    marked = {at for start, end in repetition.repeated_words(whole) for at in range(start, end)}
    edges = itertools.accumulate(map(len, texts), initial=0)
    return [not marked.isdisjoint(range(start, end)) for start, end in itertools.pairwise(edges)]


def describe_text(model: Model, prompt: list[int], ids: list[int], shares: bool) -> dict[str, Any]:
    pieces = pieces_of(model, ids)
    texts = [piece["text"] for piece in pieces]
    words = "".join(texts).split()
    kept = [id_ for id_ in ids if id_ not in model.endings]
    by_word = len(kept) <= TOKENS_A_WORD * max(2, len(words))
    repeated = _repeated_by_word(texts) if by_word else repetition.repeated_units(ids)
    for piece, again in zip(pieces, repeated, strict=True):
        piece["repeated"] = again
    if shares:
        for piece, share in zip(pieces, plain_shares(model, prompt, ids), strict=True):
            piece["plain_share"] = share
    loop = find_loop("".join(texts), cut_off=model.endings.isdisjoint(ids[-1:]))
    return {
        "prompt": pieces_of(model, prompt),
        "pieces": pieces,
        "rep_4": repetition.rep_4(words if by_word else kept),
        "loop": loop and {"start": loop.start, "phrase": loop.phrase},
    }
