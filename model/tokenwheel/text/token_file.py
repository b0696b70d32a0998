"""The training text as a memory-mapped file of ids, cached by its content."""

import hashlib
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tokenwheel.atomic import PARTIAL, replacing
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.errors import file_errors
from tokenwheel.progress import Progress, size_in_words
from tokenwheel.text.corpus import Corpus
from tokenwheel.text.tokenizer import Tokenizer

Tokens = NDArray[np.unsignedinteger[Any]]
LAYOUT = 1  # raise it when the same text would give another file
CACHE_LIMIT = 4_000_000_000  # bytes; past it the files unused for longest are removed
ABANDONED_SECONDS = 24 * 3600  # a half-written file this old belongs to no running process
BLOCKS_AT_ONCE = 32  # keeps every core busy on 8 MB of text


def token_file(corpus: Corpus, tokenizer: Tokenizer, progress: Progress) -> Path:
    """Ids with end-of-text before the first document and after each one."""
    described = repr(
        (LAYOUT, corpus.sha256, corpus.held_out, corpus.used_share, tokenizer.definition)
    )
    name = hashlib.sha256(described.encode()).hexdigest()[:32]
    kind = "uint16" if len(tokenizer.pieces) <= 1 << 16 else "uint32"
    path = cache_folder("tokens") / f"{name}.{kind}"
    with file_errors(path.parent, "written", WAY_OUT):
        if not path.exists():
            _make_room(path.parent)
            _write(path, corpus, tokenizer, progress)
        path.touch()
    return path


def open_tokens(path: Path) -> Tokens:
    return np.memmap(path, path.suffix[1:], mode="r")


def _write(path: Path, corpus: Corpus, tokenizer: Tokenizer, progress: Progress) -> None:
    kind, blocks = path.suffix[1:], corpus.training_blocks()
    done, total = 0, corpus.used_share * corpus.training_size
    with (
        replacing(path, WAY_OUT) as partial,
        open(partial, "wb") as file,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        file.write(np.array([tokenizer.end_of_text], kind).tobytes())
        while group := list(itertools.islice(blocks, BLOCKS_AT_ONCE)):
            if done:
                progress.advance("Tokenizing", done, total, size_in_words(done))
            for ids in pool.map(tokenizer.encode_documents, group):
                file.write(ids.astype(kind).tobytes())
            done += sum(len(block.encode()) for block in group)


def _make_room(folder: Path) -> None:
    kept = 0
    with suppress(OSError):  # another run may be using or removing them
        for path in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime):
            kept += path.stat().st_size
            abandoned = time.time() - path.stat().st_mtime > ABANDONED_SECONDS
            if abandoned if path.suffix == PARTIAL else kept > CACHE_LIMIT:
                path.unlink()
