"""Finds the end of the first sentence in a text that arrives in chunks."""

import regex  # type: ignore[import-untyped]

CLOSERS = r"""[\p{Pe}\p{Pf}\p{Pi}"'*_]*"""  # “ and « close a quotation in German
ABBREVIATIONS = "Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|vs|cf|e\\.g|i\\.e"
# A sentence ends only once the next character is known, since that may be the 1 of 3.14 or a quote.
END = regex.compile(
    rf"(?!(?<=\b(?:{ABBREVIATIONS}|(?!I)\p{{Lu}}))\.)[\p{{STerm}}]{CLOSERS}(?=\s)"
    rf"|[。！？｡][\p{{Pe}}\p{{Pf}}]*(?=[^\p{{STerm}}\p{{Pe}}\p{{Pf}}])"  # noqa: RUF001
)
LOOK_BACK = 16  # how many earlier characters the pattern needs to see


def sentence_end(earlier: str, new: str) -> int | None:
    """Returns the offset in `new` at which a sentence ends, or None. `earlier` precedes `new`."""
    text = earlier + new
    ends = (found.end() for found in END.finditer(text) if found.end() >= len(earlier))
    end = next(ends, None)
    return None if end is None else end - len(earlier)
