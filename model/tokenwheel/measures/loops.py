"""Find where a text gets stuck, whole or as it streams. It needs no model and no tokenizer.

The text is cut into words, numbers and marks, and one sum is kept. It rises where the last few were
said a moment ago, and falls where the text says something new. A high sum is a loop.
"""

import re
from collections import deque
from dataclasses import dataclass

WINDOW = 4000  # How many characters back a repeat is looked for.
LIMIT = 200  # The sum at which a text is stuck.
LAP = 120  # The most that one copy of a long phrase can add.
TOKEN = re.compile(r" ?(?:[A-Za-z\u00c0-\u0dff]{1,20}|[0-9]{1,20}|.)", re.DOTALL)


@dataclass(frozen=True)
class Loop:
    """Where a text is stuck. Positions count characters from the start of the text."""

    start: int
    """Where the repeating begins: `text[:start]` has said the phrase about once."""
    found_at: int
    """How many characters had been read when the loop was found."""
    phrase: str
    """What goes round."""


class LoopDetector:
    """Watches one text for a loop. The verdict does not depend on how the text is cut up."""

    def __init__(self) -> None:
        self.loop: Loop | None = None
        self._text = ""
        self._offset = 0
        self._read = 0
        self._tokens: deque[str] = deque(maxlen=4)
        self._seen: dict[tuple[str, ...], int] = {}
        self._sum = 0.0
        self._start = 0

    def feed(self, text: str) -> Loop | None:
        """Read the next chunk. Returns the first loop, from the chunk that shows it onwards."""
        if self.loop:
            return self.loop
        self._text += text
        for match in TOKEN.finditer(self._text, self._read - self._offset):
            if match.end() == len(self._text):
                break  # The next chunk may make this token longer.
            self._add(match.group())
            if self.loop:
                return self.loop
        surplus = max(0, self._read - self._offset - WINDOW)
        self._text = self._text[surplus:]
        self._offset += surplus
        return None

    def _add(self, token: str) -> None:
        self._read += len(token)
        self._tokens.append("0" if token[-1].isdigit() else token)
        gram = tuple(self._tokens)
        distance = self._read - self._seen.get(gram, -WINDOW)
        self._seen[gram] = self._read
        if len(self._seen) > 2 * WINDOW:
            self._seen = {key: at for key, at in self._seen.items() if self._read - at < WINDOW}
        if distance < WINDOW:
            self._sum += len(token) * min(1, LAP / distance)
        else:
            self._sum *= 0.7
            self._start = self._read
        if self._sum >= LIMIT:
            end = self._read - self._offset
            self.loop = Loop(self._start, self._read + 1, self._text[end - distance : end])


def find_loop(text: str) -> Loop | None:
    """The first loop in a whole text, or None."""
    return LoopDetector().feed(text)
