"""The loop detectors that are compared.

Each returns how many characters it read before it reported a loop, or None. To include the other
packages, run `pip install llm-degen-guard mimo-stable`.
"""

import functools
import importlib.util
import re
from collections.abc import Callable

import numpy as np

import tokenwheel as tw
from benchmarks.loops.case import Case
from benchmarks.loops.generated import GPT2
from tokenwheel.measures import repetition

Detector = Callable[[Case], int | None]
CHUNK = 16  # characters fed at a time
# vLLM's rule has no defaults. On the tuning half, these settings found the most real loops
# with under 0.5 % of false alarms.
VLLM_PATTERN_SIZES = range(16, 257)
VLLM_MIN_COUNT = 4


def ours(case: Case) -> int | None:
    loop = tw.find_loop(case.text, case.cut_off)
    return loop and loop.found_at


def loop_rate(case: Case) -> int | None:
    """Applies Holtzman et al.'s rule to GPT-2's tokens. It looks only at the end of a text."""
    start = repetition.final_loop(_gpt2_tokenizer().encode(case.text).ids)
    return None if start is None else len(case.text)


def vllm(case: Case) -> int | None:
    """vLLM's `repetition_detection` as its docs describe it, on GPT-2's tokens.

    It stops a text as soon as it ends in `min_count` exact copies of a pattern of tokens, whose
    size is from `min_pattern_size` to `max_pattern_size`.
    """
    encoding = _gpt2_tokenizer().encode(case.text)
    ids = np.array(encoding.ids)
    ends = []
    for size in VLLM_PATTERN_SIZES:
        same_as_before = (ids[size:] == ids[:-size]).tobytes()
        start = same_as_before.find(bytes([True]) * size * (VLLM_MIN_COUNT - 1))
        if start >= 0:
            ends.append(start + size * VLLM_MIN_COUNT)
    return encoding.offsets[min(ends) - 1][1] if ends else None


@functools.cache
def _gpt2_tokenizer():
    from tokenizers import Tokenizer

    return Tokenizer.from_pretrained(GPT2)


def rep_4_over(threshold: float) -> Detector:
    return lambda case: len(case.text) if rep_4(case.text) > threshold else None


def rep_4(text: str) -> float:
    return repetition.rep_4(text.split()) or 0


def degen_guard(case: Case) -> int | None:
    """Streams the text through llm-degen-guard, with its default settings."""
    from degen_guard import DegenGuard

    text = case.text
    guard = DegenGuard()
    for at in range(0, len(text), CHUNK):
        if guard.feed(text[at : at + CHUNK])[0]:
            return min(at + CHUNK, len(text))
    return None


def mimo_stable(case: Case) -> int | None:
    """Feeds the text to mimo-stable in its instant mode, a line or sentence at a time."""
    from mimo_stable.detect_loop import LoopDetector

    detector = LoopDetector(text_mode="instant", json_output=True)
    for block in re.finditer(r".+?(?:[.!?] |。|$)", case.text, re.MULTILINE):
        detector.process_block(block[0])
        if detector.loop_detected:
            return block.end()
    return None


def installed_peers() -> dict[str, Detector]:
    peers = {"llm-degen-guard": degen_guard, "mimo-stable": mimo_stable}
    return {name: peer for name, peer in peers.items() if importlib.util.find_spec(peer.__name__)}
