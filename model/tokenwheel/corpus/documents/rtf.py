"""Extracts the text that a word processor would show from an RTF file."""

# Control words for hidden text, deleted text, and a field's instruction, such as a link's address.
HIDING = ("v", "deleted", "fldinst")


def text_of(markup: str) -> str:
    from striprtf.striprtf import rtf_to_text

    if not markup.lstrip().startswith(r"{\rtf"):
        raise ValueError(r"it does not begin with {\rtf")
    text: str = rtf_to_text(_without_hidden(markup))  # type: ignore[no-untyped-call]
    # RTF writes a character such as an emoji as its two halves in UTF-16.
    return text.encode("utf-16", "surrogatepass").decode("utf-16")


def _without_hidden(markup: str) -> str:
    """Returns the RTF without its hidden and deleted text, which striprtf would keep."""
    from striprtf.striprtf import PATTERN, specialchars

    kept = []
    groups: list[frozenset[str]] = [frozenset()]  # the HIDING words active in each open group
    for token in PATTERN.finditer(markup):
        word, number, _, symbol, brace, _ = token.groups()
        if word in HIDING:
            groups[-1] = groups[-1] - {word} if number == "0" else groups[-1] | {word}
            kept.append("{}")  # so that the control word before it still ends here
            continue
        if brace == "{":
            groups.append(groups[-1])
        elif brace == "}" and len(groups) > 1:
            groups.pop()
        elif word == "plain":
            groups[-1] &= {"fldinst"}
        is_format = brace or symbol == "*" or (word and word != "u" and word not in specialchars)
        if is_format or not groups[-1]:
            kept.append(token[0])
    return "".join(kept)
