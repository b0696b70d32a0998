"""Whether a model's text is stuck in a loop, and in which part of it."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from tokenwheel.corpus.logs.messages import Turn
from tokenwheel.measures.continuations import Continuation
from tokenwheel.measures.loops import Loop, find_loop
from tokenwheel.result import Result

Part = Literal["thinking", "answer", "arguments", "turns"]
PLACES: dict[Part, str] = {
    "thinking": "in the thinking",
    "answer": "in the answer",
    "arguments": "in a tool call",
    "turns": "across turns",
}
LAPS = 6  # An agent may well poll five times for a result.
LONGEST_LAP = 4  # turns
SHORTEST_REPLY = 20  # characters; "Yes" may be the right answer to any number of questions

# A text is asked about for its row, for its group and for its marking.
_find_loop = functools.lru_cache(maxsize=4096)(find_loop)


class Stuck(Result):
    part: Part
    start: int  # the character of that part where the repeating begins
    phrase: str  # empty where an engine cut the text before the detector was sure


class LoopInPart(NamedTuple):
    """A loop, and the part of the model's output that contains it."""

    part: Part
    text: str  # the whole text of that part
    loop: Loop
    later_length: int = 0  # the number of characters in the parts after it


def where_stuck(text: Continuation) -> Stuck | None:
    if found := first_loop(text, _find_loop):
        return Stuck(part=found.part, start=found.loop.start, phrase=found.loop.phrase)
    return None


def first_loop(
    text: Continuation, find: Callable[[str, bool], Loop | None] = find_loop
) -> LoopInPart | None:
    """Returns the first part that is stuck, what was written there, and its loop."""
    parts: list[tuple[Part, str]] = [("thinking", text.thinking), ("answer", text.text)]
    parts += [("arguments", arguments) for arguments in text.calls]
    parts = [each for each in parts if each[1]] or [("answer", "")]
    for number, (part, written) in enumerate(parts, 1):
        # Only the part that was being written can have been cut off.
        if loop := find(written, text.finish == "length" and number == len(parts)):
            return LoopInPart(part, written, loop, sum(len(later) for _, later in parts[number:]))
    if text.finish == "loop":
        part, written = parts[-1]
        return LoopInPart(part, written, Loop(len(written), len(written), ""))
    if lap := repeated_turns(text.turns):
        return LoopInPart("turns", lap, Loop(0, len(lap), lap))
    return None


def repeated_turns(turns: Sequence[Turn]) -> str:
    """Returns one lap if the last turns go round, with the same results each time. Else ""."""
    for length in range(1, min(LONGEST_LAP, len(turns) // LAPS) + 1):
        run = turns[-length * LAPS :]
        goes_round = all(
            later.action == earlier.action and later.result in (earlier.result, None)
            for earlier, later in zip(run, run[length:], strict=False)
        )
        lap = run[-length:]
        if goes_round and any(turn.is_call or len(turn.action) >= SHORTEST_REPLY for turn in lap):
            return "\n".join(turn.action for turn in lap)
    return ""
