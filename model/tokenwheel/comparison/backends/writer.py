"""The interface through which a comparison gets texts from a local model or from a server."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from tokenwheel.comparison.prompts import Prompt
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import InputError
from tokenwheel.measures.continuations import Continuation

OnProgress = Callable[[float], None]  # is called with the fraction of the work that is done


class CannotSendError(InputError):
    """The engine has no way to apply these sampling settings."""


class ServerDefaults(Sampling):
    """Sampling settings in which anything that the user did not set keeps the server's default.

    With a plain `Sampling`, anything that the user did not set is turned off.
    """

    @classmethod
    def with_settings_of(cls, sampling: Sampling) -> "ServerDefaults":
        return cls(**{name: getattr(sampling, name) for name in sampling.model_fields_set})

    def specified(self) -> dict[str, Any]:
        """Returns the settings that the user gave, except those that are False.

        A value that equals our default is included, because the server's default may differ.
        """
        given = self.model_fields_set
        return {name: value for name, value in self if name in given and value is not False}


class Writer(Protocol):
    """Generates the texts of a comparison with one model."""

    name: str  # the model's name
    length: int  # the most tokens to generate for one text

    def check(self, sampling: Sampling) -> list[str]:
        """Raises CannotSendError if the settings cannot be applied, or else returns any caveats."""

    def ignored(self, sampling: Sampling, prompt: Prompt) -> list[str]:
        """Returns the names of the settings in `sampling` that the server ignores or refuses.

        The result can depend on whether `prompt` is a chat or plain text.
        """

    def write(
        self, asked: Sequence[tuple[Prompt, int]], sampling: Sampling, on_progress: OnProgress
    ) -> Iterable[tuple[int, Continuation]]:
        """Generates a text for each (prompt, seed) in `asked`, and yields it with its index there.

        After a failure or Ctrl-C, a writer may yield the texts that it finished before it raises.
        """

    def human(self, prompt: Prompt) -> Continuation:
        """Returns the prompt's human continuation, with its log-probability if that is known."""
