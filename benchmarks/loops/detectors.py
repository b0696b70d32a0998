"""Each detector as a function: a text → how many characters it took to raise the alarm, or None.

The other packages: pip install llm-degen-guard mimo-stable
"""

import functools
import importlib.util
import re
from collections.abc import Callable

import tokenwheel as tw
from benchmarks.loops.generated import GPT2
from tokenwheel.measures import repetition

Detector = Callable[[str], int | None]
CHUNK = 16  # characters fed at a time


def ours(text: str) -> int | None:
    loop = tw.find_loop(text)
    return loop and loop.found_at


def loop_rate(text: str) -> int | None:
    """Holtzman's rule, on GPT-2's tokens. It looks only at the end of a text."""
    start = repetition.final_loop(_gpt2_tokenizer().encode(text).ids)
    return None if start is None else len(text)


@functools.cache
def _gpt2_tokenizer():
    from tokenizers import Tokenizer

    return Tokenizer.from_pretrained(GPT2)


def rep_4_over(threshold: float) -> Detector:
    return lambda text: len(text) if rep_4(text) > threshold else None


def rep_4(text: str) -> float:
    return repetition.rep_4(text.split()) or 0


def degen_guard(text: str) -> int | None:
    """Its streaming interface, with its defaults."""
    from degen_guard import DegenGuard

    guard = DegenGuard()
    for at in range(0, len(text), CHUNK):
        if guard.feed(text[at : at + CHUNK])[0]:
            return min(at + CHUNK, len(text))
    return None


def mimo_stable(text: str) -> int | None:
    """It compares blocks that the caller cuts. These are lines and sentences, with no wait."""
    from mimo_stable.detect_loop import LoopDetector

    detector = LoopDetector(text_mode="instant", json_output=True)
    for block in re.finditer(r".+?(?:[.!?] |。|$)", text, re.MULTILINE):
        detector.process_block(block[0])
        if detector.loop_detected:
            return block.end()
    return None


def installed_peers() -> dict[str, Detector]:
    peers = {"llm-degen-guard": degen_guard, "mimo-stable": mimo_stable}
    return {name: peer for name, peer in peers.items() if importlib.util.find_spec(peer.__name__)}
