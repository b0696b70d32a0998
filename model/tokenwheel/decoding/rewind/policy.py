"""Decides how much of a text to hold back, when to rewind it, and what penalty to try next.

It sees only characters, so the `rewind` setting and the guard can both use it.
"""

from collections import Counter

from tokenwheel.decoding.rewind.honesty import (
    DOUBTFUL,
    LIST_NUMBER,
    allowance,
    only_counts,
    words_of,
)
from tokenwheel.measures.loops import BREAK, Loop, LoopDetector

# The settings to continue with after the first rewind, after the second, and so on.
PENALTIES: tuple[dict[str, float], ...] = (
    {"dry_multiplier": 0.8, "repetition_penalty": 1.1},
    {"dry_multiplier": 0.8, "repetition_penalty": 1.2},
    {"dry_multiplier": 1.6, "repetition_penalty": 1.3},
    {"dry_multiplier": 3.2, "repetition_penalty": 1.5},
)
MOST_HELD = DOUBTFUL + 1_000  # characters


class Watcher:
    """Watches one text. `feed` and `finish` return the offset to cut it at, or else None."""

    def __init__(self, prompt: str, rewinds: int = 0) -> None:
        self.text = ""
        self.safe_until = 0  # The text before this offset will never be cut.
        self.rewinds = rewinds
        self._prompt = prompt
        self._detector = LoopDetector()
        self._excused: Loop | None = None  # the latest repeat that was allowed to go on
        # After a rewind, the text is also read a sentence at a time.
        self._sentence_start = 0
        self._looped: set[str] = set()  # the words of each sentence that went round in a loop
        self._said: set[str] = set()  # each sentence so far, both whole and as its words
        self._repeat_start: int | None = None  # of the last sentence, if that was a repeat

    @property
    def can_rewind(self) -> bool:
        return self.rewinds < len(PENALTIES)

    def feed(self, chunk: str) -> int | None:
        self.text += chunk
        loop = self._detector.feed(chunk)
        while loop and self._may_be_honest(loop):
            self._excused = loop
            loop = self._detector.resume()
        if self.rewinds and (start := self._relapse(self.text)) is not None:
            return self._cut_at(start)
        if loop:
            return self.cut_before(loop.start)
        safe = self._detector.safe_until
        if self.rewinds:
            undecided = self._repeat_start or self._sentence_start
            safe = min(safe, len(self.text[:undecided].rstrip()))
        self.safe_until = max(self.safe_until, safe, len(self.text) - MOST_HELD)
        return None

    def finish(self, cut_off: bool) -> int | None:
        """Judge the text now that it has ended. `cut_off` says that it hit the token limit."""
        if self.rewinds and not cut_off and (start := self._relapse(self.text + "\n")) is not None:
            return self._cut_at(start)
        loop = self._detector.loop_at_end(cut_off) or self._excused
        if loop is None or len(self.text) - self.safe_until < self.safe_until - loop.start:
            return None  # If most of the loop has been shown, a rewind would mend nothing.
        if self._may_be_honest(loop) and not (cut_off and only_counts(self.text[loop.start :])):
            return None
        return self.cut_before(loop.start)

    def rewind(self, length: int) -> None:
        """Keep the first `length` characters, and watch what is written after them."""
        said = Counter(map(words_of, BREAK.split(self.text)))
        dropped = map(words_of, BREAK.split(self.text[length:]))
        self._looped.update(sentence for sentence in dropped if sentence and said[sentence] > 1)
        self.rewinds += 1
        self.text = self.text[:length]
        self.safe_until = length
        self._sentence_start = 0
        self._said.clear()
        self._repeat_start = None
        self._excused = None
        self._detector = LoopDetector()
        loop = self._detector.feed(self.text)
        while loop:  # The text that is kept has been judged already.
            loop = self._detector.resume()

    def _may_be_honest(self, loop: Loop) -> bool:
        length = loop.found_at - self._detector.safe_until
        return length < allowance(self.text, loop, self._prompt)

    def _relapse(self, text: str) -> int | None:
        """Find a sentence that has looped before, or two repeats in a row. Return the start."""
        while found := BREAK.search(text, self._sentence_start):
            start = self._sentence_start
            self._sentence_start = found.end()
            sentence = LIST_NUMBER.sub("", text[start : found.start()])
            if not (words := words_of(sentence)):
                continue
            is_repeat = sentence in self._said
            has_looped = words in self._looped and words in self._said
            self._said.update([sentence, words])
            if found.start() <= self.safe_until:  # It was kept at the last rewind.
                continue
            if is_repeat and self._repeat_start is not None:
                return self._repeat_start
            if has_looped:
                return start
            self._repeat_start = start if is_repeat else None
        return None

    def cut_before(self, start: int) -> int:
        """Cut where the sentence with the last new word ends, or at `start` if that is sooner."""
        safe = max(self.safe_until, self._detector.safe_until)
        found = BREAK.search(self.text, max(0, safe - 1), start)
        return self._cut_at(found.end() if found else start)

    def _cut_at(self, offset: int) -> int:
        """White space belongs to the next token, so the kept text does not end in any."""
        return max(len(self.text[:offset].rstrip()), self.safe_until)
