"""Removes folder names and held-out text from a result, since reports get shared."""

from collections import Counter
from pathlib import PurePath
from typing import Any

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.decoding.rules.specs import shell_line
from tokenwheel.result import Result

# The fields that hold prompts or generated text, which a report shows exactly as they are.
VERBATIM = "prompt", "prompts", "answers", "text", "texts", "thinking", "loops", "before", "after"
QUOTED_CHARACTERS = 20  # a model that repeats this much of the held-out text is quoting it
HIDDEN = "░"


def without_corpus(result: Comparison) -> Comparison:
    """Returns a copy of a comparison without the prompts and their human-written continuations.

    Wherever a generated text quotes that removed text, the quotation is masked.
    """
    result = result.model_copy(deep=True)
    held_out = list(result.prompts)
    for row in result.rows:
        if row.name == HUMAN:
            for number, text in zip(row.prompt_numbers, row.texts, strict=False):
                held_out[number] += text
            row.texts = []
            row.loops = []
    for row in result.rows:
        _hide_quotations(row, held_out)
    result.prompts = [""] * len(result.prompts)
    return result


def _hide_quotations(row: Row, held_out: list[str]) -> None:
    for at, number in enumerate(row.prompt_numbers):
        for texts in filter(None, (row.texts, row.thinking)):
            texts[at] = _hidden(texts[at], held_out[number])
        if row.loops and (loop := row.loops[at]):
            loop.phrase = _hidden(loop.phrase, held_out[number])


def _hidden(text: str, private: str) -> str:
    """Masks each long passage of `text` that also occurs in `private`.

    The text keeps its length, so that indices into it stay valid.
    """
    characters = list(text)
    for start in range(len(text) - QUOTED_CHARACTERS + 1):
        end = start + QUOTED_CHARACTERS
        if text[start:end] in private:
            characters[start:end] = HIDDEN * QUOTED_CHARACTERS
    return "".join(characters)


def display_names(paths: list[str]) -> dict[str, str]:
    """Maps each path to its file name, with just enough folders to tell it from the other paths."""
    distinct = {PurePath(path).parts for path in paths}
    endings = Counter(parts[at:] for parts in distinct for at in range(len(parts)))
    names = {}
    for path in sorted(paths, key=len, reverse=True):  # one path may contain another
        parts = PurePath(path).parts
        if unique := [parts[at:] for at in range(1, len(parts)) if endings[parts[at:]] == 1]:
            names[path] = str(PurePath(*unique[-1]))
    return names


def without_folders(value: Any, names: dict[str, str]) -> Any:
    """Returns a copy of `value` with each file path replaced by its short name from `names`.

    `value` is a result or a part of one. A path can turn up in any string, so all fields are
    searched, except for the prompts and generated texts that VERBATIM lists.
    """
    match value:
        case str():
            for path, name in names.items():
                value = value.replace(shell_line([path]), shell_line([name])).replace(path, name)
        case list():
            return [without_folders(each, names) for each in value]
        case dict():
            return {key: without_folders(value[key], names) for key in value}
        case Result():
            fields = {field: each for field, each in value if field not in VERBATIM}
            return value.model_copy(update=without_folders(fields, names))
    return value
