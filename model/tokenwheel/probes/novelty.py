"""Compares generated text with a model's training text, to see how much of it is copied."""

from collections.abc import Callable, Iterator, Sequence

from tokenwheel.decoding.samples import Sample
from tokenwheel.decoding.texts import Start
from tokenwheel.protocol import Seen

MIN_TRIES, TRIES_A_SAMPLE = 200, 30
LEAD = 200  # how many of the prompt's last characters are searched for the start of a word
MIN_BATCH = 8
# Held-out text has leaked if more than this fraction of it is also in the training text. Ordinary
# prose and verse stay well below that.
MUCH_LEAKED = 0.1


def recited_spans(seen: Seen, prompt: str, text: str, ended: bool = True) -> list[tuple[int, int]]:
    """Returns the character spans of `text` that are copied from the training text.

    If the prompt and `text` make up a whole training document, all of `text` counts, however short.
    """
    if ended and text.strip() and seen.is_document(prompt + text):
        return [(0, len(text))]
    return seen.recited(text)


def copied_fraction(seen: Seen, prompt: str, text: str, ended: bool = True) -> float:
    spans = recited_spans(seen, prompt, text, ended)
    return sum(end - start for start, end in spans) / max(1, len(text))


def real_word_fraction(
    has_word: Callable[[str], bool], prompt: str, text: str, cut_off: bool
) -> float | None:
    """Returns the fraction of the text's words that occur in the training text."""
    from tokenwheel.tokens.seen import WORD

    lead = prompt[-LEAD:]  # A word that begins in the prompt is checked whole.
    whole = lead + text
    words = [found for found in WORD.finditer(whole) if found.end() > len(lead)]
    if cut_off and words and words[-1].end() == len(whole):
        words.pop()
    return sum(has_word(found[0]) for found in words) / len(words) if words else None


def most_tries(samples: int) -> int:
    return max(MIN_TRIES, TRIES_A_SAMPLE * samples)


def new_samples(
    write: Callable[[Sequence[Start]], list[Sample]], starts: Sequence[Start], wanted: int
) -> Iterator[Sample]:
    """Generates samples with `write`, and yields up to `wanted` that are new.

    It skips a sample that is empty, copies the training text or equals an earlier sample.
    """
    texts: set[str] = set()
    tried = 0
    while tried < len(starts):
        batch = starts[tried : tried + max(MIN_BATCH, 2 * (wanted - len(texts)))]
        tried += len(batch)
        for sample in write(batch):
            text = sample.text.strip()
            if text and not sample.copied and text not in texts:
                texts.add(text)
                yield sample
                if len(texts) == wanted:
                    return
