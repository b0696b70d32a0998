"""The fields and checks that completion requests and chat requests have in common."""

from collections.abc import Sequence
from typing import Any, ClassVar

from pydantic import ConfigDict, Field

from tokenwheel.decoding.samples import batch_size
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.decoding.text.stream import Ending, Stop
from tokenwheel.protocol import Model
from tokenwheel.settings import MAX_SEED
from tokenwheel.web import limits
from tokenwheel.web.bodies import Body, SamplingBody, sampling_of
from tokenwheel.web.limits import Refusal
from tokenwheel.web.openai.deltas import Delta, Generation

Choice = dict[str, Any]


class StreamOptions(Body):
    include_usage: bool | None = None
    include_obfuscation: bool | None = None  # This is accepted and ignored.


class GenerationBody(SamplingBody):
    """The base class of completion requests and chat requests, with the fields that they share."""

    model_config = ConfigDict(extra="allow")  # An unknown field is accepted if it is null.

    id_prefix: ClassVar[str]
    answer_object: ClassVar[str]
    chunk_object: ClassVar[str]

    model: str | None = None  # This is ignored, because the server has only one model.
    max_tokens: int | None = Field(None, ge=0)
    n: int | None = Field(None, ge=1, le=limits.CHOICES)
    seed: int | None = Field(None, ge=-(2**63), lt=2**64)
    stop: str | list[str] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    stop_on_loop: bool | None = None

    # Accepted and not used: they are for OpenAI's own records, billing and caches.
    user: str | None = None
    safety_identifier: str | None = None
    metadata: dict[str, Any] | None = None
    store: bool | None = None
    service_tier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_options: dict[str, Any] | None = None
    prompt_cache_retention: str | None = None

    def generation(self, model: Model) -> Generation:
        """Validates the request, and returns the `Generation` that will answer it."""
        raise NotImplementedError

    def choice(self, deltas: Sequence[Delta]) -> Choice:
        """Returns one entry of the response's `choices`, built from all of that choice's deltas."""
        raise NotImplementedError

    def chunk(self, delta: Delta) -> Choice:
        """Returns the entry of `choices` for one event of a streamed response."""
        return self.choice([delta])

    def new_generation(
        self, model: Model, prompts: list[tuple[str, list[int]]], length: int, logprobs: int | None
    ) -> Generation:
        """Checks the shared fields, and builds the `Generation`. A prompt is (text, token ids)."""
        unknown = self.model_extra or {}
        refuse_used(**{name: value is not None for name, value in unknown.items()})
        sampling = sampling_of(self)
        if sampling.token_healing and logprobs is not None:
            raise Refusal("token_healing rewrites the prompt's end, so drop logprobs.", "logprobs")
        if length > limits.MAX_TOKENS:  # Many clients ask for far more than they need.
            length = min(limits.MAX_TOKENS, limits.BEAM_TOKENS // sampling.num_beams)
        if sampling.num_beams * length > limits.BEAM_TOKENS:
            raise Refusal(f"num_beams × max_tokens is over {limits.BEAM_TOKENS:,}.", "num_beams")
        tokens = length + max(len(ids) for _, ids in prompts)
        if sampling.num_beams > (most := batch_size(model, tokens, limits.BEAM_GB)):
            raise Refusal(f"Texts this long leave room for num_beams={most} at most.", "num_beams")
        return Generation(
            model, prompts, self._seed(), self.n or 1, sampling, length, self._stop(), logprobs
        )

    def _seed(self) -> int:
        """Returns the seed reduced to 32 bits, so that `generate --seed` can give the same text."""
        if self.seed is None:
            return seed_or_drawn(None)
        return (self.seed ^ (self.seed >> 32)) & MAX_SEED

    def _stop(self) -> Stop:
        stop = [self.stop] if isinstance(self.stop, str) else self.stop or []
        sizes_fit = all(0 < len(text) <= limits.STOP_CHARACTERS for text in stop)
        if len(stop) > limits.STOP_STRINGS or not sizes_fit:
            raise Refusal(
                f"stop: give up to {limits.STOP_STRINGS} strings "
                f"of 1 to {limits.STOP_CHARACTERS} characters.",
                "stop",
            )
        return [*stop, Ending.LOOP] if self.stop_on_loop else stop


def refuse_used(**fields: object) -> None:
    """Rejects a request that uses an unsupported field.

    Each keyword is the name of such a field, and its value is true if the request uses the field.
    """
    for name, used in fields.items():
        if used:
            raise Refusal(f"{name} is not supported. Leave it out.", name)
