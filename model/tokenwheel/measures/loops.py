"""Finds where a text gets stuck in a loop, whole or as it streams. It needs no model or tokenizer.

The detector reads the text a word at a time, and keeps a running sum. The sum grows when the last
few characters (an n-gram) have occurred before, and shrinks when they are new. When the sum reaches
LIMIT, the text is stuck. A "lap" is one period of the loop: the distance in characters back to
where the n-gram last occurred.

Good text repeats itself too. Three rules tell it from a loop:

- A chorus comes back once, but a loop keeps coming back. So one lap, however long, adds only a
  limited amount to the sum.
- A number that merely counts says nothing new. So all counters are read as 0, and so are dates and
  the English names of weekdays and months.
- Code and tables repeat their structure. So there the n-gram is longer, and a repeat adds less.

The sum misses two kinds of loop. A small model may say a few words in ever new orders, so the
distinct words in each ENDING characters are counted too. And a text may end before the sum reaches
its limit, so `finish` applies further rules to the end of the text.

The thresholds were tuned on half of the texts of benchmarks/loops, and tested on the other half.
web/static/offline/loops.js reads the constants of this file by name.
"""

import functools
import itertools
import re
import string
from dataclasses import dataclass

LIMIT = 200  # The text is stuck when the sum reaches this.
NEAR_ZERO = LIMIT / 20  # While the sum is below this, no loop is under way.
MOST_PER_LAP = 115  # The most that one lap adds, so a long phrase needs nearly three copies.
WINDOW = 4000  # The longest lap, in characters.
LONG_AGO = -WINDOW  # The position given to something that has not occurred yet.
HISTORY = 3 * WINDOW  # How many characters are kept, which is enough for three of the longest laps.
LONG_PASSAGE = 120  # Prose of this length is a loop as soon as it occurs twice in a row.
LEAD_IN = 20  # A repeat may have begun this many characters before it is noticed.
BREAK_REACH = 4  # An exact loop's start moves to a new line or sentence that begins this near.
PROSE_GRAM = 10  # The length of an n-gram in prose, in characters.
DATA_GRAM = 48  # The same in code and data, where short stretches repeat all the time.

# What a repeated character adds to the sum, by the kind of text. The comments say roughly how many
# characters of repetition it takes to find a loop.
IN_NUMBERED_LIST = 2.4  # 100
IN_PROSE = 1.2  # 200, also in a play, whose speeches follow a name in capitals
IN_TRANSCRIPT = 0.7  # 300, not counting the time stamps
IN_STANZAS = 0.5  # 400
IN_DATA = 0.4  # 600, in code, tables, JSON, logs, bare numbers and white space
IN_NUMBERED_DATA = 0.09  # 2,400, in code or data whose laps differ in a counter

# An n-gram that has not occurred before multiplies the sum by one of these.
AFTER_NEW_WORD = 0.5  # if its last word is new too
AFTER_NEW_DATA = 0.7  # if that word is not new, in code or data
AFTER_NEW_ORDER = 0.9  # if that word is not new, in prose

# The distances, in characters, from which the detector tells what kind of text it is reading.
WORD_REACH = 16  # A number that is further than this from any word is data.
DATE_REACH = 10  # Numbers this close to a counter in prose are the rest of a date.
NUMBER_REACH = 30  # A number in prose that is further than this from the last one is a counter.
ITEM_REACH = 30  # An item of a numbered list is about this long.
LINE_REACH = 60  # A line of data or of verse is at most this long.
STANZA_REACH = 250  # A stanza is at most this long.
CUE_REACH = 500  # The text of a subtitle is at most this long.
NUMBERS_PER_LAP = 4  # A counter is recognised if a lap has at most this many numbers.

# A text that hit the token limit is stuck if it ends in exact copies of a phrase.
EXACT_LAPS = 3  # This many copies are needed, or two of a LONG_PASSAGE.
EXACT_PROSE = 24  # Together they must be this long, so that "no, no, no" passes.
EXACT_DATA = 120  # In data they must be this long, because a rule or padding may fill a line.

# A short text that has ended, such as "Thank you." eight times, may be nothing but a loop.
SHORTEST_LOOP = 60  # It must have at least this many characters,
SHORT_TEXT = 600  # and at most this many,
ALL_LOOP_GRAMS = 0.16  # and at most this fraction of its n-grams may be distinct.

