"""Reads and writes streamed answers in the two protocols of the guard: OpenAI's and Ollama's."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from tokenwheel.comparison.backends.endpoint import Body

# An answer has up to three parts, which are checked for loops separately. "arguments" are those of
# its tool calls.
Part = Literal["thinking", "answer", "arguments"]
# The fields that hold each part. A chunk that has several parts counts as the last of them.
FIELDS: dict[Part, tuple[str, ...]] = {
    "thinking": ("thinking", "reasoning", "reasoning_content"),
    "answer": ("content", "text", "response"),
    "arguments": ("tool_calls", "function_call"),
}
PARTS = {field: part for part, fields in FIELDS.items() for field in fields}
# A stream sends the text of these fields a little at a time.
TEXT_FIELDS = *FIELDS["thinking"], *FIELDS["answer"], "arguments", "refusal"
METADATA_FIELDS = "id", "object", "created", "created_at", "model", "system_fingerprint"
DONE = b"[DONE]"  # OpenAI's last event, which is not JSON


class Chunk:
    """One parsed event of a streamed response.

    `text` is the new text, and `field` is the JSON field that held it. `part` says whether the text
    belongs to the answer, the model's thinking, or a tool call's arguments.
    """

    def __init__(self, data: Body, line: bytes = b"") -> None:
        self.data = data
        self.line = line or json.dumps(data).encode()
        if "choices" in data:
            self.choice = (data["choices"] or [{}])[0]
            self.delta = self.choice.get("delta", self.choice) or {}
            self.finish_reason = self.choice.get("finish_reason")
        else:
            self.choice = data
            self.delta = data.get("message", data)
            self.finish_reason = data.get("done_reason", "stop") if data.get("done") else None
        if line == DONE:
            self.finish_reason = "stop"
        self.written = {field: self.delta[field] for field in PARTS if self.delta.get(field)}
        self.field = next(reversed(self.written), "")
        self.part = PARTS.get(self.field)
        value = self.written.get(self.field, "")
        self.text = _arguments_text(value) if self.part == "arguments" else value
        if isinstance(self.text, list):  # Mistral's lists of content are passed on unchecked.
            self.text = ""
        if not isinstance(self.text, str):
            raise TypeError(f"{self.field} is not a string")

    def usage(self) -> tuple[int, int] | None:
        """Returns the counts of prompt tokens and completion tokens, if this chunk has them."""
        if usage := self.data.get("usage"):
            return int(usage["prompt_tokens"]), int(usage["completion_tokens"])
        if "eval_count" in self.data:
            return int(self.data.get("prompt_eval_count", 0)), int(self.data["eval_count"])
        return None


def _arguments_text(calls: Any) -> str:
    """Returns the arguments of a chunk's tool calls as text. Ollama sends them as JSON objects."""
    functions = [call.get("function") or {} for call in calls] if type(calls) is list else [calls]
    found = [function.get("arguments") or "" for function in functions]
    return "".join(each if isinstance(each, str) else json.dumps(each) for each in found)


@dataclass(frozen=True)
class Route:
    """The format of the answers on one HTTP route, such as /v1/chat/completions."""

    is_ollama: bool  # whether it uses Ollama's protocol rather than OpenAI's
    text_field: str  # the JSON field that holds the answer's text

    @property
    def is_chat(self) -> bool:
        return self.text_field == "content"

    @property
    def content_type(self) -> str:
        return "application/x-ndjson" if self.is_ollama else "text/event-stream"

    def is_streamed(self, request: Body) -> bool:
        return self.is_ollama if request.get("stream") is None else request["stream"] is True

    def framed(self, line: bytes) -> bytes:
        return line + b"\n" if self.is_ollama else b"data: " + line + b"\n\n"

    def error(self, message: str) -> Body:
        details = {"message": message, "type": "guard_error", "param": None, "code": None}
        return {"error": message if self.is_ollama else details}

    def chunk(
        self, metadata: Body, delta: Body, finish_reason: str | None = None, logprobs: Any = None
    ) -> Chunk:
        """Builds a chunk in this route's format from `delta`, which may come from another route."""
        more = {"logprobs": logprobs} if logprobs else {}
        fields = {} if self.is_chat and not self.is_ollama else {self.text_field: ""}
        for field, value in delta.items():
            fields[self.text_field if PARTS.get(field) == "answer" else field] = value
        if self.is_ollama:
            payload = {"message": {"role": "assistant"} | fields} if self.is_chat else fields
            ending = (
                {"done": True, "done_reason": finish_reason} if finish_reason else {"done": False}
            )
            return Chunk(metadata | payload | ending | more)
        payload = {"delta": fields} if self.is_chat else fields
        choice = {"index": 0, **payload, "finish_reason": finish_reason, **more}
        return Chunk(metadata | {"choices": [choice]})

    def usage(self, read: int, written: int) -> Body:
        if self.is_ollama:
            return {"prompt_eval_count": read, "eval_count": written}
        counts = {"prompt_tokens": read, "completion_tokens": written}
        return {"usage": counts | {"total_tokens": read + written}}

    def unstreamed(self, merged: Body) -> Body:
        """Turns a stream's merged chunks into the response to a request that did not stream."""
        if self.is_ollama or not self.is_chat:
            return merged
        for choice in merged.get("choices", ()):
            message: Body = {"role": "assistant", "content": None}
            message |= choice.pop("delta", None) or {}
            for call in message.get("tool_calls") or ():
                call.pop("index", None)
            choice["message"] = message
        return merged | {"object": "chat.completion"}


CHAT = Route(is_ollama=False, text_field="content")
COMPLETION = Route(is_ollama=False, text_field="text")
ROUTES = {
    "/v1/chat/completions": CHAT,
    "/v1/completions": COMPLETION,
    "/chat/completions": CHAT,  # A client whose address lacks /v1 still works with llama.cpp.
    "/api/chat": Route(is_ollama=True, text_field="content"),
    "/api/generate": Route(is_ollama=True, text_field="response"),
}


def merge_chunk(whole: Body, chunk: Body) -> None:
    """Merges a chunk into `whole` in place. Texts and lists grow, and other values are replaced."""
    for field, value in chunk.items():
        earlier = whole.get(field)
        if isinstance(earlier, str) and field in TEXT_FIELDS:
            whole[field] = earlier + (value or "")
        elif isinstance(earlier, dict) and isinstance(value, dict):
            merge_chunk(earlier, value)
        elif isinstance(earlier, list) and isinstance(value, list):
            for item in value:
                _merge_item(earlier, item)
        elif value or earlier is None:
            whole[field] = value


def _merge_item(items: list[Any], item: Any) -> None:
    """Appends `item` to the list, or merges it into the choice or tool call that it continues."""
    if isinstance(item, dict) and "index" in item:
        for earlier in reversed(items):
            is_same_call = item.get("id") in (None, "", earlier.get("id"))
            if earlier.get("index") == item["index"] and is_same_call:
                return merge_chunk(earlier, item)
    items.append(item)
