"""The training text as a memory-mapped file of ids, cached by its content and checked."""

import hashlib
import itertools
import os
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenwheel.atomic import PARTIAL, move
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.corpus.corpus import Corpus
from tokenwheel.errors import file_errors
from tokenwheel.progress import Progress, size_in_words
from tokenwheel.tokens.tokenizer import Tokenizer

Tokens = NDArray[np.unsignedinteger[Any]]
LAYOUT = 1  # raise it when the same text would give another file
CACHE_LIMIT = 4_000_000_000  # bytes; past it the files unused for longest are removed
ABANDONED_SECONDS = 24 * 3600  # a half-written file this old belongs to no running process
HASH_DIGITS = 32
BLOCKS_AT_ONCE = 32  # keeps every core busy on 8 MB of text


def token_file(corpus: Corpus, tokenizer: Tokenizer, progress: Progress) -> Path:
    """Returns a file of ids, with end-of-text before the first document and after each one."""
    described = repr(
        (LAYOUT, corpus.sha256, corpus.held_out, corpus.used_share, tokenizer.definition)
    )
    key = hashlib.sha256(described.encode()).hexdigest()[:HASH_DIGITS]
    kind = "uint16" if len(tokenizer.pieces) <= 1 << 16 else "uint32"
    folder = cache_folder("tokens")
    with file_errors(folder, "written", WAY_OUT):
        path = next(filter(is_whole, folder.glob(f"{key}-*.{kind}")), None)
        if path is None:
            _make_room(folder)
            path = _write(folder, key, kind, _encode(corpus, tokenizer, progress))
        path.touch()
    return path


def is_whole(path: Path) -> bool:
    """Says whether a token file is there, with the content whose checksum ends its name."""
    try:
        return path.stem.endswith(_checksum(path))
    except OSError:
        return False


def _checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:HASH_DIGITS]


def open_tokens(path: Path) -> Tokens:
    return np.memmap(path, path.suffix[1:], mode="r")


def _write(folder: Path, key: str, kind: str, blocks: Iterator[NDArray[Any]]) -> Path:
    partial = folder / f".{secrets.token_hex(6)}{PARTIAL}"
    try:
        with open(partial, "wb") as file:
            for ids in blocks:
                file.write(ids.astype(kind).tobytes())
        return move(partial, folder / f"{key}-{_checksum(partial)}.{kind}")
    finally:
        partial.unlink(missing_ok=True)


def _encode(corpus: Corpus, tokenizer: Tokenizer, progress: Progress) -> Iterator[NDArray[Any]]:
    blocks = corpus.training_blocks()
    total = corpus.used_share * corpus.training_size
    done = 0
    yield np.array([tokenizer.end_of_text])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while group := list(itertools.islice(blocks, BLOCKS_AT_ONCE)):
            if done:
                progress.advance("Tokenizing", done, total, size_in_words(done))
            yield from pool.map(tokenizer.encode_documents, group)
            done += sum(len(block.encode()) for block in group)


def _make_room(folder: Path) -> None:
    kept = 0
    with suppress(OSError):  # another run may be using or removing them
        for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime):
            kept += path.stat().st_size
            if path.suffix == PARTIAL:
                unwanted = time.time() - path.stat().st_mtime > ABANDONED_SECONDS
            else:
                unwanted = kept > CACHE_LIMIT
            if unwanted:
                path.unlink()
