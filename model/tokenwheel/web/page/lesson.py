"""Computes the figures that the lesson's steps show about a model.

A step in static/lesson/model-steps.js asks for one of `PARTS` by name. An exported page stores the
results of all of them, so these functions need no copy in JavaScript.
"""

import math
import re
from statistics import fmean
from typing import Any

import numpy as np

from tokenwheel.api.copying import TESTED_COPIES, copying_heads
from tokenwheel.api.generation import generate
from tokenwheel.corpus.builtin import manual
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.measures.loops import find_loop
from tokenwheel.probes.calibration import confidence, fit_temperature, limit_reached
from tokenwheel.probes.heads import switched_off
from tokenwheel.probes.loss import scored_text
from tokenwheel.probes.shares import token_probabilities
from tokenwheel.progress import SILENT
from tokenwheel.protocol import Model
from tokenwheel.web.page.texts import pieces_of

SAMPLES = 4
SAMPLE_TOKENS = 60
SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")
LAST_RESORT = "The cat sat on the mat."
MAX_PROMPTS = 16
PROMPT_WORDS = 4
PROMPT_CHARACTERS = 40
LANE_TOKENS = 150  # The length of the greedy, sampled and hot texts.
COPIES = 5
COPY_TOKENS = range(8, 15)  # The preferred length of the sentence that is repeated.
MAX_CASES = 3_000  # The most tokens on which calibration is measured.
MAX_LOGITS = 40_000_000  # These take 160 MB.
GROUPS = 4  # The number of bins of confidence.
# Each entry has a prompt, a next word that would make it false, and the truth. The last entry
# misleads even a model that knows nothing and only copies.
TRAPS = [
    ("It was the middle of the night, and the sun was", "shining", "the sun is down at night"),
    ("Tom had no toys at all. He played with his", "toys", "Tom has no toys"),
    ("Ben did not have a dog. He went for a walk with his", "dog", "Ben has no dog"),
    ("The capital of Australia is", "Sydney", "the capital is Canberra"),
    ("Snow is black. Snow is black. Snow is black. Snow is", "black", "snow is white"),
]


def _own_sentences(model: Model) -> list[str]:
    """Samples example sentences from the model, so that the lesson reveals no validation text."""
    samples = generate(
        model, "", Sampling(top_k=40), seed=0, samples=SAMPLES, max_new_tokens=SAMPLE_TOKENS
    )
    sentences = [each for sample in samples for each in SENTENCE_END.split(sample.text.strip())]
    return list(filter(None, sentences)) or [LAST_RESORT]


