"""Sampling."""

from typing import Any

from pydantic import Field

from tokenwheel.errors import InputError
from tokenwheel.settings import Settings, between


class Sampling(Settings):
    """How scores become a wheel. A setting that is not named is off; `temperature=0` is greedy."""

    also_known = ("greedy",)

    temperature: float = Field(default=1.0, ge=0, description="a finite number, 0 (greedy) or more")
    top_k: int = Field(default=0, ge=0, description="a whole number, 0 (off) or more")
    top_p: float = between(1.0, 0.0, 1, " (1 is off)")
    min_p: float = between(0.0, 0.0, 1, " (0 is off)")
    repetition_penalty: float = between(1.0, 0.01, 100, " (1 is off)")
    no_repeat_ngram_size: int = between(0, 0, 100, " (0 is off)")
    presence_penalty: float = between(0.0, -2.0, 2, " (0 is off)")
    frequency_penalty: float = between(0.0, -2.0, 2, " (0 is off)")

    @property
    def greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1

    @classmethod
    def of(cls, greedy: bool, values: dict[str, Any]) -> "Sampling":
        """From what a user named, where greedy is a word of its own."""
        clashing = [name for name in ("temperature", "top_k", "top_p", "min_p") if name in values]
        if greedy and clashing:
            raise InputError(
                f"greedy always takes the favourite, so {clashing[0]} would do nothing. "
                "Drop one of the two."
            )
        return cls(**values | ({"temperature": 0} if greedy else {}))

    def _words(self) -> list[str]:
        named = self.named()
        words = [f"{name}={value:.12g}" for name, value in named.items()]
        return ["greedy", *words[1:]] if self._only_greedy(named) else words

    @staticmethod
    def _only_greedy(named: dict[str, Any]) -> bool:
        return named.get("temperature") == 0 and not named.keys() & {"top_k", "top_p", "min_p"}

    def spec(self) -> str:
        """As `compare --strategy` takes it."""
        return ",".join(self._words()) or "temperature=1"

    def flags(self) -> str:
        """As `generate` takes it."""
        words = self.spec().replace("_", "-").replace("=", " ").split(",")
        return " ".join(f"--{word}" for word in words)
