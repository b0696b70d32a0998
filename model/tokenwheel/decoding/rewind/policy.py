"""Decides how much of a text to hold back, when to rewind it, and which penalty to try next.

It works on characters and needs no model, so it serves both local generation (the `rewind` setting)
and the proxy server (`tokenwheel guard`).
"""

from collections import Counter

from tokenwheel.decoding.rewind.honesty import (
    LIST_NUMBER,
    MAX_REPEAT,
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
MAX_HELD = MAX_REPEAT + 1_000  # the most characters that are held back from the reader


class Watcher:
    """Watches one streaming text for loops, and decides where to cut it for a rewind.

    The caller shows only `text[:safe_until]`, so that a rewind never takes back text that was
    shown. After the first rewind the test is stricter: a single repeated sentence can then count as
    a loop.
    """

    def __init__(self, prompt: str, rewinds: int = 0) -> None:
        self.text = ""
        self.safe_until = 0  # The text before this offset will never be cut.
        self.rewinds = rewinds
        self._prompt = prompt
        self._detector = LoopDetector()
        self._tolerated: Loop | None = None  # the latest repeat that was allowed to go on
        # After a rewind, the text is also read a sentence at a time.
        self._sentence_start = 0
        self._looped: set[str] = set()  # the words of each sentence that was repeated in a loop
        self._seen: set[str] = set()  # each sentence so far, both whole and as its words
        self._repeat_start: int | None = None  # where the last sentence began, if it was a repeat

    @property
    def can_rewind(self) -> bool:
        return self.rewinds < len(PENALTIES)

    def feed(self, chunk: str) -> int | None:
        """Adds a chunk of text. Returns the offset to cut the text at if it loops, else None."""
        self.text += chunk
        loop = self._detector.feed(chunk)
        while loop and self._may_be_intended(loop):
            self._tolerated = loop
            loop = self._detector.resume()
        if self.rewinds and (start := self._find_repeated_sentence(self.text)) is not None:
            return self._cut_at(start)
        if loop:
            return self.cut_before(loop.start)
        safe = self._detector.safe_until
        if self.rewinds:
            undecided = self._repeat_start or self._sentence_start
            safe = min(safe, len(self.text[:undecided].rstrip()))
        self.safe_until = max(self.safe_until, safe, len(self.text) - MAX_HELD)
        return None

    def finish(self, cut_off: bool) -> int | None:
        """Checks a finished text for a loop, and returns the offset at which to cut it, or None.

        `cut_off` is true if the text ended because it reached the token limit.
        """
        if (
            self.rewinds
            and not cut_off
            and (start := self._find_repeated_sentence(self.text + "\n")) is not None
        ):
            return self._cut_at(start)
        loop = self._detector.loop_at_end(cut_off) or self._tolerated
        if loop is None or len(self.text) - self.safe_until < self.safe_until - loop.start:
            return None  # If most of the loop has been shown, it is too late to rewind.
        # Even a repeat that may be intended is cut if it only counted up to the token limit.
        if self._may_be_intended(loop) and not (cut_off and only_counts(self.text[loop.start :])):
            return None
        return self.cut_before(loop.start)

    def rewind(self, length: int) -> None:
        """Keeps the first `length` characters, and starts watching what is written after them."""
        counts = Counter(map(words_of, BREAK.split(self.text)))
        dropped = map(words_of, BREAK.split(self.text[length:]))
        self._looped.update(sentence for sentence in dropped if sentence and counts[sentence] > 1)
        self.rewinds += 1
        self.text = self.text[:length]
        self.safe_until = length
        self._sentence_start = 0
        self._seen.clear()
        self._repeat_start = None
        self._tolerated = None
        self._detector = LoopDetector()
        loop = self._detector.feed(self.text)
        while loop:  # The text that is kept has been judged already.
            loop = self._detector.resume()

    def _may_be_intended(self, loop: Loop) -> bool:
        length = loop.found_at - self._detector.safe_until
        return length < allowance(self.text, loop, self._prompt)

    def _find_repeated_sentence(self, text: str) -> int | None:
        """Returns the offset at which the text began to repeat again after a rewind, or None.

        The text counts as repeating if a sentence from an earlier loop comes back, or if two
        sentences in a row have both occurred before. Each call reads only the new sentences.
        """
        while found := BREAK.search(text, self._sentence_start):
            start = self._sentence_start
            self._sentence_start = found.end()
            sentence = LIST_NUMBER.sub("", text[start : found.start()])
            if not (words := words_of(sentence)):
                continue
            is_repeat = sentence in self._seen
            has_looped = words in self._looped and words in self._seen
            self._seen.update([sentence, words])
            if found.start() <= self.safe_until:  # It was kept at the last rewind.
                continue
            if is_repeat and self._repeat_start is not None:
                return self._repeat_start
            if has_looped:
                return start
            self._repeat_start = start if is_repeat else None
        return None

    def cut_before(self, start: int) -> int:
        """Returns the offset at which to cut the text, to remove a loop that begins at `start`.

        The cut goes after the last sentence that has a new word, but never later than `start`.
        """
        safe = max(self.safe_until, self._detector.safe_until)
        found = BREAK.search(self.text, max(0, safe - 1), start)
        return self._cut_at(found.end() if found else start)

    def _cut_at(self, offset: int) -> int:
        """Returns `offset`, moved back to before any white space that precedes it.

        Tokenizers join a space to the next word, so the text that is kept should not end in one.
        """
        return max(len(self.text[:offset].rstrip()), self.safe_until)
