"""The text of documents and subtitles. Each reader imports its own library, when it is used."""

import html
import importlib.util
import io
import itertools
import posixpath
import re
import urllib.parse
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import webencodings

from tokenwheel.corpus.archives import problem_with
from tokenwheel.corpus.binary import UnreadableError
from tokenwheel.corpus.files import File, decoded, kind_of, open_bytes, read_chunks, with_lf
from tokenwheel.corpus.notices import Notices
from tokenwheel.errors import first_line
from tokenwheel.progress import size_in_words

LIBRARIES = ("inscriptis", "lxml", "mammoth", "pypdfium2", "pysubs2", "striprtf", "webvtt")
INSTALL = 'In tokenwheel\'s checkout, run: pip install ".[documents]"'
MAX_DOCUMENT = 500_000_000  # bytes of a PDF, DOCX or EPUB, which is held in memory
MAX_MARKUP = 50_000_000  # of it is parsed at once; the tree takes many times as much memory
MARKUP_PARTS = (".xml", ".rels", ".opf", ".html", ".htm", ".xhtml")
BLOCK_TAGS = (
    "table",
    "caption",
    "tr",
    "td",
    "th",
    "dt",
    "dd",
    "section",
    "summary",
    "center",
    "hr",
)
# A printer's hyphen at a line's end, or the mark that PDFium leaves where it has joined the word.
SPLIT_WORD = re.compile("[\u2010\u00ad]\r\n|[\x02\ufffe]")
SOFT_HYPHEN = "\u00ad"  # unseen, but it would cut a word into other pieces
WORD_TIME = re.compile(r"<\d[\d:.]+>")


def extra_is_installed() -> bool:
    try:
        return all(importlib.util.find_spec(name) for name in LIBRARIES)
    except (ImportError, ValueError):
        return False


def html_text(markup: str) -> str:
    import lxml.html  # type: ignore[import-untyped]
    from inscriptis import css_profiles, html_engine  # type: ignore[import-untyped]
    from inscriptis.model.config import ParserConfig  # type: ignore[import-untyped]

    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    page = lxml.html.document_fromstring(markup.encode() or b"<p>", parser)
    if fatal := parser.error_log.filter_from_fatals():  # it would drop the rest in silence
        raise ValueError(fatal[0].message.partition(",")[0])
    for element in list(page.iter("template", "svg", "noscript")):
        element.drop_tree()
    # Drawn as a grid, a table would be mostly padding, with its columns' lines interleaved.
    for element in page.iter(*BLOCK_TAGS):
        element.tag = "div"
    config = ParserConfig(css=css_profiles.CSS_PROFILES["strict"])
    text = html_engine.Inscriptis(page, config).get_text()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, text.split("\n")))).strip("\n")


def rtf_text(markup: str) -> str:
    from striprtf.striprtf import rtf_to_text

    if not markup.lstrip().startswith(r"{\rtf"):
        raise ValueError(r"it does not begin with {\rtf")
    text: str = rtf_to_text(markup)  # type: ignore[no-untyped-call]
    # RTF writes a character such as an emoji as its two halves in UTF-16.
    return text.encode("utf-16", "surrogatepass").decode("utf-16")


def srt_text(markup: str) -> str:
    import pysubs2

    cues = pysubs2.SSAFile.from_string(markup, format_="srt")
    return _spoken([cue.plaintext for cue in cues], rolling=False)


def vtt_text(markup: str) -> str:
    import webvtt

    cues = [html.unescape(cue.text) for cue in webvtt.from_string(markup.lstrip()).captions]
    return _spoken(cues, rolling=bool(WORD_TIME.search(markup)))


def _spoken(cues: list[str], rolling: bool) -> str:
    """Joins the cues' lines. Captions that roll up the screen repeat each, and once will do."""
    if not cues:
        raise ValueError("it has no cues")
    lines = [line.strip() for cue in cues for line in cue.split("\n") if line.strip()]
    if rolling:
        lines = [line for line, _ in itertools.groupby(lines)]
    return "\n".join(lines)


def pdf_parts(content: bytes) -> Iterator[str]:
    import pypdfium2  # type: ignore[import-untyped]

    with closing(pypdfium2.PdfDocument(content)) as pdf:
        for page in pdf:
            with closing(page):
                text = page.get_textpage().get_text_bounded()
            yield SPLIT_WORD.sub("", text).rstrip() + "\n"


