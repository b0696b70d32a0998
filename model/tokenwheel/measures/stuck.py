"""Whether a model's text is stuck in a loop, and in which part of it."""

import functools
from typing import Literal

from tokenwheel.measures.continuations import Continuation
from tokenwheel.measures.loops import find_loop
from tokenwheel.result import Result

# A text is asked about for its row, for its group and for its marking.
_find_loop = functools.lru_cache(maxsize=4096)(find_loop)


class Stuck(Result):
    part: Literal["thinking", "answer"]
    start: int  # the character of that part where the repeating begins
    phrase: str  # empty where an engine cut the text before the detector was sure


def where_stuck(text: Continuation) -> Stuck | None:
    if loop := _find_loop(text.thinking):
        return Stuck(part="thinking", start=loop.start, phrase=loop.phrase)
    if loop := _find_loop(text.text):
        return Stuck(part="answer", start=loop.start, phrase=loop.phrase)
    if text.finish != "loop":
        return None
    if text.thinking and not text.text:
        return Stuck(part="thinking", start=len(text.thinking), phrase="")
    return Stuck(part="answer", start=len(text.text), phrase="")
