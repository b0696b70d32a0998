"""Signs that a repeat may be a right answer. None is proof, so each only buys the text time."""

import itertools
import re
from collections import Counter

from tokenwheel.measures.loops import BREAK, DATA, ENDING, Loop

# For how many characters a repeat may go on.
DOUBTFUL = 5_000
SERIES = 20_000  # where its numbers change, and do more than count

WORD = re.compile(r"[^\W\d_]+")
NUMBER = re.compile(r"[0-9]{1,9}")
LIST_NUMBER = re.compile(r"^\W*[0-9]+[.)] ", re.MULTILINE)
ASKS_FOR_REPEATS = re.compile(r"\b(times|twice|repeat)\b", re.IGNORECASE)
CHOICE_MARK = r"""(?:[,:/|"'“”]|\bor\b)"""  # as in: yes or no, "Pass"/"Fail"
REFRAIN_LAPS = 1.5  # A passage that comes back only once may be a refrain.
CHANGING_VALUES = 3  # the different numbers or new words that a series has in its last few lines
DATA_MARKS = 5  # the brackets, bars and so on that code or a table has there
MOST_LABELS = 4
LABELLED_LINES = 0.8  # The others may be an introduction, or a rare label.


def allowance(text: str, loop: Loop, prompt: str) -> int:
    """Returns how long this repeat may grow before it counts as a loop. It is 0 with no sign."""
    text = text[: loop.found_at]
    repeated = text[loop.start :]
    recent = LIST_NUMBER.sub("", repeated)[-ENDING:]
    if recent.isspace():
        return 0
    is_data = len(DATA.findall(recent)) >= DATA_MARKS or not WORD.search(recent)
    if len(set(NUMBER.findall(recent))) >= CHANGING_VALUES:
        return DOUBTFUL if only_counts(repeated) and not is_data else SERIES
    may_be_intended = (
        is_data
        or len(repeated) < REFRAIN_LAPS * len(loop.phrase)
        or ASKS_FOR_REPEATS.search(prompt)
        or _is_supplied(repeated[-ENDING:], prompt)
        or _has_new_words(recent, text)
        or _are_labels(text[-DOUBTFUL:])
    )
    return DOUBTFUL if may_be_intended else 0


def only_counts(repeated: str) -> bool:
    """Says whether a repeat ends in exact laps, apart from numbers that go up by one."""
    numbers = set(map(int, NUMBER.findall(repeated)))
    laps = NUMBER.sub(lambda found: "0" if int(found[0]) - 1 in numbers else found[0], repeated)
    laps = laps.rstrip("0123456789")  # The last number may be unfinished.
    ending = laps[-min(ENDING, len(laps)) // 2 :]
    return ending in laps[:-1]


def words_of(sentence: str) -> str:
    return " ".join(WORD.findall(sentence.lower()))


def _has_new_words(recent: str, text: str) -> bool:
    """Says whether about every line has a word of its own, such as the day in a weekly plan."""
    new_words = [word for word in WORD.findall(recent) if text.count(word) == 1]
    lines = list(filter(None, recent.splitlines()))
    return len(new_words) >= max(CHANGING_VALUES, len(lines) - 2)  # The outer lines may be cut.


def _are_labels(text: str) -> bool:
    """Says whether the lines are a few labels in no fixed order. A loop keeps to one order."""
    lines = list(filter(None, map(words_of, text.splitlines()[:-1])))
    labels = {line for line, count in Counter(lines).items() if count > 1}
    pairs = {pair for pair in itertools.pairwise(lines) if labels.issuperset(pair)}
    are_most = sum(line in labels for line in lines) >= LABELLED_LINES * len(lines)
    return are_most and len(labels) <= MOST_LABELS and len(pairs) > len(labels)


def _is_supplied(repeated: str, prompt: str) -> bool:
    """Says whether the prompt has the words of a repeat, or the words that vary within it."""
    whole_sentences = BREAK.split(repeated)[1:-1] or [repeated]
    sentences = [set(WORD.findall(each)) for each in whole_sentences if WORD.search(each)]
    words = set().union(*sentences)
    varying = words - words.intersection(*sentences)
    # A list of one item may be twenty equal labels, or it may only echo the prompt's topic.
    is_one_item = not varying and LIST_NUMBER.search(repeated)
    if is_one_item and not any(_is_offered(word, prompt) for word in words):
        return False
    return all(word.lower() in prompt.lower() for word in varying or words)


def _is_offered(word: str, prompt: str) -> bool:
    """Says whether the prompt sets a word apart: by its capitals, by quotes, or as a choice."""
    if word != word.lower() and word in prompt:
        return True
    beside_a_mark = rf"{CHOICE_MARK} ?{word}|{word} ?{CHOICE_MARK}"
    return re.search(beside_a_mark, prompt, re.IGNORECASE) is not None
