"""/v1/chat/completions."""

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
from tokenwheel.web.openai.deltas import Delta, Job, token_name


class ChatBody(GenerationBody):
    id_prefix = "chatcmpl"
    answer_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    messages: list[dict[str, Any]]
    max_completion_tokens: int | None = Field(None, ge=0, le=limits.MAX_TOKENS)
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0, le=limits.LOGPROBS)
    tools: list[Any] | None = None
    tool_choice: Any = None
    response_format: dict[str, Any] | None = None
    store: bool | None = None

    def job(self, model: Model) -> Job:
        refuse_used(
            tools=self.tools,
            tool_choice=self.tool_choice not in (None, "none", "auto"),
            response_format=self.response_format not in (None, {"type": "text"}),
            store=self.store,
        )
        if self.top_logprobs and not self.logprobs:
            raise Refusal("top_logprobs needs logprobs to be true.", "top_logprobs")
        try:
            prompt = chat_prompt(model, conversation(self.messages))
        except InputError as error:
            raise Refusal(f"messages: {error}", "messages") from None
        lengths = self.max_completion_tokens, self.max_tokens, DEFAULT_LENGTH
        length = next(each for each in lengths if each is not None)
        logprobs = (self.top_logprobs or 0) if self.logprobs else None
        job = self.new_job(model, [("", prompt.ids)], length, logprobs)
        job.stop = [*job.stop, *prompt.stop]
        return job

    def choice(self, deltas: Sequence[Delta]) -> Choice:
        content = "".join(delta.text for delta in deltas)
        return self._figures(deltas) | {"message": {"role": "assistant", "content": content}}

    def chunk(self, delta: Delta, first: bool) -> Choice:
        role = {"role": "assistant"} if first else {}
        return self._figures([delta]) | {"delta": role | {"content": delta.text}}

    def _figures(self, deltas: Sequence[Delta]) -> Choice:
        tokens = [delta.token for delta in deltas if delta.token]
        entries = [
            _entry(token.piece, token.logprob)
            | {"top_logprobs": [_entry(*other) for other in token.likeliest]}
            for token in tokens
        ]
        return {
            "index": deltas[0].index,
            "logprobs": {"content": entries} if self.logprobs else None,
            "finish_reason": deltas[-1].finish_reason,
        }


def _entry(piece: bytes, logprob: float | None) -> dict[str, Any]:
    return {"token": token_name(piece), "logprob": logprob, "bytes": list(piece)}
