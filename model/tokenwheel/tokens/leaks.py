"""Detects held-out text that also occurs in the training text."""

import itertools
import os

from tokenwheel.corpus.corpus import BLOCK_BYTES, Corpus, Span
from tokenwheel.corpus.editing import END
from tokenwheel.tokens.seen import SeenText, remember


def record_and_check(corpus: Corpus, held_out: list[str]) -> tuple[SeenText, float]:
    """Indexes the training text, and measures how much held-out text also occurs in it.

    Returns the index, and the fraction of the characters in `held_out` that were found.
    """
    seen = remember(corpus.training_blocks(), int(corpus.used_share * corpus.training_size))
    # A sample that equals a held-out document, such as a name in a list, is not new either.
    return seen.with_documents(corpus.held_out_documents()), _leaked_fraction(seen, held_out)


def _leaked_fraction(seen: SeenText, held_out: list[str]) -> float:
    """Returns the fraction of the held-out characters that also occur in the training text.

    A long prefix that several documents have in common, such as a system prompt, is not counted.
    """
    documents = sorted(set(held_out))
    prefix_lengths = dict.fromkeys(documents, 0)
    for pair in itertools.pairwise(documents):
        shared = os.path.commonprefix(pair)
        if len(shared.encode()) >= seen.shortest_passage:
            prefix_lengths |= {text: max(prefix_lengths[text], len(shared)) for text in pair}
    leaked = 0
    checked = 0
    for text, start in prefix_lengths.items():
        own = text[start:]
        spans = [(0, len(own))] if seen.is_document(text) else seen.recited(own)
        leaked += sum(last - first for first, last in spans)
        checked += len(own)
    return leaked / max(1, checked)


def spans_in(corpus: Corpus, documents: list[str]) -> list[Span]:
    """Returns the byte ranges where the corpus contains any of `documents`, whole or in part."""
    joined = "".join(text + END for text in documents)
    wanted = remember([joined], len(joined.encode()))
    spans = []
    for start, end in corpus.cut(0, corpus.size, BLOCK_BYTES):
        for text in corpus.read(start, end).decode().split(END):
            after = start + len(text.encode()) + len(END)
            if wanted.is_document(text):
                spans.append((start, min(after, end)))
            else:
                for first, last in wanted.recited(text):
                    begin = start + len(text[:first].encode())
                    spans.append((begin, start + len(text[:last].encode())))
            start = after
    return spans
