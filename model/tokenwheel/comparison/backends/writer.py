"""What a comparison asks of whoever writes its texts."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tokenwheel.comparison.prompts import Prompt
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import InputError
from tokenwheel.measures.continuations import Continuation

PROBE_REQUESTS = 18  # the most that a server is sent to test one setting
Report = Callable[[float], None]  # takes the share of the work that is done


class CannotSendError(InputError):
    """The engine has no way to apply these settings."""


class ServerDefaults(Sampling):
    """Only the settings that were given are sent. For the rest, the server's own apply."""

    @classmethod
    def beside(cls, sampling: Sampling) -> "ServerDefaults":
        return cls(**{name: getattr(sampling, name) for name in sampling.model_fields_set})

    def named(self) -> dict[str, Any]:
        return {name: value for name, value in self if name in self.model_fields_set}


class Writer(Protocol):
    name: str  # the model's
    length: int  # the most tokens of a text

    def check(self, sampling: Sampling) -> list[str]:
        """Refuses settings that it cannot apply. Returns what a reader should know of the row."""

    def ignored(self, sampling: Sampling, prompt: Prompt) -> list[str]:
        """The names of the settings that can be sent, but that this server does not obey."""

    def write(
        self, asked: Sequence[tuple[Prompt, int]], sampling: Sampling, report: Report
    ) -> list[Continuation]:
        """A text for each prompt and seed.

        If a server's texts stop part of the way, the error's `saved` has the finished ones, by
        their index in `asked`.
        """

    def human(self, prompt: Prompt) -> Continuation:
        """The text that really followed, scored if it can be."""
