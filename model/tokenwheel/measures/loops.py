"""Find where a text gets stuck, whole or as it streams. It needs no model and no tokenizer.

The text is read a word at a time, and one sum is kept. The sum grows when the last few characters
(an n-gram) have been said before, and shrinks when they are new. At the limit, the text is stuck.

Honest text repeats itself too. Three things tell it from a loop:

- A chorus comes back once, but a loop goes round. So one lap, however long, adds only so much.
- A number that merely counts says nothing new. So all counters are read as 0.
- Code and tables repeat their frame. So there the n-gram is longer, and a repeat adds less.
"""

import functools
import re
from dataclasses import dataclass

LIMIT = 200
MOST_PER_LAP = 115
WINDOW = 4000  # The longest lap, in characters.
HISTORY = 3 * WINDOW
LONG_PASSAGE = 120  # Prose of this length is a loop as soon as it is said twice running.
PROSE_GRAM = 10
DATA_GRAM = 48

# What a repeated character adds to the sum, by the kind of text.
IN_NUMBERED_LIST = 2.4
IN_PROSE = 1.2
IN_STANZAS = 0.5
IN_DATA = 0.4
IN_NUMBERED_DATA = 0.09

# What is left of the sum after a new n-gram.
AFTER_NEW_WORD = 0.5
AFTER_NEW_DATA = 0.7
AFTER_NEW_ORDER = 0.9

# A token is a word, a number or a Chinese, Japanese or Korean sign, with the gap before it. Past 20
# letters a word goes on a letter at a time, so that a loop without spaces is cut alike on each lap.
LETTER = r"A-Za-z\u00c0-\u1fff"
SIGN = r"\u3040-\ud7ff"
GAP = rf"[^0-9{LETTER}{SIGN}]"
WORD = rf"(?<![{LETTER}])[{LETTER}]{{1,20}}|[{LETTER}]"
TOKEN = re.compile(rf"({GAP}{{0,4}})(?:({WORD})|([0-9]{{1,9}})|([{SIGN}]))|{GAP}{{1,4}}")
DATA_MARKS = [
    r"[\[\]{}|<>_\\\t─]",  # Brackets, and the bars of a table.
    r"---|[ *#]{4}",  # Rules and padding.
    r'":|",\n|\);|=[^ ]|[^ ]=',  # "key":  call();  key=value
    r"^[.,;(][A-Za-z]{2}|^[,;][0-9]{1,2}$",  # a.name, and the cells of CSV.
    r"^\n  [a-z]",  # An indented key.
    r"INFO|DEBUG|WARN|ERROR",
]
DATA = re.compile("|".join(DATA_MARKS))
BREAK = re.compile(r"\n+|(?<![0-9])[.!?] +|。")
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
MONTHS = "January February March April May June July August September October November December"
CALENDAR = frozenset(f"{DAYS} {MONTHS}".split())


@dataclass(frozen=True)
class Loop:
    """Where a text is stuck. Positions count characters from the start of the text."""

    start: int
    """Where the repeating begins: `text[:start]` has said the phrase about once."""
    found_at: int
    """How many characters it took to find the loop."""
    phrase: str
    """One lap, as the text has it."""


def find_loop(text: str, cut_off: bool = False) -> Loop | None:
    """Return the first loop in a whole text, or None. See `LoopDetector.finish` for `cut_off`."""
    detector = LoopDetector()
    detector.feed(text)
    return detector.finish(cut_off)


