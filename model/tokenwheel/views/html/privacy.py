"""A report is made to be sent, so it leaves out the user's folders and the user's own text."""

from typing import Any

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import HUMAN, Row
from tokenwheel.decoding.rules.specs import shell_line
from tokenwheel.progress import without_folder
from tokenwheel.result import Result

# These fields name no file.
AS_WRITTEN = "prompt", "prompts", "answers", "text", "texts", "thinking", "loops", "harmful"
QUOTED_CHARACTERS = 20  # a model that repeats this much of the held-out text is quoting it
HIDDEN = "░"


def without_corpus(result: Comparison) -> Comparison:
    """Returns a copy without the prompts, the reference text, or what a model quotes of them."""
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
    """The text keeps its length, so that a loop is still marked in the right place."""
    characters = list(text)
    for start in range(len(text) - QUOTED_CHARACTERS + 1):
        end = start + QUOTED_CHARACTERS
        if text[start:end] in private:
            characters[start:end] = HIDDEN * QUOTED_CHARACTERS
    return "".join(characters)


def without_folders(value: Any, paths: list[str]) -> Any:
    """A copy of a result, or of a part of one, with these paths shortened wherever they stand."""
    match value:
        case str():
            for path in sorted(paths, key=len, reverse=True):
                short = without_folder(path, paths)
                value = value.replace(shell_line([path]), shell_line([short])).replace(path, short)
        case list():
            return [without_folders(each, paths) for each in value]
        case dict():
            return {key: without_folders(value[key], paths) for key in value}
        case Result():
            fields = {name: each for name, each in value if name not in AS_WRITTEN}
            return value.model_copy(update=without_folders(fields, paths))
    return value
