"""Downloads Tiny Shakespeare and TinyStories, verifies their checksums, and caches them."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass

from tokenwheel.atomic import write_whole
from tokenwheel.cache import WAY_OUT, cache_folder
from tokenwheel.corpus.editing import END_OF_TEXT
from tokenwheel.corpus.files import with_lf
from tokenwheel.errors import InputError, first_line

TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Download:
    url: str
    size: int
    sha256: str

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


SHAKESPEARE = Download(
    "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt",
    1_115_394,
    "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
)
TINYSTORIES = Download(
    "https://huggingface.co/datasets/roneneldan/TinyStories/resolve/"
    "f54c09fd23315a6f9c86f9dc80f725de7d8f9c64/TinyStoriesV2-GPT4-valid.txt",
    22_502_601,
    "6874bae9a4c1a4e7edcf0e53b86c17817e9cf881fc75ff2368da457b80c0585d",
)


def shakespeare() -> str:
    return _fetch(SHAKESPEARE, "shakespeare.txt").decode()


def tinystories() -> str:
    """Returns the text of TinyStories without its first story, which begins in mid-sentence."""
    _, _, rest = _fetch(TINYSTORIES, "tinystories.download").decode().partition(END_OF_TEXT)
    return with_lf(rest.lstrip())


def _fetch(download: Download, file: str) -> bytes:
    path = cache_folder("corpora") / file
    with suppress(OSError):  # a copy that cannot be read is fetched again, as a damaged one is
        if download.matches(content := path.read_bytes()):
            return content
    import http.client  # imported here, since it and ssl would slow the start of every command
    import urllib.request

    way_out = f"Save {download.url} yourself and give its path."
    try:
        with urllib.request.urlopen(download.url, timeout=TIMEOUT_SECONDS) as response:
            content = bytes(response.read(download.size))
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"{path.stem}: no download ({first_line(error)}). {way_out}") from error
    if not download.matches(content):
        raise InputError(f"{path.stem}: the download has the wrong checksum. {way_out}")
    write_whole(path, content, WAY_OUT)
    return content
