"""Measures a model's loss on a text in bits per byte, which does not depend on the tokenizer."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from tokenwheel.decoding.logprobs import log_softmax
from tokenwheel.progress import Progress, size_in_words
from tokenwheel.protocol import Floats, Ints, Model, padded
from tokenwheel.result import Result
from tokenwheel.tokens.tokenizer import slices

LOGITS_AT_ONCE = 1 << 22


class Evaluation(Result):
    bits_per_byte: float
    bytes: int
    tokens: int


def scoring_windows(
    ids: Iterable[int], end_of_text: int, context: int, pad: bool = False
) -> Iterator[list[int]]:
    """Splits token ids into windows of `context + 1` ids, for computing the loss.

    The windows overlap by one id, so that each id is predicted exactly once.
    """
    remaining = iter(ids)
    previous = end_of_text
    while targets := list(itertools.islice(remaining, context)):
        padding = [end_of_text] * (context - len(targets)) if pad else []
        yield [previous, *targets, *padding]
        previous = targets[-1]


def _opened_windows(model: Model, ids: Iterable[int]) -> Iterator[tuple[list[int], int]]:
    """Splits each document into context windows, and puts the BOS token at the start of each.

    It yields (window, count). The window's first `count` ids are only context, and are not scored.
    """
    end = model.tokenizer.end_of_text
    room = model.network.context + 1 - len(model.opening)
    for is_end, document in itertools.groupby(ids, lambda id_: id_ == end):
        previous: list[int] = []
        while not is_end and (targets := list(itertools.islice(document, room - len(previous)))):
            given = [*model.opening, *previous]
            yield [*given, *targets], len(given)
            previous = targets[-1:]


def scored_text(model: Model, ids: Iterable[int]) -> Iterator[tuple[Floats, Ints]]:
    """Runs the model on a text, and yields batches of (logits, target ids).

    Every token is a target, except for end-of-text tokens.
    """
    end = model.tokenizer.end_of_text
    context = model.network.context
    if model.opening:
        windows = _opened_windows(model, ids)
    else:
        windows = ((window, 1) for window in scoring_windows(ids, end, context))
    rows = max(1, LOGITS_AT_ONCE // (context * len(model.tokenizer.pieces)))
    while group := list(itertools.islice(windows, rows)):
        batch = padded([window for window, _ in group], end)
        given = np.array([[count] for _, count in group])
        real = (batch[:, 1:] != end) & (np.arange(1, batch.shape[1]) >= given)
        logits = model.network.all_scores(np.ascontiguousarray(batch[:, :-1]))
        yield model.mask_unused_ids(logits[real]), batch[:, 1:][real]


def evaluate(model: Model, parts: Iterable[tuple[str, bool]], progress: Progress) -> Evaluation:
    """Measures the model's loss on a text, in bits per byte.

    The text arrives in `parts`, each a pair of (chunk of text, whether the chunk ends a document).
    """
    size = tokens = 0
    nats = 0.0

    def ids() -> Iterator[int]:
        nonlocal size
        unfinished = ""  # a word may go on in the next part
        for text, ends in parts:
            *whole, unfinished = slices(unfinished + text)
            if ends:
                whole = [*whole, unfinished]
                unfinished = ""
            for part in whole:
                size += len(part.encode())
                yield from model.tokenizer.encode(part)
            if ends:
                yield model.tokenizer.end_of_text

    for logits, targets in scored_text(model, ids()):
        nats -= float(log_softmax(logits)[np.arange(len(targets)), targets].sum(dtype=np.float64))
        tokens += len(targets)
        progress.advance("Scoring", size, None, size_in_words(size))
    return Evaluation(bits_per_byte=nats / size / math.log(2), bytes=size, tokens=tokens)
