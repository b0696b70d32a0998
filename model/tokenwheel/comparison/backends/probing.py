"""Short requests that show which settings a server obeys, and in what order.

Engines accept fields that they ignore, and change between versions and models, so no table can say.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from tokenwheel.comparison.prompts import Prompt, as_chat
from tokenwheel.decoding.rules.sampling import Order, Sampling

TOKENS = 24
# Two that invite repetition, for the penalties, and one that leaves much choice, for the cuts.
PLAIN_PROMPTS = "red, green, red, green, red, green,", "Once upon a time", "The list of the"
CHAT_PROMPTS = "Say 'red, green' ten times.", "Tell me a story.", "List names for a cat."
GREEDY = Sampling(temperature=0)
HOT = Sampling(temperature=2)  # the most that OpenAI's API allows
# For each setting, values so strong that they must change a text.
STRONG_CUTS: dict[str, dict[str, Any]] = {
    "temperature": {"temperature": 0},
    "top_k": {"top_k": 1},
    "top_p": {"top_p": 0.0001},
    "min_p": {"min_p": 1},
    "typical_p": {"typical_p": 0.0001},
    "top_n_sigma": {"top_n_sigma": 0.001},
    "xtc_probability": {"xtc_probability": 1, "xtc_threshold": 0.001},
    "mirostat_tau": {"mirostat_tau": 0.1},
}
STRONG_PENALTIES: dict[str, dict[str, Any]] = {
    "repetition_penalty": {"repetition_penalty": 2},
    "presence_penalty": {"presence_penalty": 2},
    "frequency_penalty": {"frequency_penalty": 2},
    "dry_multiplier": {"dry_multiplier": 100, "dry_allowed_length": 1},
    "logit_bias": {"logit_bias": {64: 100}},
}
STRONG = STRONG_CUTS | STRONG_PENALTIES
# If top-p acts first, it leaves the favourite alone. If not, it leaves 1 % of a flat wheel.
ORDER_TEST = Sampling(temperature=100, top_p=0.01)
LEAST_CHARACTERS = 10  # shorter texts can be equal by chance


class Probe:
    """`complete(prompt, sampling, seed)` gives a short text from the server."""

    def __init__(self, complete: Callable[[Prompt, Sampling, int], str], chat: bool) -> None:
        self.complete = complete
        self.prompts = [Prompt(text) for text in PLAIN_PROMPTS]
        if chat:
            self.prompts = [as_chat(Prompt(text), None) for text in CHAT_PROMPTS]
        self.text = functools.cache(self._text)
        self.obeys = functools.cache(self._obeys)

    def _text(self, number: int, sampling: Sampling, seed: int = 1) -> str:
        return self.complete(self.prompts[number], sampling, seed)

    def _obeys(self, name: str) -> bool:
        """Whether a strong value of the setting changes some text, and in the same way twice.

        Without the second time, a server that ignores the seed would seem to obey everything.
        """
        bases = [HOT] if name in STRONG_CUTS else [GREEDY, HOT]
        for base, (number, prompt) in itertools.product(bases, enumerate(self.prompts)):
            strong = base.changed(**STRONG[name])
            changed = self.text(number, strong)
            if changed != self.text(number, base) and changed == self.complete(prompt, strong, 1):
                return True
        return False

    def is_blind(self) -> bool:
        """Whether every answer is the same, such as empty, so that it says nothing of a setting."""
        cases = itertools.product(range(len(self.prompts)), (HOT, GREEDY))
        return all(self.text(number, base) == self.text(0, HOT) for number, base in cases)

    def is_always_greedy(self) -> bool:
        numbers = range(len(self.prompts))
        return all(self.text(number, GREEDY) == self.text(number, GREEDY, 2) for number in numbers)

    def order(self) -> Order:
        """llama.cpp's order if top-p acts before the temperature, and otherwise transformers'."""
        for number in range(len(self.prompts)):
            greedy = self.text(number, GREEDY)
            if len(greedy) >= LEAST_CHARACTERS and greedy == self.text(number, ORDER_TEST):
                return "llama.cpp"
        return "transformers"
