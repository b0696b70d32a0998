"""Extracts the visible text from a web page."""

import re
from typing import Any

import webencodings

DECLARED_ENCODING = re.compile(
    rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?\s*([\w.:-]+)""", re.IGNORECASE
)
HEAD_BYTES = 16_384  # the declaration is searched for in this many bytes
PAGE_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
# Only these CSS properties change which text is shown. Others would become runs of spaces.
TEXT_STYLES = ("display", "white-space")
UNSEEN_TAGS = ("template", "svg", "noscript")
# Drawn as a grid, a table would be mostly padding, with its columns' lines interleaved.
TABLE_TAGS = ("table", "caption", "tr", "td", "th")
OTHER_BLOCK_TAGS = ("dt", "dd", "section", "summary", "center", "hr")


def encoding_of(content: bytes, default: str) -> str:
    """Returns a page's encoding: `default` if that works, or else the one that the page declares.

    The declaration is the second choice, because it is often stale in a page that was saved again.
    """
    try:
        webencodings.decode(content, default, "strict")
    except UnicodeDecodeError:
        found = DECLARED_ENCODING.search(content[:HEAD_BYTES])
        if found and webencodings.lookup(found[1].decode()):
            return found[1].decode()
    return default


def text_of(markup: str) -> str:
    import lxml.html
    from inscriptis.html_engine import Inscriptis

    # A browser goes on after </html>, but this parser would stop there.
    markup = PAGE_END.sub("", markup)
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    page = lxml.html.document_fromstring(b"<html>" + markup.encode(), parser)  # lxml rejects b""
    if fatal := parser.error_log.filter_from_fatals():  # lxml silently drops the rest of the page
        raise ValueError(fatal[0].message.partition(",")[0])
    for element in [each for each in page.iterdescendants("*") if _is_unseen(each)]:
        element.drop_tree()
    for element in page.iter(*TABLE_TAGS, *OTHER_BLOCK_TAGS):
        element.tag = "div"
    lines = Inscriptis(page, _config()).get_text().split("\n")
    return re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, lines))).strip("\n")


def _is_unseen(element: Any) -> bool:
    is_hidden = "hidden" in element.attrib and element.get("hidden") != "until-found"
    # A script shows a hidden body once the page has loaded.
    return element.tag in UNSEEN_TAGS or (is_hidden and element.tag != "body")


def _config() -> Any:
    """Returns an inscriptis configuration that does not indent the text."""
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig
    from inscriptis.model.css import CssParse

    def apply_style(style: str, element: Any) -> None:
        for declaration in style.lower().split(";"):
            if declaration.strip().startswith(TEXT_STYLES):
                CssParse.attr_style(declaration.replace("!important", ""), element)

    css = CSS_PROFILES["strict"]
    config = ParserConfig(css=css | {"ul": css["div"], "ol": css["div"]})
    config.attribute_handler.attribute_mapping = {"style": apply_style}
    return config