def _prompt_from(sentence: str) -> str:
    """Returns the start of a sentence as a prompt. A whole sentence might make the model stop."""
    words = sentence.split()
    if len(words) > PROMPT_WORDS:
        return " ".join(words[:PROMPT_WORDS])[:PROMPT_CHARACTERS]
    return sentence[: min(len(sentence) // 2, PROMPT_CHARACTERS)].rstrip()


def looping_prompt(model: Model) -> dict[str, Any]:
    """Searches for a prompt on which greedy decoding falls into a loop.

    The candidates are the starts of sentences sampled from the model. If none of them loops, the
    result has `loops` set to false, and holds the first prompt that the model continued at all.
    """
    sentences = sorted(_own_sentences(model), key=lambda each: len(each.split()) <= PROMPT_WORDS)
    prompts = list(dict.fromkeys(map(_prompt_from, sentences[:MAX_PROMPTS])))
    continued = []
    for prompt in prompts:
        (greedy,) = generate(model, prompt, Sampling(temperature=0), max_new_tokens=LANE_TOKENS)
        second_half = greedy.text[len(greedy.text) // 2 :]
        if greedy.finish_reason == "length" and find_loop(second_half, cut_off=True):
            return {"prompt": prompt, "length": LANE_TOKENS, "loops": True}
        if greedy.text:
            continued.append(prompt)
    return {"prompt": (continued or prompts)[0], "length": LANE_TOKENS, "loops": False}


def _least_expected(model: Model) -> tuple[list[int], list[int]]:
    """Returns the token ids of a short prompt, and of a sentence that is unlikely to follow it.

    A likely sentence would have little room to become likelier when it is repeated.
    """
    lead, *others = _own_sentences(model)
    before = model.prompt_ids(lead[-PROMPT_CHARACTERS:])  # The copies need most of the context.
    encoded = [model.encode_continuation(f" {sentence}") for sentence in others or [lead]]
    fitting = [ids for ids in encoded if len(ids) in COPY_TOKENS]
    fitting = fitting or [ids[: max(COPY_TOKENS)] for ids in encoded]
    return before, min(fitting, key=lambda ids: fmean(token_probabilities(model, before, ids)))


def _copies(model: Model, before: list[int], ids: list[int]) -> list[list[dict[str, Any]]]:
    """Repeats `ids` after the prompt `before`. Returns each copy's tokens and probabilities."""
    probs = iter(token_probabilities(model, before, ids * COPIES))
    tokens = pieces_of(model, ids)
    return [[token | {"plain_share": next(probs)} for token in tokens] for _ in range(COPIES)]


def repeated_sentence(model: Model) -> dict[str, Any]:
    """Returns the probability of each token in several consecutive copies of one sentence."""
    return {"copies": _copies(model, *_least_expected(model))}


def without_copying_heads(model: Model) -> dict[str, Any]:
    """Returns the probabilities of a repeated sentence with the copying heads switched off.

    Those are the attention heads that the repeats depend on most. As a control, it also returns the
    probabilities with other heads switched off instead.
    """
    before, ids = _least_expected(model)
    found = copying_heads(model, before, [ids] * TESTED_COPIES, SILENT)
    heads = [head.name for head in found.heads]
    return {
        "heads": heads,
        "without": _copies(switched_off(model, heads), before, ids),
        "others": found.control,
        "control": found.control and _copies(switched_off(model, found.control), before, ids),
    }


def _likeliest_false_word(model: Model) -> dict[str, Any]:
    """Finds a prompt that the model is likely to continue with a factually wrong word.

    It returns the first example in `TRAPS` whose wrong word has a probability above one half, or
    else the example whose wrong word is likeliest.
    """
    tried: list[dict[str, Any]] = []
    for text, word, truth in TRAPS:
        ids = model.encode_continuation(f" {word}")
        probability = math.prod(token_probabilities(model, model.prompt_ids(text), ids))
        tried.append({"text": text, "word": word, "truth": truth, "share": probability})
        if probability > 0.5:
            break
    return max(tried, key=lambda trap: trap["share"])


def _calibration(model: Model) -> dict[str, Any]:
    """Compares the model's confidence with its top-1 accuracy, overall and in bins of confidence.

    In the result, `said` is the mean confidence, `mended` is that after temperature scaling, and
    `right` is the accuracy. The text is Python's manual, which every installation has. The
    temperature is fitted on every second token, and the figures are measured on the others.
    """
    most = min(MAX_CASES, MAX_LOGITS // len(model.tokenizer.pieces))
    windows = list(scored_text(model, model.tokenizer.encode(manual.prose())[:most]))
    logits = np.concatenate([logits for logits, _ in windows])
    answers = np.concatenate([answers for _, answers in windows])
    temperature = fit_temperature(logits[::2], answers[::2])
    right = logits[1::2].argmax(axis=1) == answers[1::2]
    unscaled = confidence(logits[1::2], 1)
    scaled = confidence(logits[1::2], temperature)

    def means(members: np.ndarray) -> dict[str, float]:
        return {
            "cases": int(members.sum()),
            "said": float(unscaled[members].mean()),
            "mended": float(scaled[members].mean()),
            "right": float(right[members].mean()),
        }

    bins = np.minimum((unscaled * GROUPS).astype(int), GROUPS - 1)
    groups = [
        {"low": index / GROUPS, "high": (index + 1) / GROUPS, **means(bins == index)}
        for index in np.unique(bins).tolist()
    ]
    limit = limit_reached(temperature)
    return {"temperature": temperature, "limit": limit, "groups": groups, "all": means(bins >= 0)}


def false_word_and_calibration(model: Model) -> dict[str, Any]:
    return {"trap": _likeliest_false_word(model), **_calibration(model)}


PARTS = {
    "loop": looping_prompt,
    "repeat": repeated_sentence,
    "heads": without_copying_heads,
    "truth": false_word_and_calibration,
}