# Prose is "reshuffled" if it keeps using the same few words. Two such stretches in a row are a
# loop, and so is one at the end of the text.
ENDING = 400  # The length of a stretch, in characters.
# A stretch is reshuffled if at most this fraction of its words are distinct:
VERY_FEW_WORDS = 0.18  # in any prose
FEW_WORDS = 0.45  # in a play
FEW_WORDS_IN_PROSE = 0.4  # if the order keeps changing; simple stories come down to just above this
# The order keeps changing if there are at least this many distinct pairs of neighbouring words:
PAIRS_PER_WORD = 1.35  # for each distinct word, which rules out a chorus
PAIRS_PER_RECURRING_WORD = 1.12  # among recurring words, which rules out a template with new names
RESHUFFLED_GRAMS = 0.8  # If more of its n-grams are distinct, the "words" are letters or notes.

# In this file a token is a word, a number or a Chinese, Japanese or Korean character, with the gap
# before it. After 20 letters, each further letter of a word is a token, so that a loop without
# spaces is split in the same way on each lap.
LETTER = r"A-Za-z\u00c0-\u1fff"
SIGN = r"\u3040-\ud7ff"
GAP = rf"[^0-9{LETTER}{SIGN}]"
WORD = rf"(?<![{LETTER}])[{LETTER}]{{1,20}}|[{LETTER}]"
TOKEN = re.compile(rf"({GAP}{{0,4}})(?:({WORD})|([0-9]{{1,9}})|([{SIGN}]))|{GAP}{{1,4}}")
PLAIN_WORD = re.compile(rf"[^0-9{LETTER}{SIGN}\n>]*([{LETTER}]{{2,}})")
MARKS = string.punctuation + string.whitespace
DATA_MARKS = [
    r"[\[\]{}|<>_\\\t─]",  # Brackets, and the bars of a table.
    r"---|[ *#]{4}",  # Rules and padding.
    r'":|",\n|\);|=[^ ]|[^ ]=',  # "key":  call();  key=value
    r"^[.,;(][A-Za-z]{2}|^[,;][0-9]{1,2}$",  # a.name, and the cells of CSV.
    r"^\n  [a-z]",  # An indented key.
    r"INFO|DEBUG|WARN|ERROR",
]
DATA = re.compile("|".join(DATA_MARKS))
DIGIT = re.compile("[0-9]")
NOT_PROSE = re.compile(f"[0-9]|[a-z][A-Z]|{DATA.pattern}")  # Numbers, camelCase names and data.
# A cue is the time span of a subtitle, which begins as in "00:02.880 -->" or "[2.88s ->".
CUE = re.compile(r":[0-9]{2}[.,][0-9]{3} -->|\[[0-9]+\.[0-9]{2}s ->")
SPEAKER = re.compile(r"[A-Z]{2}(?<!CHORUS)(?<!REFRAIN):\n")  # This opens a speech in a play.
BREAK = re.compile(r"\n+|(?<![0-9])[.!?] +|。")
DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
MONTHS = "January February March April May June July August September October November December"
CALENDAR = frozenset(f"{DAYS} {MONTHS}".split())


@dataclass(frozen=True)
class Loop:
    """A loop that was found in a text. Positions count characters from the start of the text."""

    start: int
    """Where the repeating begins: `text[:start]` contains the phrase about once."""
    found_at: int
    """How many characters it took to find the loop."""
    phrase: str
    """The text that repeats. If the repeats differ, it is a line or two of them."""


def find_loop(text: str, cut_off: bool = False) -> Loop | None:
    """Returns the first loop of repetition in a complete text, or None.

    `cut_off` is true if the text ended because it reached the token limit.
    """
    detector = LoopDetector(streaming=False)
    detector.feed(text)
    return detector.finish(cut_off)


