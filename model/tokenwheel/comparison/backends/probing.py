"""Sends short requests to find which sampling settings a server obeys, and in what order.

Engines accept fields that they then ignore. This varies with the version and the model, so it
cannot be looked up in a table. A test shows only that a setting has an effect. It cannot show that
the server's formula is the same as ours, or detect a default setting that the server keeps on.
"""

import itertools
from collections.abc import Callable
from typing import Any

from tokenwheel.comparison.backends.endpoint import RefusedError
from tokenwheel.comparison.prompts import Prompt, as_chat
from tokenwheel.decoding.rules.sampling import OPTIONS, Order, Sampling

TOKENS = 24
MOST_REQUESTS = 18  # to test one setting; two or three are enough if the server obeys it
# The first prompt invites repetition, which shows a penalty. The others have many likely
# continuations, which shows truncation.
PLAIN_PROMPTS = "red, green, red, green, red, green,", "Once upon a time", "The list of the"
CHAT_PROMPTS = "Say 'red, green' ten times.", "Tell me a story.", "List names for a cat."
NUMBERS = range(len(PLAIN_PROMPTS))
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
# If top-p is applied first, it keeps only the likeliest token, so the text is the greedy one. If
# the temperature comes first, top-p keeps 1% of an almost uniform distribution.
ORDER_TEST = Sampling(temperature=100, top_p=0.01)
REFUSALS = 400, 422  # the statuses for a request that the server will not take
LEAST_CHARACTERS = 10  # shorter texts can be equal by chance


class Probe:
    """Tests one server. `complete(prompt, sampling, seed)` must return a short text from it."""

    def __init__(
        self,
        complete: Callable[[Prompt, Sampling, int], str],
        notice: Callable[[str], None],
        chat: bool,
    ) -> None:
        self.complete = complete
        self.notice = notice
        self.prompts = [Prompt(text) for text in PLAIN_PROMPTS]
        if chat:
            self.prompts = [as_chat(Prompt(text), None) for text in CHAT_PROMPTS]
        self.texts: dict[tuple[int, Sampling, int], str] = {}
        self.effects: dict[str, bool] = {}

    def ignored(self, sampling: Sampling) -> list[str]:
        # The temperature is always tested, since even a value of 1 must override the server's own.
        names = [name for name in STRONG if name in ("temperature", *sampling.specified())]
        return [name for name in names if not self._obeys(name, sampling)]

    def order(self) -> Order:
        """Returns "llama.cpp" if top-p is applied before temperature, or else "transformers"."""
        for number in NUMBERS:
            greedy = self._text(number, GREEDY)
            if len(greedy) >= LEAST_CHARACTERS and greedy == self._text(number, ORDER_TEST):
                return "llama.cpp"
        return "transformers"

    def _obeys(self, name: str, sampling: Sampling) -> bool:
        """Returns whether the server obeys this setting. An inconclusive test counts as a yes."""
        try:
            if name not in self.effects:
                self.effects[name] = self._has_effect(name)
        except RefusedError as error:
            if error.status not in REFUSALS:
                raise
            return self._accepts(name, sampling)
        if self.effects[name]:
            return True
        if len({self._text(number, HOT) for number in NUMBERS} | self._greedy_texts()) == 1:
            self.notice(f"Every test of {name} got the same answer, so it may be ignored.")
            return True
        # A server that always decodes greedily is right for temperature 0, though it ignores it.
        wants_greedy = name == "temperature" and sampling.temperature == 0
        return wants_greedy and self._greedy_texts() == self._greedy_texts(seed=2)

    def _has_effect(self, name: str) -> bool:
        """Returns whether an extreme value of the setting changes the text for some test prompt.

        The changed text must come out the same twice. Otherwise a server that ignores the seed
        would seem to obey every setting.
        """
        bases = [HOT] if name in STRONG_CUTS else [GREEDY, HOT]
        for base, number in itertools.product(bases, NUMBERS):
            strong = base.changed(**STRONG[name])
            changed = self._text(number, strong)
            if changed == self._text(number, base):
                continue
            if changed == self.complete(self.prompts[number], strong, 1):
                return True
        return False

    def _accepts(self, name: str, sampling: Sampling) -> bool:
        """Returns whether the server accepts the value that `sampling` has for the setting `name`.

        This is the fallback for a server that refuses the extreme value with which we test it.
        """
        alone = Sampling(**{key: getattr(sampling, key) for key in (name, *OPTIONS[name])})
        try:
            self._text(0, alone)
        except RefusedError as error:
            if error.status not in REFUSALS:
                raise
            self._text(0, Sampling())  # if this fails too, the setting is not at fault
            self.notice(f"The test of {name} was refused: {error}")
            return False
        if name in sampling.specified():
            self.notice(f"The server takes {name}, but refuses the test of whether it obeys it.")
        return True

    def _greedy_texts(self, seed: int = 1) -> set[str]:
        return {self._text(number, GREEDY, seed) for number in NUMBERS}

    def _text(self, number: int, sampling: Sampling, seed: int = 1) -> str:
        key = number, sampling, seed
        if key not in self.texts:
            self.texts[key] = self.complete(self.prompts[number], sampling, seed)
        return self.texts[key]
