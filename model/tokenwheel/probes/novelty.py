"""A text beside what a model's folder remembers of its training text."""

from collections.abc import Callable, Iterator, Sequence

from tokenwheel.decoding.samples import Sample
from tokenwheel.decoding.texts import Start
from tokenwheel.protocol import Seen

MIN_TRIES, TRIES_A_SAMPLE = 200, 30
LEAD = 200  # characters of a prompt in which its last word may begin
MIN_BATCH = 8
MUCH_LEAKED = 0.1  # of held-out text in the training text; ordinary prose and verse stay well under


def recited_spans(seen: Seen, prompt: str, text: str, ended: bool = True) -> list[tuple[int, int]]:
    """The parts of `text` that stand in the training text: all of it, if it is a document."""
    if ended and text.strip() and seen.is_document(prompt + text):
        return [(0, len(text))]
    return seen.recited(text)


def copied_share(seen: Seen, prompt: str, text: str, ended: bool = True) -> float:
    spans = recited_spans(seen, prompt, text, ended)
    return sum(end - start for start, end in spans) / max(1, len(text))


def real_word_share(
    has_word: Callable[[str], bool], prompt: str, text: str, cut_off: bool
) -> float | None:
    """A word that begins in the prompt counts whole; one that the length cut off, not at all."""
    from tokenwheel.tokens.seen import WORD

    lead = prompt[-LEAD:]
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
    """The first `wanted` that are not empty, not copied and not repeats of each other."""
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
