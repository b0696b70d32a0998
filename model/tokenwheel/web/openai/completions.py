"""The request and response formats of /v1/completions."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from tokenwheel.protocol import Model
from tokenwheel.web import limits
from tokenwheel.web.bodies import checked_ids
from tokenwheel.web.limits import Refusal
from tokenwheel.web.openai.body import Choice, GenerationBody, refuse_used
from tokenwheel.web.openai.deltas import Delta, Generation, Token, token_name

DEFAULT_MAX_TOKENS = 16  # This is OpenAI's default.


class CompletionBody(GenerationBody):
    id_prefix = "cmpl"
    answer_object = chunk_object = "text_completion"

    prompt: str | list[int] | list[str] | list[list[int]] | None = None
    logprobs: int | None = Field(None, ge=0, le=limits.LOGPROBS)
    echo: bool | None = None
    best_of: int | None = None
    suffix: str | None = None

    def generation(self, model: Model) -> Generation:
        refuse_used(best_of=self.best_of not in (None, 1, self.n), suffix=self.suffix)
        prompts = [_prompt(model, each) for each in self._prompts()]
        scored = self.echo and self.logprobs is not None
        if scored and max(len(ids) for _, ids in prompts) > limits.SCORED_PROMPT_TOKENS:
            raise Refusal(
                "With echo and logprobs a prompt has at most "
                f"{limits.SCORED_PROMPT_TOKENS:,} tokens.",
                "prompt",
            )
        length = DEFAULT_MAX_TOKENS if self.max_tokens is None else self.max_tokens
        generation = self.new_generation(model, prompts, length, self.logprobs)
        generation.echo = bool(self.echo)
        return generation

    def _prompts(self) -> list[Any]:
        """Returns the request's prompts as a list. Each is a string or a list of token ids."""
        given: Any = "" if self.prompt is None else self.prompt
        is_one = isinstance(given, str) or (given and isinstance(given[0], int))
        prompts = [given] if is_one else list(given)
        if not 0 < len(prompts) * (self.n or 1) <= limits.CHOICES:
            raise Refusal(
                f"prompts × n must be from 1 to {limits.CHOICES}.", "n" if prompts else "prompt"
            )
        return prompts

    def choice(self, deltas: Sequence[Delta]) -> Choice:
        tokens = [delta.token for delta in deltas if delta.token]
        logprobs = {
            "tokens": [token_name(token.content) for token in tokens],
            "token_logprobs": [token.logprob for token in tokens],
            "top_logprobs": [_top_logprobs(token) for token in tokens],
            "text_offset": [token.offset for token in tokens],
        }
        return {
            "text": "".join(delta.text for delta in deltas),
            "index": deltas[0].index,
            "logprobs": None if self.logprobs is None else logprobs,
            **deltas[-1].ending(),
        }


def _prompt(model: Model, given: str | list[int]) -> tuple[str, list[int]]:
    if isinstance(given, str):
        return given, model.prompt_ids(given)
    ids = checked_ids(model, given, "prompt")
    return model.decode(ids), model.prompt_ids(ids)


def _top_logprobs(token: Token) -> dict[str, float] | None:
    if token.logprob is None:
        return None
    top: dict[str, float] = {}
    for content, logprob in (*token.top_logprobs, (token.content, token.logprob)):
        top.setdefault(token_name(content), logprob)  # Two ids may have the same bytes.
    return top