def docx_parts(content: bytes) -> Iterator[str]:
    import mammoth  # type: ignore[import-untyped]

    _package(content).close()
    page = mammoth.convert_to_html(
        io.BytesIO(content), convert_image=lambda _: [], include_embedded_style_map=False
    )
    # It ends each footnote with an arrow that links back.
    yield html_text(re.sub(r' <a href="#\w+note-ref-\d+">↑</a>', "", page.value))


def epub_parts(content: bytes) -> Iterator[str]:
    """Yields the chapters in the order of the book's spine."""
    with _package(content) as book:
        container = _xml(book.read("META-INF/container.xml"))
        index_path = container.find(".//{*}rootfile").get("full-path")
        index = _xml(book.read(index_path))
        places = {item.get("id"): item.get("href") for item in index.iterfind(".//{*}item")}
        chapters = dict.fromkeys(
            places[ref.get("idref")] for ref in index.iterfind(".//{*}itemref")
        )
        for chapter in chapters:
            path = posixpath.join(posixpath.dirname(index_path), urllib.parse.unquote(chapter))
            try:
                markup, _ = webencodings.decode(
                    book.read(posixpath.normpath(path)), "utf-8", "strict"
                )
            except UnicodeDecodeError as error:
                raise ValueError("a chapter is not text; the book may be copy-protected") from error
            if text := html_text(markup):
                yield text + "\n\n"


def _package(content: bytes) -> zipfile.ZipFile:
    package = zipfile.ZipFile(io.BytesIO(content))
    entries = package.infolist()
    markup = [entry for entry in entries if entry.filename.lower().endswith(MARKUP_PARTS)]
    if problem := problem_with(markup, MAX_MARKUP) or problem_with(entries, MAX_DOCUMENT):
        raise ValueError(problem)
    return package


def _xml(content: bytes) -> Any:
    from lxml import etree

    return etree.fromstring(content, etree.XMLParser(resolve_entities=False))


# Formats that are text with markup in it, and so can also be read as they are.
MARKUP: dict[str, Callable[[str], str]] = {
    ".html": html_text,
    ".htm": html_text,
    ".xhtml": html_text,
    ".rtf": rtf_text,
    ".srt": srt_text,
    ".vtt": vtt_text,
}
BINARY: dict[str, Callable[[bytes], Iterator[str]]] = {
    ".pdf": pdf_parts,
    ".docx": docx_parts,
    ".epub": epub_parts,
}


def is_document(source: File) -> bool:
    return kind_of(source) in MARKUP or kind_of(source) in BINARY


def read_document(source: File, encoding: str, raw: bool, notices: Notices) -> Iterator[str]:
    if kind_of(source) in BINARY:
        yield _binary_text(source)
    elif raw:
        yield from read_chunks(source, encoding)
    else:
        yield _markup_text(source, encoding, notices)


def _markup_text(source: File, encoding: str, notices: Notices) -> str:
    content = _content(source, MAX_MARKUP)
    if kind_of(source) == ".rtf":
        content = content.rstrip(b"\0")  # WordPad ends its files with one
    markup = "".join(decoded([content], source, encoding))
    try:
        with _converting(source):
            return _plain(MARKUP[kind_of(source)](markup))
    except UnreadableError as error:
        notices.remark(source, f"read as plain text, with any markup, since {error.reason}")
        return markup


def _binary_text(source: File) -> str:
    content = _content(source, MAX_DOCUMENT)
    with _converting(source):
        text = _plain("".join(part for part in BINARY[kind_of(source)](content) if part.strip()))
    if not text.strip():
        raise UnreadableError(source, "there is no text in it. If it is a scan, run OCR on it.")
    return text


def _content(source: File, limit: int) -> bytes:
    with open_bytes(source) as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise UnreadableError(source, f"larger than the limit of {size_in_words(limit)}. Split it.")
    return content


def _plain(text: str) -> str:
    return with_lf(text).replace("\0", "").replace(SOFT_HYPHEN, "")


@contextmanager
def _converting(source: File) -> Iterator[None]:
    kind = kind_of(source)[1:].upper()
    try:
        yield
    except ImportError as error:
        raise UnreadableError(source, f"reading {kind} needs {error.name}. {INSTALL}") from error
    except Exception as error:  # each library has errors of its own for a damaged file
        raise UnreadableError(
            source, f"it cannot be read as {kind} ({first_line(error)}). Save it again, or as text."
        ) from error
