"""Pieces → text as they arrive: whole characters only, and nothing of a stop string."""

import codecs
from collections.abc import Sequence

Stop = Sequence[str]


class TextStream:
    def __init__(self, stop: Stop = ()) -> None:
        self.stop = stop
        self.stopped = False
        self._half = b""  # of a character; if the text ends here, it is never shown
        self._held = ""  # text that may yet turn out to begin a stop string

    def push(self, piece: bytes, last: bool = False) -> str:
        """The text that is now safe to show. After the `last` piece no text is held back."""
        pending = self._half + piece
        decoded, used = codecs.utf_8_decode(pending, "replace", False)
        self._half = pending[used:]
        if not self.stop:
            return decoded
        text = self._held + decoded
        # The stop string that is complete first wins, however the text was cut into pieces.
        if found := [(text.find(s) + len(s), text.find(s)) for s in self.stop if s in text]:
            self.stopped = True
            return text[: min(found)[1]]
        beginnings = (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in self.stop))
        safe = len(text) if last else next(beginnings, len(text))
        self._held = text[safe:]
        return text[:safe]
