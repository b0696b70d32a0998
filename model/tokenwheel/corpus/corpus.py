"""The corpus as one temporary file, so that its size never matters, and the part held out."""

import hashlib
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO

from tokenwheel.corpus.editing import END, document_parts
from tokenwheel.progress import Progress, size_in_words

Span = tuple[int, int]  # byte offsets: start, end
END_BYTE = END.encode()
HELD_OUT_SHARE = 0.1
HELD_OUT_LIMIT = 120_000  # bytes: the loss is steady to about 1 %, and takes under a second
ENOUGH_DOCUMENTS = 20  # with fewer, a tenth of them says little about the rest
STRETCH_BYTES = 2_500  # room for a prompt and its continuation
MIN_STRETCHES = 4
MIN_STRETCH_BYTES = 200
KNOWN_DOCUMENTS = 1 << 17  # the most whose places are remembered
BLOCK_BYTES = 1 << 18
PART_BYTES = 1 << 14  # small enough that a sample has parts from all over
REPORT_BYTES = 1 << 23
MAX_REACH = 1 << 11  # how far a cut moves to spare a line


@dataclass
class Corpus:
    file: IO[bytes]  # UTF-8, with END after each document
    size: int = 0
    documents: int = 0
    sha256: str = ""
    known: list[Span] = field(default_factory=list)  # documents spread over all of it
    held_out: list[Span] = field(default_factory=list)
    used_share: float = 1.0  # of the training part, where a run has no time for all of it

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

    def training_spans(self, most: int) -> Iterator[Span]:
        start = 0
        for end, resume in [*self.held_out, (self.size, self.size)]:
            yield from self.cut(start, end, most)
            start = resume

    def cut(self, start: int, end: int, most: int) -> Iterator[Span]:
        """Divides a span into parts of at most `most` bytes."""
        while start < end:
            cut = end if end - start <= most else self.break_before(start + most, most // 2)
            yield start, cut
            start = cut

    def training_blocks(self) -> Iterator[str]:
        return self._spread(self.used_share, BLOCK_BYTES if self.used_share == 1 else PART_BYTES)

    def training_sample(self, size: int) -> Iterator[str]:
        """About `size` bytes, from all over the training part."""
        return self._spread(size / self.training_size, PART_BYTES)

    def _spread(self, share: float, block: int) -> Iterator[str]:
        owed = 0.0
        for start, end in self.training_spans(block):
            owed += share * (end - start)
            if owed > 0:
                owed -= end - start
                yield self.read(start, end).decode()

    def break_before(self, offset: int, reach: int) -> int:
        """A place to cut that splits no word if it can help it, and never a character."""
        start = offset - min(reach, MAX_REACH)
        near = self.read(start, offset + 1)
        for mark, after in ((END_BYTE, 1), (b"\n", 1), (b" ", 0)):
            if (found := near.rfind(mark, 1, -1)) >= 0:
                return start + found + after
        return start + max(i for i, byte in enumerate(near) if byte & 0xC0 != 0x80)


def spool(
    chunks: Iterable[str], file: IO[bytes], max_bytes: int | None, progress: Progress
) -> Corpus:
    """Writes the text to `file`, and notes its size, its hash and where documents lie."""
    corpus = Corpus(file)
    digest = hashlib.sha256()
    start = 0
    stride = 1  # the place of one document in this many is remembered
    for data, ends in encoded_parts(chunks, max_bytes, progress):
        digest.update(data)
        corpus.size += file.write(data)
        if ends:
            if corpus.documents % stride == 0:
                corpus.known.append((start, corpus.size))
            if len(corpus.known) > KNOWN_DOCUMENTS:
                corpus.known = corpus.known[::2]
                stride *= 2
            corpus.documents += 1
            start = corpus.size
    corpus.sha256 = digest.hexdigest()
    return corpus


def encoded_parts(
    chunks: Iterable[str], max_bytes: int | None, progress: Progress
) -> Iterator[tuple[bytes, bool]]:
    """Yields UTF-8 up to `max_bytes`, each part with whether it ends a document, and so in END."""
    size = reported = 0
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
    """Spread over the corpus, since corpora are often ordered. The same text gives the same."""
    wanted = min(int(HELD_OUT_SHARE * corpus.size), limit)
    return _whole_documents(corpus, wanted) or _stretches(corpus, wanted)


def _whole_documents(corpus: Corpus, wanted: int) -> list[Span]:
    sizes = {span: span[1] - span[0] for span in corpus.known}
    small = [span for span, size in sizes.items() if size <= wanted / 2]
    small_size = sum(sizes[span] for span in small)
    # Many short files beside one large one would not stand for the corpus.
    if len(small) < ENOUGH_DOCUMENTS or small_size < sum(sizes.values()) / 2:
        return []
    count = min(len(small) // 2, round(wanted * len(small) / small_size))
    # One from each band, at random: every tenth would follow any pattern in the order.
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
