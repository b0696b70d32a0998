"""The readers for formats in which a file is one document, such as HTML and PDF.

To add a format, write a function that returns its text, and enter it in MARKUP or BINARY. The
function should import its library when it is called. It may raise any error for a damaged file.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.documents import html, packages, pdf, rtf, subtitles
from tokenwheel.corpus.files import File, decoded, kind_of, read_bytes, read_chunks, with_lf
from tokenwheel.corpus.notices import Notices
from tokenwheel.errors import first_line

# These take the file's text. With --raw they are not used, and the markup stays.
MARKUP: dict[str, Callable[[str], str]] = {
    ".html": html.text_of,
    ".htm": html.text_of,
    ".xhtml": html.text_of,
    ".rtf": rtf.text_of,
    ".srt": subtitles.srt_text,
    ".vtt": subtitles.vtt_text,
}
# These take the file's bytes, and a function to call with a remark for the user.
BINARY: dict[str, Callable[[bytes, Callable[[str], None]], str]] = {
    ".pdf": pdf.text_of,
    ".docx": packages.docx_text,
    ".epub": packages.epub_text,
}
SOFT_HYPHEN = "\u00ad"  # invisible, but it would change how a word is tokenized


def is_document(source: File) -> bool:
    return kind_of(source) in MARKUP or kind_of(source) in BINARY


def read_document(source: File, encoding: str, raw: bool, notices: Notices) -> Iterator[str]:
    if kind_of(source) in BINARY:
        yield _binary_text(source, notices)
    elif kind_of(source) in MARKUP and not raw:
        yield _markup_text(source, encoding, notices)
    else:
        yield from read_chunks(source, encoding)


def _markup_text(source: File, encoding: str, notices: Notices) -> str:
    convert = MARKUP[kind_of(source)]
    content = read_bytes(source, packages.MAX_MARKUP)
    if convert is html.text_of:
        encoding = html.encoding_of(content, encoding)
    if convert is rtf.text_of:
        content = content.rstrip(b"\0")  # WordPad ends its files with a NUL
    markup = "".join(decoded([content], source, encoding))
    try:
        with converting(source):
            return _plain(convert(markup))
    except UnreadableError as error:
        notices.remark(source, f"read as plain text, with any markup, since {error.reason}")
        return markup


def _binary_text(source: File, notices: Notices) -> str:
    content = read_bytes(source)
    with converting(source):
        text = BINARY[kind_of(source)](content, functools.partial(notices.remark, source))
    if not text.strip():
        raise UnreadableError(source, "there is no text in it. If it is a scan, run OCR on it.")
    return _plain(text)


def _plain(text: str) -> str:
    return with_lf(text).replace("\0", "").replace(SOFT_HYPHEN, "")


@contextmanager
def converting(source: File) -> Iterator[None]:
    kind = kind_of(source)[1:].upper()
    try:
        yield
    except ImportError as error:
        install = 'In tokenwheel\'s checkout, run: pip install -e ".[documents]"'
        raise UnreadableError(source, f"reading {kind} needs {error.name}. {install}") from error
    except Exception as error:  # each library has errors of its own for a damaged file
        raise UnreadableError(
            source, f"it cannot be read as {kind} ({first_line(error)}). Save it again, or as text."
        ) from error
