"""The flags that say how to read a corpus, which `train` and `eval` share."""

from typing import Annotated, Any

from tokenwheel.cli.options import option, typed

TextColumn = Annotated[
    str | None, option("The column that holds the text, or a path such as tweet.full_text.", "NAME")
]
Template = Annotated[
    str | None, option(r"A document from several fields: 'Q: {question}\nA: {answer}'.", "TEXT")
]
Records = Annotated[str | None, option("Which list of a JSON file holds the records.", "PATH")]
Lines = Annotated[bool, option("Each line is a document.", None, "--lines")]
Separator = Annotated[str | None, option(r"Ends a document; '\n\n' is a blank line.", "TEXT")]
Remove = Annotated[list[str] | None, option("Drop what matches; may be repeated.", "REGEX")]
Raw = Annotated[bool, option("Keep markup, and Project Gutenberg's licence.", None, "--raw")]


def with_line_ends(arguments: dict[str, Any]) -> dict[str, Any]:
    r"""Returns the arguments with each typed \n as a line end. A pattern reads its own."""
    texts = {name: arguments[name] for name in ("template", "separator")}
    return arguments | {name: typed(text) for name, text in texts.items() if text}
