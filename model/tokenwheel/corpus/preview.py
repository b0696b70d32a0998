"""Reads a corpus as training does, and summarises it for `train --preview`."""

from collections.abc import Iterable
from dataclasses import dataclass

from tokenwheel.corpus.corpus import END_BYTE, encoded_parts
from tokenwheel.progress import Progress, counted, size_in_words

FIRST_DOCUMENTS = 5
FIRST_BYTES = 20_000  # kept of each of those documents


@dataclass(frozen=True)
class Preview:
    """A summary of a corpus: its document count, its size, and the start of its first documents."""

    documents: int
    bytes: int
    first: list[str]

    @property
    def amount(self) -> str:
        return f"{size_in_words(self.bytes)} in {counted(self.documents, 'document')}"


def preview_of(chunks: Iterable[str], max_bytes: int | None, progress: Progress) -> Preview:
    documents = 0
    size = 0
    first = [b""] * FIRST_DOCUMENTS
    for data, ends in encoded_parts(chunks, max_bytes, progress):
        text = data.removesuffix(END_BYTE)
        size += len(text)
        if documents < FIRST_DOCUMENTS:
            first[documents] = (first[documents] + text)[:FIRST_BYTES]
        if ends:
            documents += 1
    return Preview(documents, size, [text.decode(errors="ignore") for text in first[:documents]])
