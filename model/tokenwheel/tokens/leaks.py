"""Held-out text that stands in the training text too: how much of it, and where."""

import itertools
import os

from tokenwheel.corpus.corpus import BLOCK_BYTES, Corpus, Span
from tokenwheel.corpus.editing import END
from tokenwheel.tokens.seen import SeenText, remember


def record_and_check(corpus: Corpus, held_out: list[str]) -> tuple[SeenText, float]:
    """Returns the record of the training text, and the share of `held_out` that is in it."""
    seen = remember(corpus.training_blocks(), int(corpus.used_share * corpus.training_size))
    # A name from the user's list is not a new one, even if it was held out.
    return seen.with_documents(corpus.held_out_documents()), leaked_share(seen, held_out)


def leaked_share(seen: SeenText, held_out: list[str]) -> float:
    """A long start that documents share, such as a system prompt, does not count."""
    documents = sorted(set(held_out))
    starts = dict.fromkeys(documents, 0)
    for pair in itertools.pairwise(documents):
        shared = os.path.commonprefix(pair)
        if len(shared.encode()) >= seen.shortest_passage:
            starts |= {text: max(starts[text], len(shared)) for text in pair}
    leaked = checked = 0
    for text, start in starts.items():
        own = text[start:]
        spans = [(0, len(own))] if seen.is_document(text) else seen.recited(own)
        leaked += sum(last - first for first, last in spans)
        checked += len(own)
    return leaked / max(1, checked)


def spans_in(corpus: Corpus, documents: list[str]) -> list[Span]:
    """Finds the documents, and passages of them, anywhere in the corpus."""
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
                    spans.append(
                        (start + len(text[:first].encode()), start + len(text[:last].encode()))
                    )
            start = after
    return spans
