"""The two corpora that need no file: Python's own manual, and Tiny Shakespeare."""

import hashlib
import http.client
import re
import urllib.request
from contextlib import suppress
from pathlib import Path

from tokenwheel.atomic import write_whole
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.errors import InputError, first_line

SHAKESPEARE_URL = (
    "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt"
)
SHAKESPEARE_SHA256 = "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"
DOWNLOAD_SECONDS = 20
DOWNLOAD_LIMIT = 2_000_000  # the file has 1.1 MB

CODE_OR_TABLE = re.compile(r"::=|>>>|[-=*~^]{4}|^\s*[|+#]|\S {4,}\S| #|^\s*\w+: ['\"(]", re.M)
SENTENCE = re.compile(r"(?:[*-] |\d+\. )?[(\"*“]*[A-Za-z_].*[.:?!][)\"”]*")
PLAIN_WORD = re.compile(r"[(*]?[A-Za-z’-]+[*).,;:]*")
MIN_WORDS = 5
MIN_PLAIN_SHARE = 0.6  # of a paragraph's words; code that slipped through has fewer


def python_manual() -> str:
    """Its prose, a paragraph a line: no code, tables, headings or repeats."""
    from pydoc_data.topics import topics

    blocks = (block for name in sorted(topics) for block in re.split(r"\n\s*\n", topics[name]))
    paragraphs = (" ".join(block.split()) for block in blocks if not CODE_OR_TABLE.search(block))
    return "".join(f"{text}\n" for text in dict.fromkeys(filter(_is_prose, paragraphs)))


def _is_prose(paragraph: str) -> bool:
    words = paragraph.split()
    plain = sum(bool(PLAIN_WORD.fullmatch(word)) for word in words)
    long_enough = len(words) >= MIN_WORDS and plain >= MIN_PLAIN_SHARE * len(words)
    return long_enough and bool(SENTENCE.fullmatch(paragraph))


def shakespeare() -> Path:
    path = cache_folder("corpora") / "shakespeare.txt"
    with suppress(OSError):  # a copy that cannot be read is fetched again, as a damaged one is
        if _is_shakespeare(path.read_bytes()):
            return path
    way_out = f"Save {SHAKESPEARE_URL} yourself and give its path."
    try:
        with urllib.request.urlopen(SHAKESPEARE_URL, timeout=DOWNLOAD_SECONDS) as response:
            content = response.read(DOWNLOAD_LIMIT)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"shakespeare: no download ({first_line(error)}). {way_out}") from error
    if not _is_shakespeare(content):
        raise InputError(f"shakespeare: the download has the wrong checksum. {way_out}")
    write_whole(path, content, WAY_OUT)
    return path


def _is_shakespeare(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHAKESPEARE_SHA256
