"""Guesses from a field's name whether a model wrote its text."""

import functools
import re

ID_KEYS = "custom_id", "id", "doc_id"  # a batch's results have the user's own id in custom_id
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # splits both snake_case and camelCase


def _with_plurals(words: str) -> frozenset[str]:
    return frozenset(word + ending for word in words.split() for ending in ("", "s"))


# A name that ends in one of these says that a model wrote the field.
REPLY = _with_plurals(
    "response resp completion output reply replies generation continuation prediction pred "
    "translation assistant"
)
# Such a field may be the model's, but beside a reply it is the question or the right answer.
NEUTRAL = _with_plurals("text content answer message target")
MODEL = REPLY | _with_plurals("model llm ai bot generated predicted")  # as in model_answer
# The model did not write such a field, even if its name ends as a reply's does: gold_output.
GIVEN = _with_plurals(
    "gold reference expected truth correct ideal human user request input history tool judge "
    "grader error"
)
# Such a field holds a prompt or metadata.
OTHER = _with_plurals(
    "prompt question query instruction system context source src title label choice option "
    "metadata id time timestamp date url path reasoning thinking"
)


@functools.lru_cache(maxsize=1024)
def kind_of_name(path: str) -> str:
    """Guesses from a field's name what the field holds.

    Returns "reply" (model output), "given" (input or a reference answer), "other" (a prompt or
    metadata), "neutral" (a name such as `text`) or "unknown".
    """
    words = [word.lower() for word in WORD.findall(path)] or [""]
    if GIVEN.intersection(words):
        return "given"
    if words[-1] in REPLY or (words[-1] in NEUTRAL and MODEL.intersection(words)):
        return "reply"
    if OTHER.intersection(words):
        return "other"
    return "neutral" if words[-1] in NEUTRAL else "unknown"
