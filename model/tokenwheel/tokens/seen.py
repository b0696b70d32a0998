"""A compact index of a model's training text, for detecting samples that copy from that text.

The index holds hashes of passages and documents, and the set of words. It is saved in the model's
private folder, so the check works without the corpus.
"""

import io
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import regex  # type: ignore[import-untyped]
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tokenwheel.corpus.editing import END

Bytes = NDArray[np.uint8]

# A window of the text is hashed at every `stride` bytes, into a Bloom filter. One window in 300 is
# then found by chance, so a passage counts only where CHAIN windows in a row are found.
WINDOW = 32
MIN_STRIDE = 8
CHAIN = 3
BITS_PER_WINDOW = 12
PROBES = 8  # the bits that each window sets
MAX_WINDOWS = 2_000_000  # 3 MB; past that the stride grows
LOOKUPS = 4096  # windows at a time: each takes 300 bytes while it is looked up
MAX_DOCUMENTS = 500_000  # 2 MB
LONGEST_DOCUMENT = 10_000  # characters
MAX_WORDS = 200_000
LONGEST_WORD = 30  # characters
MIXER = np.uint64(0x9E3779B97F4A7C15)
HALF = np.uint64(32)  # half of a hash's 64 bits

# In scripts without spaces each letter counts as a word, since a run would be a whole sentence.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
LETTERS = rf"[[\p{{L}}\p{{M}}]--{UNSPACED}]+"
WORD = regex.compile(rf"{LETTERS}(?:['’]{LETTERS})*|{UNSPACED}", regex.VERSION1)


