"""The request and response formats of /v1/chat/completions."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from tokenwheel.decoding.text.chat import chat_prompt, conversation
from tokenwheel.errors import InputError
from tokenwheel.protocol import Model
from tokenwheel.settings import DEFAULT_LENGTH
from tokenwheel.web import limits
from tokenwheel.web.limits import Refusal
from tokenwheel.web.openai.body import Choice, GenerationBody, refuse_used
from tokenwheel.web.openai.deltas import Delta, Generation, token_name


class ChatBody(GenerationBody):
    id_prefix = "chatcmpl"
    answer_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    messages: list[dict[str, Any]]
    max_completion_tokens: int | None = Field(None, ge=0)
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=limits.LOGPROBS)
    response_format: dict[str, Any] | None = None
    modalities: list[str] | None = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None
    # Tools are accepted and ignored. A client that does not force a call must accept plain text.
    tools: list[Any] | None = None
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    functions: list[Any] | None = None
    function_call: Any = None
    # These hints are ignored, as they may be by OpenAI's own models.
    prediction: dict[str, Any] | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None

    _started_choices: set[int] = set()  # Only a choice's first chunk names the role.

    def generation(self, model: Model) -> Generation:
        refuse_used(
            response_format=self.response_format not in (None, {"type": "text"}),
            modalities=self.modalities not in (None, ["text"]),
            add_generation_prompt=self.add_generation_prompt == bool(self.continue_final_message),
        )
        for name in ("tool_choice", "function_call"):
            if getattr(self, name) not in (None, "none", "auto"):
                raise Refusal(f'This server calls no tools. Give {name} as "auto" or "none".', name)
        if self.top_logprobs and not self.logprobs:
            raise Refusal("top_logprobs needs logprobs to be true.", "top_logprobs")
        try:
            messages = conversation(self.messages)
            prefill = messages.pop()["content"] if self.continue_final_message else ""
            prompt = chat_prompt(model, conversation(messages))
        except InputError as error:
            raise Refusal(f"messages: {error}", "messages") from None
        ids = prompt.ids + model.encode_continuation(prefill) if prefill else prompt.ids
        lengths = self.max_completion_tokens, self.max_tokens, DEFAULT_LENGTH
        length = next(each for each in lengths if each is not None)
        logprobs = (self.top_logprobs or 0) if self.logprobs else None
        generation = self.new_generation(model, [("", ids)], length, logprobs)
        generation.stop = [*generation.stop, *prompt.stop]
        return generation

    def choice(self, deltas: Sequence[Delta]) -> Choice:
        content = "".join(delta.text for delta in deltas)
        return self._shared_fields(deltas) | {"message": {"role": "assistant", "content": content}}

    def chunk(self, delta: Delta) -> Choice:
        role = {"role": "assistant"} if delta.index not in self._started_choices else {}
        self._started_choices.add(delta.index)
        return self._shared_fields([delta]) | {"delta": role | {"content": delta.text}}

    def _shared_fields(self, deltas: Sequence[Delta]) -> Choice:
        tokens = [delta.token for delta in deltas if delta.token]
        entries = [
            _entry(token.content, token.logprob)
            | {"top_logprobs": [_entry(*other) for other in token.top_logprobs]}
            for token in tokens
        ]
        return {
            "index": deltas[0].index,
            "logprobs": {"content": entries} if self.logprobs else None,
            **deltas[-1].ending(),
        }


def _entry(content: bytes, logprob: float | None) -> dict[str, Any]:
    return {"token": token_name(content), "logprob": logprob, "bytes": list(content)}