class LoopDetector:
    """Watches one text for a loop. The verdict does not depend on how the text is cut up."""

    def __init__(self) -> None:
        self._loop: Loop | None = None
        self._text = ""  # The latest part of the text…
        self._dropped = 0  # …and how much came before it.
        self._reader = _Reader()
        self._recent = ""
        self._seen: dict[str, int] = {}  # Where each token and n-gram last ended.
        self._pruned = 0
        self._sum = 0.0
        self._lap = WINDOW  # How far back the latest n-gram was said before.
        self._start = 0  # Where the sum was last near nothing.

    def feed(self, text: str) -> Loop | None:
        """Read the next chunk. Return the first loop, from the chunk that shows it onwards."""
        if self._loop:
            return self._loop
        self._text += text
        for token in TOKEN.finditer(self._text, self._reader.here - self._dropped):
            if token.end() == len(self._text):
                break  # The next chunk may make this token longer.
            self._add(self._reader.read(token))
            if self._loop:
                break
        surplus = max(0, self._reader.here - self._dropped - HISTORY)
        self._text = self._text[surplus:]
        self._dropped += surplus
        return self._loop

    def finish(self, cut_off: bool = False) -> Loop | None:
        """Return the verdict on a text that has ended. `cut_off` means at the token limit."""
        if cut_off and not self._loop:
            lap = self._lap
            if lap < WINDOW and self._said_twice(lap) and self._sum >= LIMIT / 10:
                self._loop = self._describe(self._reader.here - lap, lap)
        return self._loop

    def _add(self, token: str) -> None:
        """Move the sum by one token."""
        reader = self._reader
        here = reader.here
        self._recent = (self._recent + token)[-DATA_GRAM:]
        gram = self._recent if reader.in_data else self._recent[-PROSE_GRAM:]
        lap = self._lap = here - self._seen.get(gram, -WINDOW)
        if lap < WINDOW:
            exact = self._said_twice(lap)
            self._sum += len(token) * min(reader.weight(lap, exact), MOST_PER_LAP / lap)
            if self._sum >= LIMIT:
                self._loop = self._describe(self._start, lap)
            elif exact and lap >= LONG_PASSAGE and reader.is_one_passage(2 * lap + 20):
                self._loop = self._describe(here - lap, lap)
        else:
            if here - self._seen.get(token, -WINDOW) >= WINDOW:
                self._sum *= AFTER_NEW_WORD
            else:
                self._sum *= AFTER_NEW_DATA if reader.in_data else AFTER_NEW_ORDER
            if self._sum < LIMIT / 20:
                self._start = here
        self._seen[gram] = here
        self._seen[token] = here
        if here - self._pruned > WINDOW:
            self._pruned = here
            self._seen = {key: at for key, at in self._seen.items() if here - at < WINDOW}

    def _said_twice(self, lap: int) -> bool:
        """Say whether the last `lap` characters are a copy of those just before them."""
        end = self._reader.here - self._dropped
        return self._text.endswith(self._text[end - lap : end], 0, end - lap)

    def _describe(self, start: int, lap: int) -> Loop:
        """Work out where the loop that was just found begins, and what goes round."""
        here = self._reader.here
        first = max(0, here - HISTORY)
        text = self._text[first - self._dropped : here - self._dropped]
        start = max(0, start - first)
        earlier = text.rfind(text[start:], 0, len(text) - 1)
        if earlier >= 0:  # The laps are exact copies, so they can be followed back.
            lap = start - earlier
            while start > lap and text[start - 1] == text[start - 1 - lap]:
                start -= 1
            start = _next_break(text, start, within=min(lap, 4))
            phrase = text[start - lap : start]
        else:  # An n-gram is known to repeat only at its end, so the repeat began a little before.
            breaks = BREAK.finditer(text, max(0, start - 20), start + 1)
            start = max((found.end() for found in breaks), default=start)
            begin = _next_break(text, max(0, len(text) - 2 * lap), within=lap)
            phrase = text[begin : _next_break(text, begin + lap - 2, within=lap)]
        return Loop(first + start, here + 1, phrase)


def _next_break(text: str, at: int, within: int) -> int:
    """Return where the next line or sentence begins, if that is near, and else `at`."""
    found = BREAK.search(text, at, at + within)
    return found.end() if found else at


@functools.lru_cache(maxsize=4096)
def _is_data(token: str) -> bool:
    return DATA.search(token) is not None


class _Reader:
    """Reads tokens in order: makes counters alike, and tells what kind of text this is."""

    def __init__(self) -> None:
        self.here = 0
        self.in_data = False
        self._numbers = [0] * 8  # The latest ones.
        # Where the latest of each kind ended.
        self._word = 0
        self._number = -WINDOW
        self._lone_number = -WINDOW
        self._counter = -WINDOW
        self._list_number = -WINDOW
        self._data = -WINDOW
        self._line_end = -WINDOW
        self._blank_line = -WINDOW

    def read(self, match: re.Match[str]) -> str:
        """Step past a token, and return it as it is to be compared."""
        token = match[0]
        gap, word, number, sign = match.groups()
        self.here += len(token)
        # Text is data for a line or so after one of its marks, or a number with no word near.
        if _is_data(token) or (number and self.here - self._word > 16):
            self._data = self.here
        self.in_data = self.here - self._data < 60
        if "\n\n" in token:
            self._blank_line = self.here
        elif "\n" in token:
            self._line_end = self.here
        if sign or (word and (len(word) > 1 or not gap)):  # Not the A of "1. A".
            self._word = self.here
        if (number and self._is_counter(match)) or word in CALENDAR:
            self._counter = self.here
            return gap + "0"
        return token + sign if sign else token  # A sign says as much as two letters.

    def _is_counter(self, match: re.Match[str]) -> bool:
        """A counter numbers a line, or stands alone in prose, or goes on by an even step."""
        if self.here - self._number > 30 and not self.in_data:
            self._lone_number = self.here
        self._number = self.here
        before = self._numbers
        number = int(match[3])
        self._numbers = [*before[1:], number]
        if match[1].endswith("\n") and match.string[match.end()] in ".)":
            self._list_number = self.here
            return True
        if self.here - self._lone_number < 10:  # The rest of a date goes with its first number.
            return True
        for back in (1, 2, 3, 4):  # A lap may hold other numbers too.
            step = number - before[-back]
            if step and step == before[-back] - before[-2 * back]:
                return True
        return False

    def weight(self, lap: int, exact: bool) -> float:
        """Return what a repeated character adds here. An `exact` lap has the same numbers too."""
        if self.in_data:
            numbered = self.here - self._counter < lap and not exact
            return IN_NUMBERED_DATA if numbered else IN_DATA
        if self.here - self._list_number < 30:
            return IN_NUMBERED_LIST
        if self.here - self._blank_line < 250 and self.here - self._line_end < 60:
            return IN_STANZAS
        return IN_PROSE

    def is_one_passage(self, length: int) -> bool:
        """Say whether the last `length` characters are prose with no blank line."""
        return self.here - max(self._data, self._blank_line) > length
