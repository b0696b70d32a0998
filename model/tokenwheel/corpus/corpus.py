"""Stores the corpus in one temporary file, and chooses the part to hold out for validation."""

import hashlib
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from tokenwheel.corpus.editing import END, document_parts
from tokenwheel.progress import Progress, size_in_words

Span = tuple[int, int]  # byte offsets: start, end
END_BYTE = END.encode()
HELD_OUT_FRACTION = 0.1
HELD_OUT_LIMIT = 120_000  # bytes; this measures the loss to about 1 %, in under a second
ENOUGH_DOCUMENTS = 20  # with fewer, a tenth of them would not be a representative sample
STRETCH_BYTES = 2_500  # room for a prompt and its continuation
MIN_STRETCHES = 4
MIN_STRETCH_BYTES = 200
MAX_DOCUMENT_SPANS = 1 << 17  # the most documents whose offsets are kept
BLOCK_BYTES = 1 << 18
PART_BYTES = 1 << 14  # small enough that a sample has parts from all over
REPORT_BYTES = 1 << 23  # between two updates of the progress bar
MAX_REACH = 1 << 11  # bytes that a cut may move back, to avoid splitting a line


@dataclass
class Corpus:
    file: IO[bytes]  # UTF-8, with END after each document
    size: int = 0
    documents: int = 0
    sha256: str = ""
    document_spans: list[Span] = field(default_factory=list)  # an even sample of the documents
    held_out: list[Span] = field(default_factory=list)
    used_share: float = 1.0  # the fraction of the training text that the run has time to read

    def read(self, start: int, end: int) -> bytes:
        self.file.seek(start)
        return self.file.read(end - start)

    @property
    def text_size(self) -> int:
        return self.size - self.documents * len(END_BYTE)

    @property
    def training_size(self) -> int:
        return self.size - sum(end - start for start, end in self.held_out)

    def held_out_documents(self) -> list[str]:
        texts = (text for span in self.held_out for text in self.read(*span).decode().split(END))
        return [text for text in texts if text.strip()]

    def training_spans(self, limit: int) -> Iterator[Span]:
        start = 0
        for end, resume in [*self.held_out, (self.size, self.size)]:
            yield from self.cut(start, end, limit)
            start = resume

    def cut(self, start: int, end: int, limit: int) -> Iterator[Span]:
        while start < end:
            cut = end if end - start <= limit else self.break_before(start + limit, limit // 2)
            yield start, cut
            start = cut

    def training_blocks(self) -> Iterator[str]:
        """Yields the training text in blocks, skipping blocks evenly if the run needs only some."""
        block = BLOCK_BYTES if self.used_share == 1 else PART_BYTES
        return self._evenly_sampled(self.used_share, block)

    def training_sample(self, size: int) -> Iterator[str]:
        """Yields about `size` bytes of text, in blocks spread evenly over the training part."""
        return self._evenly_sampled(size / self.training_size, PART_BYTES)

    def _evenly_sampled(self, fraction: float, block: int) -> Iterator[str]:
        deficit = 0.0  # bytes by which the sample is behind its target
        for start, end in self.training_spans(block):
            deficit += fraction * (end - start)
            if deficit > 0:
                deficit -= end - start
                yield self.read(start, end).decode()

    def break_before(self, offset: int, reach: int) -> int:
        """Returns the offset of a document, line or word boundary shortly before `offset`."""
        start = offset - min(reach, MAX_REACH)
        near = self.read(start, offset + 1)
        for mark, after in ((END_BYTE, 1), (b"\n", 1), (b" ", 0)):
            if (found := near.rfind(mark, 1, -1)) >= 0:
                return start + found + after
        # If there is no such break, cut at the first byte of a UTF-8 character.
        return start + max(i for i, byte in enumerate(near) if byte & 0xC0 != 0x80)


def spool(
    chunks: Iterable[str], file: IO[bytes], max_bytes: int | None, progress: Progress
) -> Corpus:
    corpus = Corpus(file)
    digest = hashlib.sha256()
    start = 0
    stride = 1  # `document_spans` keeps every stride-th document
    for data, ends in encoded_parts(chunks, max_bytes, progress):
        digest.update(data)
        corpus.size += file.write(data)
        if ends:
            if corpus.documents % stride == 0:
                corpus.document_spans.append((start, corpus.size))
            if len(corpus.document_spans) > MAX_DOCUMENT_SPANS:
                corpus.document_spans = corpus.document_spans[::2]
                stride *= 2
            corpus.documents += 1
            start = corpus.size
    corpus.sha256 = digest.hexdigest()
    return corpus


def encoded_parts(
    chunks: Iterable[str], max_bytes: int | None, progress: Progress
) -> Iterator[tuple[bytes, bool]]:
    """Encodes the text as UTF-8, and stops after `max_bytes`.

    Yields (bytes, whether they end a document).
    """
    size = 0
    reported = 0
    for text, ends in document_parts(chunks):
        data = text.encode()
        if max_bytes is not None and size + len(data) >= max_bytes:
            whole_characters = data[: max(0, max_bytes - size)].decode(errors="ignore")
            yield whole_characters.encode() + END_BYTE, True
            return
        if ends:
            data += END_BYTE
        yield data, ends
        size += len(data)
        if size - reported > REPORT_BYTES:
            reported = size
            progress.advance("Reading", size, max_bytes, size_in_words(size))


def choose_held_out(corpus: Corpus, limit: int = HELD_OUT_LIMIT) -> list[Span]:
    """Returns the byte ranges to hold out for validation.

    The ranges are spread over the whole corpus, because corpora are often sorted.
    """
    wanted = min(int(HELD_OUT_FRACTION * corpus.size), limit)
    return _whole_documents(corpus, wanted) or _stretches(corpus, wanted)


def _whole_documents(corpus: Corpus, wanted: int) -> list[Span]:
    """Picks short documents to hold out, about `wanted` bytes in total.

    Returns [] if the corpus has too few short documents.
    """
    sizes = {span: span[1] - span[0] for span in corpus.document_spans}
    small = [span for span, size in sizes.items() if size <= wanted / 2]
    small_size = sum(sizes[span] for span in small)
    # Many short files beside one large one would not be representative of the corpus.
    if len(small) < ENOUGH_DOCUMENTS or small_size < sum(sizes.values()) / 2:
        return []
    count = min(len(small) // 2, round(wanted * len(small) / small_size))
    # This is a stratified sample. Taking every tenth document would pick up any periodic pattern.
    choose = random.Random(0).choice
    edges = [len(small) * band // count for band in range(count + 1)]
    return [choose(small[edges[band] : edges[band + 1]]) for band in range(count)]


def _stretches(corpus: Corpus, wanted: int) -> list[Span]:
    count = max(wanted // STRETCH_BYTES, min(MIN_STRETCHES, wanted // MIN_STRETCH_BYTES), 1)
    length = wanted // count
    starts = (corpus.size * (2 * band + 1) // (2 * count) for band in range(count))
    return [
        (corpus.break_before(start, length // 4), corpus.break_before(start + length, length // 4))
        for start in starts
    ]
