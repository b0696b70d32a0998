"""Extracts the text from DOCX and EPUB files, which are both zip archives of XML."""

import io
import posixpath
import re
import urllib.parse
import zipfile
from collections.abc import Callable
from typing import Any

import webencodings

from tokenwheel.corpus.archives import problem_with
from tokenwheel.corpus.documents import html
from tokenwheel.progress import counted

MAX_MARKUP = 50_000_000  # bytes that are parsed; the tree takes many times as much memory
# Text that was deleted or moved away, a reading aid above a word, and the places of tab stops.
UNSEEN_IN_WORD = ("{*}del", "{*}moveFrom", "{*}rt", "{*}tabs")
WORD_MARKS = {"p": "\n\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "\u2011"}


class Package:
    """A zip archive in memory. The files read from it may total at most MAX_MARKUP bytes."""

    def __init__(self, content: bytes) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(content))
        self.names = set(self.archive.namelist())
        self.unpacked = 0

    def read(self, path: str) -> bytes:
        entry = self.archive.getinfo(posixpath.normpath(path).lstrip("/"))
        if problem := problem_with([entry], MAX_MARKUP, self.unpacked):
            raise ValueError(problem)
        self.unpacked += entry.file_size
        return self.archive.read(entry)

    def xml(self, path: str) -> Any:
        from lxml import etree

        return etree.fromstring(self.read(path), etree.XMLParser(resolve_entities=False))


def epub_text(content: bytes, remark: Callable[[str], None]) -> str:
    book = Package(content)
    index_path = book.xml("META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    index = book.xml(index_path)
    places = {item.get("id"): item.get("href") for item in index.iterfind(".//{*}item")}
    spine = dict.fromkeys(places[ref.get("idref")] for ref in index.iterfind(".//{*}itemref"))
    chapters = []
    for place in spine:
        page = book.read(posixpath.join(posixpath.dirname(index_path), urllib.parse.unquote(place)))
        try:
            markup, _ = webencodings.decode(page, html.encoding_of(page, "utf-8"), "strict")
        except UnicodeDecodeError as error:
            raise ValueError("a chapter is not text; the book may be copy-protected") from error
        chapters.append(html.text_of(markup))
    return "".join(chapter + "\n\n" for chapter in chapters if chapter)


def docx_text(content: bytes, remark: Callable[[str], None]) -> str:
    """Returns the visible text of a Word document, followed by its footnotes and endnotes.

    Tracked changes are treated as accepted.
    """
    package = Package(content)
    notes = [path for path in ("word/footnotes.xml", "word/endnotes.xml") if path in package.names]
    parts = [package.xml(path) for path in (_main_part(package), *notes)]
    hidden_styles = _hidden_styles(package)
    for part in parts:
        _drop_unseen(part, hidden_styles)
    if symbols := sum(len(part.findall(".//{*}sym")) for part in parts):
        remark(f"left out {counted(symbols, 'character')} of a symbol font.")
    text = "".join(map(_word_text, parts))
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")


def _main_part(package: Package) -> str:
    if "_rels/.rels" in package.names:
        for link in package.xml("_rels/.rels"):
            if link.get("Type", "").endswith("/officeDocument"):
                return str(link.get("Target"))
    return "word/document.xml"


def _hidden_styles(package: Package) -> set[str]:
    if "word/styles.xml" not in package.names:
        return set()
    styles = package.xml("word/styles.xml").iterfind("{*}style")
    return {_attribute(style, "styleId") for style in styles if _is_hidden(style, set())}


def _drop_unseen(part: Any, hidden_styles: set[str]) -> None:
    from lxml import etree

    etree.strip_elements(part, *UNSEEN_IN_WORD)
    # A text box or an emoji is stored twice: for new programs, and as a fallback for old ones.
    twice = [fallback.getparent() for fallback in part.iter("{*}Fallback")]
    for alternatives in twice:
        etree.strip_elements(alternatives, "{*}Choice")
    for paragraph in list(part.iter("{*}p")):
        if _style(paragraph, "{*}pPr/{*}pStyle") in hidden_styles:
            paragraph.clear()
    for run in list(part.iter("{*}r")):
        if _is_hidden(run, hidden_styles):
            run.clear()


def _is_hidden(run: Any, hidden_styles: set[str]) -> bool:
    if (switch := run.find("{*}rPr/{*}vanish")) is not None:
        return _attribute(switch, "val") not in ("0", "false", "off")
    return _style(run, "{*}rPr/{*}rStyle") in hidden_styles


def _style(element: Any, path: str) -> str | None:
    style = element.find(path)
    return None if style is None else _attribute(style, "val")


def _attribute(element: Any, name: str) -> str:
    """Returns an XML attribute, using the element's namespace because DOCX files vary in theirs."""
    namespace = element.tag.rpartition("}")[0]
    return str(element.get(f"{namespace}}}{name}", ""))


def _word_text(part: Any) -> str:
    from lxml import etree

    texts = []
    tags = [f"{{*}}{name}" for name in ("t", *WORD_MARKS)]
    for event, element in etree.iterwalk(part, events=("start", "end"), tag=tags):
        name = element.tag.rpartition("}")[2]
        # A paragraph breaks the text at both ends, since a text box puts one inside another.
        if event == "start" or name == "p":
            texts.append(WORD_MARKS.get(name) or element.text or "")
    return "".join(texts)
