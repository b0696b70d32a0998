"""The `manual` corpus: the prose of the reference manual that comes with Python."""

import re

CODE_OR_TABLE = re.compile(r"::=|>>>|[-=*~^]{4}|^\s*[|+#]|\S {4,}\S| #|^\s*\w+: ['\"(]", re.M)
SENTENCE = re.compile(r"(?:[*-] |\d+\. )?[(\"*“]*[A-Za-z_].*[.:?!][)\"”]*")
PLAIN_WORD = re.compile(r"[(*]?[A-Za-z’-]+[*).,;:]*")
MIN_WORDS = 5
MIN_PLAIN_FRACTION = 0.6  # of a paragraph's words; code that slipped through has fewer


def prose() -> str:
    """Returns the manual's paragraphs, one per line, without code, tables, headings or repeats."""
    from pydoc_data.topics import topics

    blocks = (block for name in sorted(topics) for block in re.split(r"\n\s*\n", topics[name]))
    paragraphs = (" ".join(block.split()) for block in blocks if not CODE_OR_TABLE.search(block))
    return "".join(f"{text}\n" for text in dict.fromkeys(filter(_is_prose, paragraphs)))


def _is_prose(paragraph: str) -> bool:
    words = paragraph.split()
    plain = sum(bool(PLAIN_WORD.fullmatch(word)) for word in words)
    long_enough = len(words) >= MIN_WORDS and plain >= MIN_PLAIN_FRACTION * len(words)
    return long_enough and bool(SENTENCE.fullmatch(paragraph))
