"""Finds loops in a model's whole output: its thinking, answer, tool calls and earlier turns."""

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
LAPS = 6  # Turns must repeat this often to be a loop, since an agent may well poll five times.
LONGEST_LAP = 4  # the most turns in one cycle
SHORTEST_REPLY = 20  # characters; "Yes" may be the right answer to any number of questions

# A comparison checks each text several times: for its row, for its group, and to highlight it.
_find_loop = functools.lru_cache(maxsize=4096)(find_loop)


class Stuck(Result):
    part: Part
    start: int  # the character of that part where the repeating begins
    phrase: str  # empty where an engine cut the text before the detector was sure


class LoopInPart(NamedTuple):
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
    """Returns the first loop in a model's output, or None.

    It searches the thinking, the answer and the tool calls, and then looks for repeated chat turns.
    """
    parts: list[tuple[Part, str]] = [("thinking", text.thinking), ("answer", text.text)]
    parts += [("arguments", arguments) for arguments in text.calls]
    parts = [each for each in parts if each[1]] or [("answer", "")]
    for number, (part, written) in enumerate(parts, 1):
        # Only the part that was being written can have been cut off.
        if loop := find(written, text.finish == "length" and number == len(parts)):
            return LoopInPart(part, written, loop, sum(len(later) for _, later in parts[number:]))
    if text.finish == "loop":  # The engine itself stopped the text for looping.
        part, written = parts[-1]
        return LoopInPart(part, written, Loop(len(written), len(written), ""))
    if lap := repeated_turns(text.turns):
        return LoopInPart("turns", lap, Loop(0, len(lap), lap))
    return None


def repeated_turns(turns: Sequence[Turn]) -> str:
    """Returns the text of one cycle if an agent's last turns repeat, and otherwise ""."""
    for length in range(1, min(LONGEST_LAP, len(turns) // LAPS) + 1):
        run = turns[-length * LAPS :]
        repeats = all(
            later.action == earlier.action and later.result in (earlier.result, None)
            for earlier, later in zip(run, run[length:], strict=False)
        )
        lap = run[-length:]
        if repeats and any(turn.is_call or len(turn.action) >= SHORTEST_REPLY for turn in lap):
            return "\n".join(turn.action for turn in lap)
    return ""
