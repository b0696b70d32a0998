"""Measures whether repeating a sentence makes the model likelier to repeat it (Xu et al. 2022)."""

import re
from collections.abc import Sequence

import numpy as np

from tokenwheel.display import Reported
from tokenwheel.errors import InputError, spelled
from tokenwheel.probes.reference import reference_text, spread
from tokenwheel.probes.shares import score_passages
from tokenwheel.progress import Progress
from tokenwheel.protocol import Floats, Model
from tokenwheel.result import Result

CLEAR_RISE = 0.1  # the least rise in mean probability that counts as an effect of earlier copies
SENTENCES = 40
SENTENCE_TOKENS = 5, 24  # shorter ones are stock phrases; longer ones fill the context
SENTENCE = re.compile(r".+?(?:[.!?]+(?=\s|$)|[。！？]+|$)", re.DOTALL)  # noqa: RUF001


class Copy(Result):
    """How likely the model finds the nth copy of a sentence, averaged over the sentences."""

    number: int
    probability: float  # the mean probability of its tokens
    favourite_rate: float  # the fraction of its tokens that are the argmax
    whole_rate: float  # how often all of them are, so that greedy would write the sentence again
    first_probability: float  # of its first token that is not white space
    first_favourite_rate: float


class Reinforcement(Reported, Result):
    """The result of `reinforce`: how likely each copy of a repeated sentence is."""

    copies: list[Copy]
    control: list[Copy]  # the same measurements with a different sentence in each position
    model: str
    sentences: list[str]
    private: bool = False  # the sentences are the user's own held-out text
    command: str = ""


def reinforce(
    model: Model, sentences: Sequence[str], copies: int, progress: Progress
) -> Reinforcement:
    fresh = _fresh_sentences(model, copies, progress)
    if any(not sentence.strip() for sentence in sentences):
        raise InputError("A sentence is empty. Give it some words.")
    repeated = [model.encode_continuation(_separated(text)) for text in sentences] or fresh
    if (copies + 1) * max(map(len, repeated)) > model.network.context:
        progress.notice(f"Early copies may not fit the context of {model.network.context} tokens.")
    # Another sentence comes first, so that the first copy has a context too. The control rotates
    # through the sentences, so that each of its positions is averaged over the same ones.
    leads = [fresh[(n - 1) % len(fresh)] for n in range(len(repeated))]
    texts = [[lead, *[ids] * copies] for lead, ids in zip(leads, repeated, strict=True)]
    texts += [[fresh[(n + k) % len(fresh)] for k in range(-1, copies)] for n in range(len(fresh))]
    measured = []
    for text in texts:
        measured.append(_measure(model, text))
        progress.advance("Scoring", len(measured), len(texts))
    return Reinforcement(
        copies=_averaged(measured[: len(repeated)]),
        control=_averaged(measured[len(repeated) :]),
        model=model.label,
        sentences=[model.text_of(ids).strip(" ") for ids in repeated],
        private=model.has_private_text and not sentences,
    )


def _separated(sentence: str) -> str:
    """Puts a space before a sentence, so that copies of it do not run together when joined.

    A sentence that begins or ends with a line break needs no space, and gets none.
    """
    sentence = sentence.strip(" ")
    return sentence if sentence != sentence.strip() else " " + sentence


def _fresh_sentences(model: Model, copies: int, progress: Progress) -> list[list[int]]:
    """Returns the token ids of at least `copies + 1` distinct sentences of reference text.

    It prefers sentences so short that `copies + 1` of them fit in the model's context together.
    """
    documents = reference_text(model, progress)
    low, high = SENTENCE_TOKENS
    fitting = min(high, model.network.context // (copies + 1))
    sentences = [sentence for text in documents for sentence in SENTENCE.findall(text)]
    lines = ["\n" + line for text in documents for line in text.split("\n")]
    for texts, least, most in ((sentences, low, fitting), (sentences, low, high), (lines, 2, None)):
        distinct = dict.fromkeys(text for text in texts if text.strip())
        encoded = (model.encode_continuation(text)[: None if most else high] for text in distinct)
        found = [ids for ids in encoded if least <= len(ids) <= (most or high)]
        if len(found) > copies:
            return [found[index] for index in spread(len(found), max(SENTENCES, copies + 1))]
    raise InputError(
        f"{model.name}: its held-out text has too few sentences for a control of {copies} fresh "
        f"ones. Lower {spelled('copies')}, or train on more text."
    )


def _measure(model: Model, sentences: list[list[int]]) -> Floats:
    """Measures how likely the model finds each sentence, given the sentences before it.

    The first sentence is only context. Each later one gets a row with the measurements in `Copy`.
    """
    lead, *copies = sentences
    scored = score_passages(model, [*model.opening, *lead], copies)
    measures = []
    for ids, (probs, best) in zip(copies, scored, strict=True):
        # Line ends before it are the same for any sentence, so they say nothing of this one.
        first = next((at for at, id_ in enumerate(ids) if model.tokenizer.pieces[id_].strip()), 0)
        measures.append([probs.mean(), best.mean(), best.all(), probs[first], best[first]])
    return np.array(measures)


def _averaged(measured: list[Floats]) -> list[Copy]:
    return [
        Copy(**dict(zip(Copy.model_fields, [number, *means], strict=True)))
        for number, means in enumerate(np.mean(measured, axis=0).tolist(), 1)
    ]
