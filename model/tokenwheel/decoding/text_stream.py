"""Pieces → text as they arrive: whole characters only, and nothing of a stop string."""

import codecs
from collections.abc import Sequence


class TextStream:
    def __init__(self, stop: Sequence[str] = ()) -> None:
        self.stop, self.stopped = stop, False
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""  # text that may yet turn out to begin a stop string

    def push(self, piece: bytes, last: bool = False) -> str:
        """The text that is now safe to show. After the `last` piece nothing is held back."""
        text = self._held + self._decoder.decode(piece, last)
        if not self.stop:
            return text
        # The stop string that is complete first wins, however the text was cut into pieces.
        if found := [(text.find(s) + len(s), text.find(s)) for s in self.stop if s in text]:
            self.stopped = True
            return text[: min(found)[1]]
        beginnings = (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self.stop))
        safe = len(text) if last else next(beginnings, len(text))
        self._held = text[safe:]
        return text[:safe]
