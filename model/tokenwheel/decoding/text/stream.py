"""Decodes tokens into text as they arrive, and detects the conditions that stop a text."""

import codecs
import copy
from collections.abc import Sequence
from enum import Enum
from typing import Self


class Ending(Enum):
    """A condition that ends a text early, other than a stop string."""

    SENTENCE = "after the first sentence, keeping its mark"
    LOOP = "with the token at which a loop is found"


Stop = Sequence[str | Ending]


class TextStream:
    """Decodes tokens one at a time, holding back partial characters and partial stop strings."""

    def __init__(self, stop: Stop = ()) -> None:
        self.stop_at(stop)
        self.stopped = False
        self.looping = False
        self._partial = b""  # the bytes of an incomplete character, dropped if the text ends here
        self._held = ""  # text that may yet turn out to begin a stop string
        self._shown = ""  # the last few characters, while looking for a sentence's end

    def stop_at(self, stop: Stop) -> None:
        self.stop = stop
        self._detector = None
        if Ending.LOOP in stop:
            from tokenwheel.measures.loops import LoopDetector  # its patterns are slow to compile

            self._detector = LoopDetector()

    def fork(self) -> Self:
        """Returns a copy of this stream for a new beam of a beam search.

        The copy does not detect loops, because only the search's final text is checked for them.
        """
        clone = copy.copy(self)
        clone._detector = None
        return clone

    def push(self, token: bytes, last: bool = False) -> str:
        """Adds a token's bytes, and returns the new text that can be shown.

        `last` marks the final token, which also releases any text that was being held back.
        """
        pending = self._partial + token
        text, used = codecs.utf_8_decode(pending, "replace", False)
        self._partial = pending[used:]
        if not self.stop:
            return text
        if Ending.SENTENCE in self.stop:
            text = self._up_to_sentence_end(text)
        shown = self._up_to_stop_string(text, last or self.stopped)
        if self._detector and not self.stopped and self._detector.feed(text):
            self.looping = True
            return shown + self._held
        return shown

    def _up_to_sentence_end(self, text: str) -> str:
        from tokenwheel.decoding.text import sentences

        end = sentences.sentence_end(self._shown, text)
        self._shown = (self._shown + text)[-sentences.LOOK_BACK :]
        self.stopped = end is not None
        return text[:end]

    def _up_to_stop_string(self, new: str, last: bool) -> str:
        text = self._held + new
        stops = [stop for stop in self.stop if isinstance(stop, str)]
        # The stop string that is complete first wins, however the text was split into tokens.
        if found := [(text.find(s) + len(s), text.find(s)) for s in stops if s in text]:
            self.stopped = True
            return text[: min(found)[1]]
        beginnings = (i for i in range(len(text)) if any(s.startswith(text[i:]) for s in stops))
        safe = len(text) if last else next(beginnings, len(text))
        self._held = text[safe:]
        return text[:safe]
