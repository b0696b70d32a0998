"""Leaves out the header and licence that Project Gutenberg puts around a book."""

import re
from collections.abc import Iterator

from tokenwheel.corpus.files import File, lines_of, name_of
from tokenwheel.corpus.notices import Notices
from tokenwheel.errors import spelled

MARKER = r"^[ \t]*\*{{3}}\s?{}\sOF\s(?:THE\s|THIS\s)?(?:COPYRIGHTED\s)?PROJECT\sGUTENBERG"
BOOK_START = re.compile(MARKER.format("START"), re.IGNORECASE | re.MULTILINE)
BOOK_END = re.compile(MARKER.format("END"), re.IGNORECASE)


def is_book(start: str) -> bool:
    return bool(BOOK_START.search(start))


def between_markers(chunks: Iterator[str], source: File, notices: Notices) -> Iterator[str]:
    way_out = f"{spelled('raw', True)} keeps them"
    notices.remark(name_of(source), f"left out Project Gutenberg's header and licence; {way_out}.")
    inside = False
    wrapped = False  # a long title carries the marker on to the next line
    for line in lines_of(chunks, source):
        closes = line.rstrip().endswith("***")
        if BOOK_START.match(line):
            inside = True
            wrapped = not closes
            continue
        if BOOK_END.match(line):
            inside = False
        elif inside and not (wrapped and closes):
            yield line
        wrapped = False
