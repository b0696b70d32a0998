"""Encodes the training text as token ids, in memory or, for a large corpus, in a cached file."""

import hashlib
import itertools
import os
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenwheel.atomic import move, replacing
from tokenwheel.cache import WAY_OUT, cache_folder, keep_private
from tokenwheel.corpus.corpus import Corpus
from tokenwheel.errors import file_errors
from tokenwheel.progress import Progress, size_in_words
from tokenwheel.tokens.tokenizer import Tokenizer

Tokens = NDArray[np.unsignedinteger[Any]]
CACHED_FROM = 32_000_000  # bytes of text; less is encoded in a few seconds, so no copy is kept
LAYOUT = 1  # part of the cache key; increase it when the file format changes
CACHE_LIMIT = 4_000_000_000  # bytes; past it the files unused for longest are removed
HASH_DIGITS = 32
BLOCKS_AT_ONCE = 32  # keeps every core busy on 8 MB of text


def tokens_folder() -> Path:
    """Returns the cache folder for token files. It is private, since they hold the user's text."""
    return cache_folder("tokens", private=True)


def encode_corpus(corpus: Corpus, tokenizer: Tokenizer, progress: Progress) -> Tokens | Path:
    """Returns the token ids of the training text or, for a large corpus, a file that holds them."""
    if corpus.used_share * corpus.training_size >= CACHED_FROM:
        return token_file(corpus, tokenizer, progress)
    return np.concatenate(list(_encode(corpus, tokenizer, progress)))


def _dtype(tokenizer: Tokenizer) -> str:
    return "uint16" if len(tokenizer.pieces) <= 1 << 16 else "uint32"


def token_file(corpus: Corpus, tokenizer: Tokenizer, progress: Progress) -> Path:
    """Returns the path of a cached file with the training text's ids, and writes it if needed."""
    described = repr(
        (LAYOUT, corpus.sha256, corpus.held_out, corpus.used_share, tokenizer.definition)
    )
    key = hashlib.sha256(described.encode()).hexdigest()[:HASH_DIGITS]
    dtype = _dtype(tokenizer)
    folder = tokens_folder()
    with file_errors(folder, "written", WAY_OUT):
        path = next(filter(is_whole, folder.glob(f"{key}-*.{dtype}")), None)
        if path is None:
            _evict_old_files(folder)
            written = folder / f"{key}-{secrets.token_hex(6)}.{dtype}"
            with replacing(written, WAY_OUT) as partial, open(partial, "wb") as file:
                file.writelines(ids.tobytes() for ids in _encode(corpus, tokenizer, progress))
            path = move(written, written.with_stem(f"{key}-{_checksum(written)}"))
        path.touch()
        keep_private(path)
    return path


def is_whole(path: Path) -> bool:
    """Returns whether a token file exists and matches the checksum at the end of its name."""
    try:
        return path.stem.endswith(_checksum(path))
    except OSError:
        return False


def _checksum(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:HASH_DIGITS]


def open_tokens(tokens: Tokens | Path) -> Tokens:
    return np.memmap(tokens, tokens.suffix[1:], mode="r") if isinstance(tokens, Path) else tokens


def _encode(corpus: Corpus, tokenizer: Tokenizer, progress: Progress) -> Iterator[Tokens]:
    dtype = _dtype(tokenizer)
    blocks = corpus.training_blocks()
    total = corpus.used_share * corpus.training_size
    done = 0
    yield np.array([tokenizer.end_of_text], dtype)  # each document follows an end-of-text token
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while group := list(itertools.islice(blocks, BLOCKS_AT_ONCE)):
            if done:
                progress.advance("Tokenizing", done, total, size_in_words(done))
            yield from (ids.astype(dtype) for ids in pool.map(tokenizer.encode_documents, group))
            done += sum(len(block.encode()) for block in group)


def _evict_old_files(folder: Path) -> None:
    kept = 0
    with suppress(OSError):  # another run may be using or removing them
        for path in sorted(folder.glob("*.uint*"), key=lambda path: -path.stat().st_mtime):
            kept += path.stat().st_size
            if kept > CACHE_LIMIT:
                path.unlink()
