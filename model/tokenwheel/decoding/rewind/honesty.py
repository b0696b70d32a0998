"""Heuristics that tell whether repetition may be intended, as in a table or a requested list.

None of them is proof, so they only let a repeat run for longer before it is treated as a loop.
"""

import itertools
import re
from collections import Counter

from tokenwheel.measures.loops import BREAK, DATA, ENDING, Loop

# For how many characters a repeat that may be intended can go on.
MAX_REPEAT = 5_000
MAX_SERIES = 20_000  # for data with changing numbers, or prose whose numbers do not just count

WORD = re.compile(r"[^\W\d_]+")
NUMBER = re.compile(r"[0-9]{1,9}")
LIST_NUMBER = re.compile(r"^\W*[0-9]+[.)] ", re.MULTILINE)
ASKS_FOR_REPEATS = re.compile(r"\b(times|twice|repeat)\b", re.IGNORECASE)
CHOICE_MARK = r"""(?:[,:/|"'“”]|\bor\b)"""  # as in: yes or no, "Pass"/"Fail"
REFRAIN_LAPS = 1.5  # A repeat shorter than this many copies of its phrase may be a refrain.
CHANGING_VALUES = 3  # the different numbers or new words that a series has in its last few lines
DATA_MARKS = 5  # the brackets, bars and so on that code or a table has there
MAX_LABELS = 4  # the most different labels in a list such as "Pass, Fail, Pass"
LABELLED_LINES = 0.8  # the fraction of its lines that must be labels; the rest may introduce it


def allowance(text: str, loop: Loop, prompt: str) -> int:
    """Returns for how many characters a repeat may go on before it is treated as a loop."""
    text = text[: loop.found_at]
    repeated = text[loop.start :]
    recent = LIST_NUMBER.sub("", repeated)[-ENDING:]
    if recent.isspace():
        return 0
    is_data = len(DATA.findall(recent)) >= DATA_MARKS or not WORD.search(recent)
    if len(set(NUMBER.findall(recent))) >= CHANGING_VALUES:
        return MAX_REPEAT if only_counts(repeated) and not is_data else MAX_SERIES
    may_be_intended = (
        is_data
        or len(repeated) < REFRAIN_LAPS * len(loop.phrase)
        or ASKS_FOR_REPEATS.search(prompt)
        or _is_supplied(repeated[-ENDING:], prompt)
        or _has_new_words(recent, text)
        or _are_labels(text[-MAX_REPEAT:])
    )
    return MAX_REPEAT if may_be_intended else 0


def only_counts(repeated: str) -> bool:
    """Returns whether the end of a text repeats earlier text, ignoring numbers that count up."""
    numbers = set(map(int, NUMBER.findall(repeated)))
    laps = NUMBER.sub(lambda found: "0" if int(found[0]) - 1 in numbers else found[0], repeated)
    laps = laps.rstrip("0123456789")  # The last number may be unfinished.
    ending = laps[-min(ENDING, len(laps)) // 2 :]
    return ending in laps[:-1]


def words_of(sentence: str) -> str:
    return " ".join(WORD.findall(sentence.lower()))


def _has_new_words(recent: str, text: str) -> bool:
    """Returns whether `recent` has about one word per line that occurs only once in `text`.

    A weekly plan is an example: its lines are alike, but each names a new day.
    """
    new_words = [word for word in WORD.findall(recent) if text.count(word) == 1]
    lines = list(filter(None, recent.splitlines()))
    return len(new_words) >= max(CHANGING_VALUES, len(lines) - 2)  # Two lines may be partial.


def _are_labels(text: str) -> bool:
    """Returns whether the lines are a few labels, such as Pass and Fail, in a varying order."""
    lines = list(filter(None, map(words_of, text.splitlines()[:-1])))
    labels = {line for line, count in Counter(lines).items() if count > 1}
    pairs = {pair for pair in itertools.pairwise(lines) if labels.issuperset(pair)}
    are_most = sum(line in labels for line in lines) >= LABELLED_LINES * len(lines)
    # In a loop, each label would always be followed by the same one.
    return are_most and len(labels) <= MAX_LABELS and len(pairs) > len(labels)


def _is_supplied(repeated: str, prompt: str) -> bool:
    """Returns whether the repeated words come from the prompt.

    If the repeated sentences differ, only the words that differ between them must be in the prompt.
    """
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
    """Returns whether the prompt presents a word as a label: capitalised, quoted or as a choice."""
    if word != word.lower() and word in prompt:
        return True
    beside_a_mark = rf"{CHOICE_MARK} ?{word}|{word} ?{CHOICE_MARK}"
    return re.search(beside_a_mark, prompt, re.IGNORECASE) is not None
