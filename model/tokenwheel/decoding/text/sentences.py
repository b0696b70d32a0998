"""Where the first sentence of a growing text ends."""

import regex  # type: ignore[import-untyped]

CLOSERS = r"""[\p{Pe}\p{Pf}\p{Pi}"'*_]*"""  # “ and « close a quotation in German
ABBREVIATIONS = "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|cf|e\\.g|i\\.e"
# Only the character after the mark can tell: 3.14 goes on, and so does a closing quote.
END = regex.compile(
    rf"(?!(?<=\b(?:{ABBREVIATIONS}|(?!I)\p{{Lu}}))\.)[\p{{STerm}}]{CLOSERS}(?=\s)"
    rf"|[。！？｡][\p{{Pe}}\p{{Pf}}]*(?=[^\p{{STerm}}\p{{Pe}}\p{{Pf}}])"  # noqa: RUF001
)
LOOK_BACK = 16  # characters


def sentence_end(earlier: str, new: str) -> int | None:
    """How many characters of `new` finish a sentence, if it shows that one has ended."""
    text = earlier + new
    ends = (found.end() for found in END.finditer(text) if found.end() >= len(earlier))
    end = next(ends, None)
    return None if end is None else end - len(earlier)