@dataclass(frozen=True, eq=False)
class SeenText:
    passages: Bytes  # the Bloom filter's bits
    stride: int
    documents: NDArray[np.uint32]  # sorted checksums
    words: frozenset[str]

    @property
    def shortest_passage(self) -> int:
        """The length in bytes of the shortest copied passage that can be detected.

        A passage that is at least `stride` bytes longer is always detected.
        """
        return WINDOW + (CHAIN - 1) * self.stride

    def gaps(self) -> list[str]:
        """Returns warnings about what this index misses because the corpus was too large."""
        gaps = []
        if self.stride > MIN_STRIDE:
            gaps.append(f"copied passages under {self.shortest_passage:,} bytes are missed")
        if len(self.documents) >= MAX_DOCUMENTS:
            gaps.append(f"only the first {MAX_DOCUMENTS:,} documents are recognised whole")
        if len(self.words) >= MAX_WORDS:
            gaps.append(f"only the first {MAX_WORDS:,} different words count as real")
        return gaps

    def recited(self, text: str) -> list[tuple[int, int]]:
        """Returns the (start, end) character ranges of `text` that occur in the training text.

        A range may miss up to `stride` - 1 bytes at each end of the copied passage.
        """
        data = np.frombuffer(text.encode(errors="replace"), np.uint8)
        if len(data) < self.shortest_passage:
            return []
        windows = sliding_window_view(data, WINDOW)
        starts = range(0, len(windows), LOOKUPS)
        found = np.concatenate([self._has(windows[start : start + LOOKUPS]) for start in starts])
        chains = sliding_window_view(found, (CHAIN - 1) * self.stride + 1)[:, :: self.stride]
        character_at = np.cumsum(data & 0xC0 != 0x80) - 1
        spans: list[tuple[int, int]] = []
        for first in np.flatnonzero(chains.all(axis=1)):
            start = int(character_at[first])
            end = int(character_at[first + self.shortest_passage - 1]) + 1
            if spans and start <= spans[-1][1]:
                start = spans.pop()[0]
            spans.append((start, end))
        return spans

    def _has(self, windows: Bytes) -> NDArray[np.bool_]:
        byte, mask = _bit_positions(windows, len(self.passages))
        return np.asarray((self.passages[byte] & mask).all(axis=1))

    def is_document(self, text: str) -> bool:
        checksum = np.uint32(_checksum(text))
        place = np.searchsorted(self.documents, checksum)
        return checksum in self.documents[place : place + 1]

    def has_word(self, word: str) -> bool:
        return _folded(word) in self.words

    def with_documents(self, documents: Iterable[str]) -> "SeenText":
        checksums = set(self.documents.tolist())
        _add_documents(checksums, documents)
        return replace(self, documents=np.array(sorted(checksums), np.uint32))

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        words = np.frombuffer(" ".join(sorted(self.words)).encode(), np.uint8)
        np.savez_compressed(
            file, passages=self.passages, stride=self.stride, documents=self.documents, words=words
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "SeenText":
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            seen = cls(
                passages=arrays["passages"].astype(np.uint8, casting="equiv").ravel(),
                stride=int(arrays["stride"]),
                documents=arrays["documents"].astype(np.uint32, casting="equiv").ravel(),
                words=frozenset(arrays["words"].tobytes().decode().split()),
            )
        if seen.stride < 1 or not len(seen.passages):
            raise ValueError("it has no passages")
        return seen


def remember(blocks: Iterable[str], size: int) -> SeenText:
    """Indexes a training text of about `size` bytes, in which END follows each document."""
    stride = max(MIN_STRIDE, math.ceil(size / MAX_WINDOWS))
    passages = np.zeros(size // stride * BITS_PER_WINDOW // 8 + WINDOW, np.uint8)
    documents: set[int] = set()
    words: set[str] = set()
    unhashed = b""  # from the next window's start on
    skip = 0  # bytes before that start, where the stride is longer than a window
    unfinished = ""  # the document that the last block ended in
    for block in blocks:
        unhashed += block.encode()
        used = skip + _add_passages(passages, unhashed[skip:], stride)
        skip = max(0, used - len(unhashed))
        unhashed = unhashed[used:]
        *finished, unfinished = (unfinished + block).split(END)
        unfinished = unfinished[: LONGEST_DOCUMENT + 1]  # enough to tell that it is too long
        _add_documents(documents, finished)
        _add_words(words, block)
    return SeenText(passages, stride, np.array(sorted(documents), np.uint32), frozenset(words))


def _add_passages(bits: Bytes, data: bytes, stride: int) -> int:
    """Adds windows of `data`, one starting every `stride` bytes, to the Bloom filter `bits`.

    Returns the offset at which the next window would start.
    """
    if len(data) < WINDOW:
        return 0
    windows = sliding_window_view(np.frombuffer(data, np.uint8), WINDOW)[::stride]
    np.bitwise_or.at(bits, *_bit_positions(windows, len(bits)))
    return len(windows) * stride


def _bit_positions(windows: Bytes, size: int) -> tuple[NDArray[np.uint64], Bytes]:
    """Returns the bits that each window sets in a Bloom filter of `size` bytes.

    The result is an array of byte indices and one of bit masks, both of shape (windows, PROBES).
    Saved models depend on this exact hash, so it must not change.
    """
    hashes = np.zeros(len(windows), np.uint64)
    for eight_bytes in np.ascontiguousarray(windows).view("<u8").T:
        hashes = _mixed(hashes ^ eight_bytes)
    numbered = np.add.outer(hashes, np.arange(PROBES, dtype=np.uint64))
    probes = _mixed(_mixed(numbered))
    byte, bit = np.divmod(probes % np.uint64(8 * size), np.uint64(8))
    return byte, np.uint8(1) << bit.astype(np.uint8)


def _mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    numbers = numbers * MIXER
    return numbers ^ (numbers >> HALF)


def _add_documents(checksums: set[int], documents: Iterable[str]) -> None:
    for document in documents:
        if len(checksums) == MAX_DOCUMENTS:
            return
        if len(document) <= LONGEST_DOCUMENT and document.strip():
            checksums.add(_checksum(document))


def _checksum(document: str) -> int:
    return zlib.crc32(document.strip().encode(errors="replace"))


def _add_words(words: set[str], text: str) -> None:
    if len(words) == MAX_WORDS:
        return
    distinct = " ".join(dict.fromkeys(text.replace(END, " ").split()))  # far less to search
    for word in WORD.findall(distinct):
        if len(word) <= LONGEST_WORD and len(words) < MAX_WORDS:
            words.add(_folded(word))


def _folded(word: str) -> str:
    return word.casefold().replace("’", "'")