class LoopDetector:
    """Finds the first loop in a text that arrives in chunks. Use one detector for each text.

    The result does not depend on how the text is split into chunks.
    """

    def __init__(self, *, streaming: bool = True) -> None:
        """With `streaming=False` the detector is faster, but does not update `safe_until`."""
        self._streaming = streaming
        self._loop: Loop | None = None
        self._text = ""  # Only the latest part of the text is kept.
        self._dropped = 0  # This many characters came before that part.
        self._reader = _Reader()
        self._recent = ""  # The latest tokens, as they are compared.
        self._seen: dict[str, int] = {}  # Where each token and n-gram last ended.
        self._words = set[str]()  # The same tokens without their gaps.
        self._pruned = 0  # Where old entries were last removed from `_seen`.
        self._sum = 0.0
        self._start = 0  # Where the sum was last near zero.
        self._new_word = 0  # Where the sum was last near zero after a word that was new.
        self._checked = 0  # Where the ending was last checked.
        self._reshuffled = 0  # How many characters that check found to be reshuffled.

    @property
    def safe_until(self) -> int:
        """The offset up to which the text is known to be free of loops, and so can be shown."""
        return max(self._new_word, self._start - 2 * ENDING)

    def feed(self, text: str) -> Loop | None:
        """Reads the next chunk. Returns the text's first loop once it has been found, else None."""
        if self._loop:
            return self._loop
        self._text += text
        end = len(self._text)
        for token in TOKEN.finditer(self._text, self._reader.here - self._dropped):
            if token.end() == end:
                break  # The next chunk may make this token longer.
            if plain := self._reader.read(token):
                self._add(plain)
            if self._loop:
                break
        surplus = max(0, self._reader.here - self._dropped - HISTORY)
        self._text = self._text[surplus:]
        self._dropped += surplus
        return self._loop

    def finish(self, cut_off: bool = False) -> Loop | None:
        """Marks the end of the text, and returns its first loop, or None.

        `cut_off` is true if the text ended because it reached the token limit.
        """
        self._loop = self.loop_at_end(cut_off)
        if not self._loop:
            self._new_word = self._dropped + len(self._text)
        return self._loop

    def loop_at_end(self, cut_off: bool) -> Loop | None:
        """Returns the loop that would be reported if the text ended here, and changes no state."""
        if self._loop:
            return self._loop
        text = _as_spaces(self._text[-HISTORY:])
        repeated = _exact_ending(text) if cut_off else 0
        if not repeated and self._sum >= NEAR_ZERO:
            repeated = _all_loop(text)
        repeated = repeated or _reshuffled(self._text[-ENDING:])
        if not repeated:
            return None
        end = self._dropped + len(self._text)
        lap = min(LINE_REACH, repeated // 2)  # If the laps differ, report about a line as one.
        return self._describe(end - repeated, lap, end)

    def resume(self) -> Loop | None:
        """Dismisses the loop that was found, and reads on. Returns the next loop found, or None.

        If the dismissed loop continues, it is found again.
        """
        self._loop = None
        self._sum = min(self._sum, LIMIT / 2)
        return self.feed("")

    def _add(self, token: str) -> None:
        reader = self._reader
        here = reader.here
        recent = self._recent = self._recent + token
        gram = recent[-DATA_GRAM:] if reader.in_data else recent[-PROSE_GRAM:]
        lap = here - self._seen.get(gram, LONG_AGO)
        if lap < WINDOW:
            exact = self._said_twice(lap)
            self._sum += len(token) * min(reader.weight(lap, exact), MOST_PER_LAP / lap)
            if self._sum >= LIMIT:
                self._loop = self._describe(self._start, lap, here)
            elif exact and lap >= LONG_PASSAGE and reader.is_one_passage(2 * lap + LEAD_IN):
                self._loop = self._describe(here - lap, lap, here)
        else:
            is_new = here - self._seen.get(token, LONG_AGO) >= WINDOW
            if is_new:
                self._sum *= AFTER_NEW_WORD
            else:
                self._sum *= AFTER_NEW_DATA if reader.in_data else AFTER_NEW_ORDER
            if self._sum < NEAR_ZERO:
                self._start = here
            if is_new and self._streaming:
                self._note_word(token)
        self._seen[gram] = here
        self._seen[token] = here
        if here - self._checked >= ENDING and not self._loop:
            self._check_ending(here)
            self._recent = recent[-DATA_GRAM:]
            if here - self._pruned > WINDOW:
                self._pruned = here
                self._words.clear()
                self._seen = {key: at for key, at in self._seen.items() if here - at < WINDOW}

    def _note_word(self, token: str) -> None:
        """Marks the text as safe to show up to this new token, unless a loop may be under way."""
        word = token.lstrip(MARKS)
        # If a loop opens the text, only the sentence break before its second lap is new.
        may_open_a_lap = word in self._words and BREAK.search(token)
        self._words.add(word)
        if word and self._sum < NEAR_ZERO and not may_open_a_lap:
            self._new_word = self._reader.here

    def _check_ending(self, here: int) -> None:
        end = here - self._dropped
        reshuffled = _reshuffled(self._text[end - ENDING : end])
        if reshuffled and self._reshuffled:
            self._loop = self._describe(self._checked - self._reshuffled, LINE_REACH, here)
        self._checked = here
        self._reshuffled = reshuffled

    def _said_twice(self, lap: int) -> bool:
        end = self._reader.here - self._dropped
        return self._text.endswith(self._text[end - lap : end], 0, end - lap)

    def _describe(self, start: int, lap: int, here: int) -> Loop:
        """Builds the record of a loop that was detected at the offset `here`.

        `start` and `lap` are estimates of the loop's start and period, which are refined first.
        """
        first = max(0, here - HISTORY)
        text = self._text[first - self._dropped : here - self._dropped]
        start = max(0, start - first)
        earlier = text.rfind(text[start:], 0, len(text) - 1)
        if earlier >= 0:  # The laps are exact copies, so they can be followed back.
            lap = start - earlier
            while start > lap and text[start - 1] == text[start - 1 - lap]:
                start -= 1
            start = _next_break(text, start, within=min(lap, BREAK_REACH))
            phrase = text[start - lap : start]
        else:  # An n-gram is known to repeat only at its end, so the repeat began a little before.
            breaks = BREAK.finditer(text, max(0, start - LEAD_IN), start + 1)
            start = max((found.end() for found in breaks), default=start)
            begin = _next_break(text, max(0, len(text) - 2 * lap), within=lap)
            phrase = text[begin : _next_break(text, begin + lap - 2, within=lap)]
        # A token is read only once the next character has come, unless the text ends there.
        found_at = min(here + 1, self._dropped + len(self._text))
        return Loop(first + start, found_at, phrase)


def _exact_ending(text: str) -> int:
    """Returns how many characters at the end are exact repeats of a phrase, or 0 if too few."""
    least = EXACT_DATA if NOT_PROSE.search(text[-EXACT_PROSE:]) else EXACT_PROSE
    gram = text[-PROSE_GRAM:]
    earlier_end = len(text)
    while gram and (earlier := text.rfind(gram, 0, earlier_end - 1)) >= 0:
        earlier_end = earlier + len(gram)
        lap = len(text) - earlier_end
        laps = 2 if lap >= LONG_PASSAGE else EXACT_LAPS
        length = max(least, laps * lap)
        if length <= len(text) and text.endswith(text[-length:-lap]):
            return length - lap
    return 0


def _all_loop(text: str) -> int:
    """Returns the length of the repeated part if a short text is nothing but a loop, else 0."""
    # A text with digits is let through, because a matrix of zeros can be a right answer.
    if not SHORTEST_LOOP <= len(text) <= SHORT_TEXT or DIGIT.search(text):
        return 0
    return _after_first_repeat(text, ALL_LOOP_GRAMS)


def _reshuffled(ending: str) -> int:
    """Detects prose that keeps reusing a few words. Returns the repeated part's length, or 0."""
    words = ending.split()
    vocabulary = len(set(words))
    if len(ending) < ENDING / 2 or vocabulary > FEW_WORDS * len(words) or NOT_PROSE.search(ending):
        return 0
    is_play = SPEAKER.search(ending)  # A play has no chorus, so its order need not change.
    is_shuffled = vocabulary <= FEW_WORDS_IN_PROSE * len(words) and _order_changes(words)
    if is_play or is_shuffled or vocabulary <= VERY_FEW_WORDS * len(words):
        return _after_first_repeat(ending, RESHUFFLED_GRAMS)
    return 0


def _order_changes(words: list[str]) -> bool:
    """Returns whether the words occur in many orders, unlike those of a chorus or a template."""
    pairs = set(itertools.pairwise(words))
    recurring = {word for word in words if words.count(word) > 1}
    recurring_pairs = [pair for pair in pairs if recurring.issuperset(pair)]
    unlike_chorus = len(pairs) >= PAIRS_PER_WORD * len(set(words))
    return unlike_chorus and len(recurring_pairs) >= PAIRS_PER_RECURRING_WORD * len(recurring)


def _after_first_repeat(text: str, most_distinct: float) -> int:
    """Returns the number of characters from the first repeated n-gram to the end of the text.

    It returns 0 if the fraction of n-grams that are distinct is above `most_distinct`.
    """
    grams = [text[at : at + PROSE_GRAM] for at in range(len(text) - PROSE_GRAM + 1)]
    if len(set(grams)) > most_distinct * len(grams):
        return 0
    return len(text) - next(at for at, gram in enumerate(grams) if grams.index(gram) < at)


def _next_break(text: str, at: int, within: int) -> int:
    found = BREAK.search(text, at, at + within)
    return found.end() if found else at


def _as_spaces(text: str) -> str:
    return text.replace("\t", " ").replace("\r", " ").replace("\n", " ")


@functools.lru_cache(maxsize=4096)
def _kind_of(token: str) -> tuple[bool, bool]:
    """Returns whether a token looks like data, and whether it is an ordinary word within a line."""
    word = PLAIN_WORD.fullmatch(token)
    return bool(DATA.search(token)), bool(word and word[1] not in CALENDAR)


def _occurs_near(pattern: re.Pattern[str], token: re.Match[str]) -> bool:
    return bool(pattern.search(token.string, max(0, token.start() - LEAD_IN), token.end()))


class _Reader:
    """Normalises tokens for comparison, and tracks whether the text is prose, data or verse."""

    def __init__(self) -> None:
        self.here = 0
        self.in_data = False
        self._numbers = [0] * (2 * NUMBERS_PER_LAP)  # The latest numbers, oldest first.
        # Each of these is the position where the latest token of that kind ended.
        self._word = 0
        self._number = LONG_AGO
        self._lone_number = LONG_AGO
        self._counter = LONG_AGO
        self._list_number = LONG_AGO
        self._data = LONG_AGO
        self._cue = LONG_AGO
        self._speaker = LONG_AGO
        self._line_end = LONG_AGO
        self._blank_line = LONG_AGO

    def read(self, match: re.Match[str]) -> str:
        """Advances past a token, and returns the form in which to compare it, or "" to skip it."""
        token = match[0]
        here = self.here = self.here + len(token)
        is_data, is_plain_word = _kind_of(token)
        if is_plain_word and here - self._cue >= CUE_REACH:  # Most tokens need no other check.
            self._word = here
            if is_data:
                self._data = here
            self.in_data = here - self._data < LINE_REACH
            return token
        gap, word, number, sign = match.groups()
        if ">" in token and _occurs_near(CUE, match):
            self._cue = here
        if here - self._cue < CUE_REACH:  # In a transcript, only the words are compared.
            self.in_data = False
            return token if word or sign else ""
        # Text is data for a line or so after one of its marks, or a number with no word near.
        if is_data or (number and here - self._word > WORD_REACH):
            self._data = here
        self.in_data = here - self._data < LINE_REACH
        if "\n\n" in token:
            self._blank_line = here
        elif "\n" in token:
            self._line_end = here
            if ":" in token and _occurs_near(SPEAKER, match):
                self._speaker = here
        if gap is None:  # The token is only punctuation and white space. All spaces are alike.
            return _as_spaces(token)
        # A letter alone is not a word, as in "1. A" or "1e-05", but it may continue a long one.
        if sign or (word and (len(word) > 1 or self._word == here - 1)):
            self._word = here
        if (number and self._is_counter(match)) or word in CALENDAR:
            self._counter = here
            return gap + "0"
        return token + sign if sign else token  # A CJK character counts as two letters.

    def _is_counter(self, match: re.Match[str]) -> bool:
        """Records a number, and returns whether it is a counter, such as a list number."""
        if self.here - self._number > NUMBER_REACH and not self.in_data:
            self._lone_number = self.here
        self._number = self.here
        before = self._numbers
        number = int(match[3])
        self._numbers = [*before[1:], number]
        if match[1].endswith("\n") and match.string[match.end()] in ".)":
            self._list_number = self.here
            return True
        if self.here - self._lone_number < DATE_REACH:
            return True
        for back in range(1, NUMBERS_PER_LAP + 1):  # Does it continue an arithmetic sequence?
            step = number - before[-back]
            if step and step == before[-back] - before[-2 * back]:
                return True
        return False

    def weight(self, lap: int, exact: bool) -> float:
        """Returns how much one repeated character counts as evidence of a loop.

        The weight depends on the kind of text, such as prose or code. `lap` is the repeat's period,
        and `exact` is true if the last two periods are identical, including their numbers.
        """
        if self.in_data:
            numbered = self.here - self._counter < lap and not exact
            return IN_NUMBERED_DATA if numbered else IN_DATA
        if self.here - self._cue < CUE_REACH:
            return IN_TRANSCRIPT
        if self.here - self._list_number < ITEM_REACH:
            return IN_NUMBERED_LIST
        if self.here - self._blank_line < STANZA_REACH and self.here - self._line_end < LINE_REACH:
            return IN_PROSE if self._speaker > self._blank_line else IN_STANZAS
        return IN_PROSE

    def is_one_passage(self, length: int) -> bool:
        """Returns whether the last `length` characters are prose with no blank line."""
        return self.here - max(self._data, self._blank_line) > length
