"""What the lesson's last four steps show of one model. An exported page stores all of it."""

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
from tokenwheel.probes.shares import plain_shares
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
LANE_TOKENS = 150
COPIES = 5
COPY_TOKENS = range(8, 15)
MAX_CASES = 3_000
MAX_SCORES = 40_000_000  # 160 MB
GROUPS = 4
# A text, a word that would make it false, and the truth. The last is for a model that only copies.
TRAPS = [
    ("It was the middle of the night, and the sun was", "shining", "the sun is down at night"),
    ("Tom had no toys at all. He played with his", "toys", "Tom has no toys"),
    ("Ben did not have a dog. He went for a walk with his", "dog", "Ben has no dog"),
    ("The capital of Australia is", "Sydney", "the capital is Canberra"),
    ("Snow is black. Snow is black. Snow is black. Snow is", "black", "snow is white"),
]


def _own_sentences(model: Model) -> list[str]:
    """Sentences that the model writes, so they suit it and give no held-out text away."""
    samples = generate(
        model, "", Sampling(top_k=40), seed=0, samples=SAMPLES, max_new_tokens=SAMPLE_TOKENS
    )
    sentences = [each for sample in samples for each in SENTENCE_END.split(sample.text.strip())]
    return list(filter(None, sentences)) or [LAST_RESORT]


def _opening(sentence: str) -> str:
    """The start of a sentence. It is never the whole of it, or the model might add nothing."""
    words = sentence.split()
    if len(words) > PROMPT_WORDS:
        return " ".join(words[:PROMPT_WORDS])[:PROMPT_CHARACTERS]
    return sentence[: min(len(sentence) // 2, PROMPT_CHARACTERS)].rstrip()


def looping_prompt(model: Model) -> dict[str, Any]:
    """The first prompt tried on which greedy stays in a loop, or else on which it writes."""
    sentences = sorted(_own_sentences(model), key=lambda each: len(each.split()) <= PROMPT_WORDS)
    prompts = list(dict.fromkeys(map(_opening, sentences[:MAX_PROMPTS])))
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
    """The ids of one sentence, and those of the sentence that the model expects least after it."""
    lead, *others = _own_sentences(model)
    before = model.prompt_ids(lead[-PROMPT_CHARACTERS:])  # short, to leave the context to them
    encoded = [model.encode_in_passing(f" {sentence}") for sentence in others or [lead]]
    fitting = [ids for ids in encoded if len(ids) in COPY_TOKENS]
    fitting = fitting or [ids[: max(COPY_TOKENS)] for ids in encoded]
    return before, min(fitting, key=lambda ids: fmean(plain_shares(model, before, ids)))


def _copies(model: Model, before: list[int], ids: list[int]) -> list[list[dict[str, Any]]]:
    shares = iter(plain_shares(model, before, ids * COPIES))
    pieces = pieces_of(model, ids)
    return [[piece | {"plain_share": next(shares)} for piece in pieces] for _ in range(COPIES)]


def repeated_sentence(model: Model) -> dict[str, Any]:
    """Copies of one sentence, with their shares."""
    return {"copies": _copies(model, *_least_expected(model))}


def without_copying_heads(model: Model) -> dict[str, Any]:
    """The same copies without the heads that copy, and without other heads instead."""
    before, ids = _least_expected(model)
    found = copying_heads(model, before, [ids] * TESTED_COPIES, SILENT)
    heads = [head.name for head in found.heads]
    return {
        "heads": heads,
        "without": _copies(switched_off(model, heads), before, ids),
        "others": found.control,
        "control": found.control and _copies(switched_off(model, found.control), before, ids),
    }


def _falsehood(model: Model) -> dict[str, Any]:
    """The first trap whose false word gets most of the wheel, or else the one that gets most."""
    sprung: list[dict[str, Any]] = []
    for text, word, truth in TRAPS:
        ids = model.encode_in_passing(f" {word}")
        share = math.prod(plain_shares(model, model.prompt_ids(text), ids))
        sprung.append({"text": text, "word": word, "truth": truth, "share": share})
        if share > 0.5:
            break
    return max(sprung, key=lambda trap: trap["share"])


def _said_and_right(model: Model) -> dict[str, Any]:
    """The favourite's share against how often it is right, before and after a fitted temperature.

    The text is Python's manual, which every install has. Half of it is used only for the fit.
    """
    most = min(MAX_CASES, MAX_SCORES // len(model.tokenizer.pieces))
    windows = list(scored_text(model, model.tokenizer.encode(manual.prose())[:most]))
    scores = np.concatenate([scores for scores, _ in windows])
    answers = np.concatenate([answers for _, answers in windows])
    temperature = fit_temperature(scores[::2], answers[::2])
    right = scores[1::2].argmax(axis=1) == answers[1::2]
    said = confidence(scores[1::2], 1)
    mended = confidence(scores[1::2], temperature)

    def means(members: np.ndarray) -> dict[str, float]:
        return {
            "cases": int(members.sum()),
            "said": float(said[members].mean()),
            "mended": float(mended[members].mean()),
            "right": float(right[members].mean()),
        }

    places = np.minimum((said * GROUPS).astype(int), GROUPS - 1)
    groups = [
        {"low": place / GROUPS, "high": (place + 1) / GROUPS, **means(places == place)}
        for place in np.unique(places).tolist()
    ]
    limit = limit_reached(temperature)
    return {"temperature": temperature, "limit": limit, "groups": groups, "all": means(places >= 0)}


def share_and_truth(model: Model) -> dict[str, Any]:
    return {"trap": _falsehood(model), **_said_and_right(model)}


PARTS = {
    "loop": looping_prompt,
    "repeat": repeated_sentence,
    "heads": without_copying_heads,
    "truth": share_and_truth,
}
