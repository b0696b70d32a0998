"""Extracts the text from a PDF, and rejoins words that were hyphenated at the end of a line."""

import re
from collections.abc import Callable
from contextlib import closing

from tokenwheel.corpus.notices import first_few

ADDED_HYPHEN = re.compile("[\u2010\u00ad]\r\n")  # as browsers write where they split a word
# PDFium joins a line that ends in a hyphen to the next, and leaves one of these in its place.
JOIN = "[\x02\ufffe]"
SPLIT_WORD = re.compile(rf"(?<!\w)(\w*){JOIN}(?=(\w*))")


def text_of(content: bytes, remark: Callable[[str], None]) -> str:
    import pypdfium2

    pages = []
    blank = []
    with closing(pypdfium2.PdfDocument(content)) as pdf:
        for number, page in enumerate(pdf, 1):
            with closing(page):
                text = page.get_textpage().get_text_bounded()
            if text.strip():
                pages.append(ADDED_HYPHEN.sub("", text).rstrip() + "\n")
            else:
                blank.append(number)
    if pages and blank:
        which = "page" if len(blank) == 1 else "pages"
        remark(f"there is no text on {which} {first_few(blank)}. If it is a scan, run OCR on it.")
    return join_split_words("".join(pages))


def join_split_words(text: str) -> str:
    """Joins the words that were split across lines, keeping or dropping the hyphen of each.

    The spelling elsewhere in the text decides: "exam-ple" loses its hyphen if "example" occurs, and
    "well-known" keeps its hyphen if "well-known" occurs. In doubt, the hyphen is kept.
    """
    elsewhere = " ".join(word for word in text.lower().split() if not re.search(JOIN, word))
    words = set(re.findall(r"\w+", elsewhere))
    compounds = set(re.findall(r"(?<!\w)(\w+)-(?=(\w+))", elsewhere))
    # Typeset books hyphenate many words, but Microsoft Word by default hyphenates none.
    splits_words = any(head + tail in words for head, tail in SPLIT_WORD.findall(text.lower()))

    def joined(found: re.Match[str]) -> str:
        head, tail = map(str.lower, found.groups())
        if (head, tail) in compounds:
            keep_hyphen = True
        elif head + tail in words:
            keep_hyphen = False
        else:
            keep_hyphen = not splits_words or (head in words and tail in words)
        return found[1] + "-" if keep_hyphen else found[1]

    return SPLIT_WORD.sub(joined, text)
