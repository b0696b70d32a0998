"""Converts a chat message from any API into an Answer: its text, thinking and tool calls."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tokenwheel.corpus.records.conversations import turn_of
from tokenwheel.corpus.records.fields import MAX_DEPTH, plain_text

THINKING_KEYS = "reasoning_content", "reasoning", "thinking"
ARGUMENT_KEYS = {"arguments", "args", "input"}
INNER_KEYS = (
    *("text", "content", "parts", "refusal"),
    *("function", "custom", "functionCall", "function_call", "toolUse"),
)
OPAQUE = re.compile("image|audio|file|inline|redacted|encrypted|signature", re.I)  # not text
FINISH_KEYS = "finish_reason", "finishReason", "stop_reason", "done_reason", "stop_type"
DAMAGE = re.compile("[\0\ud800-\udfff]")
# Every tool result has a unique id, which is removed so that equal results compare equal.
CALL_ID = re.compile(r'"(tool_use_id|toolUseId|toolCallId|tool_call_id|call_id|id)": "[^"]*"')
REPLACEMENT_CHARACTER = "\ufffd"
MAX_TURNS = 24  # enough for the longest loop across turns that is looked for


@dataclass
class Turn:
    """One turn of the assistant, stored as its tool calls, or as its text if it called no tool."""

    action: str
    is_call: bool
    result: str | None = None  # what the calls returned, once a later message gives it


@dataclass
class Answer:
    text: str = ""
    thinking: str = ""
    calls: list[tuple[str, str]] = field(default_factory=list)  # a tool's name and its arguments
    finish: str = ""  # the finish reason, as the log spells it
    turns: tuple[Turn, ...] = ()  # the assistant's recent turns, ending with this one
    digest: int | None = None  # a hash of the conversation up to and including this answer

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.thinking or self.calls)

    def mend(self) -> bool:
        """Replaces each NUL and lone surrogate in the answer with U+FFFD.

        Returns whether the answer now contains U+FFFD.
        """
        self.text = mended(self.text)
        self.thinking = mended(self.thinking)
        self.calls = [(name, mended(arguments)) for name, arguments in self.calls]
        texts = self.text, self.thinking, *(arguments for _, arguments in self.calls)
        return any(REPLACEMENT_CHARACTER in text for text in texts)


class Conversation:
    """Tracks the assistant's recent turns, and attaches them to each new answer.

    They are used to detect a model that repeats itself from turn to turn.
    """

    def __init__(self) -> None:
        self.turns: deque[Turn] = deque(maxlen=MAX_TURNS)
        self.digest = 0

    def read(self, messages: list[Any]) -> list[Answer]:
        """Adds these messages to the conversation, and returns the assistant's answers in them."""
        answers = []
        for message in messages:
            if role_of(message) == "assistant":
                answers.append(self.add(answer_of(message)))
                continue
            turn = turn_of(message)
            content = CALL_ID.sub("", as_text(turn[1] if turn else message))
            self.digest = hash((self.digest, content))
            if self.turns and self.turns[-1].is_call:
                self.turns[-1].result = (self.turns[-1].result or "") + content
        return answers

    def add(self, answer: Answer) -> Answer:
        calls = " ".join(f"{name}({arguments})" for name, arguments in answer.calls)
        if action := calls or answer.text.strip():
            self.turns.append(Turn(mended(action), is_call=bool(calls)))
            answer.turns = tuple(self.turns)
        answer.digest = self.digest = hash((self.digest, answer.text, calls))
        return answer


def role_of(message: object) -> str | None:
    match message:
        case {"type": "function_call" | "reasoning"}:  # items of OpenAI's Responses have no role
            return "assistant"
        case {"role": "assistant", "tool_calls": _} | {"role": "assistant", "function_call": _}:
            return "assistant"
    turn = turn_of(message)
    return turn[0] if turn else None


def answer_of(message: object, parent: Mapping[str, Any] | None = None) -> Answer:
    """Builds an Answer from a message, a list of content blocks or a string."""
    answer = Answer()
    # Some APIs put the thinking, tool calls or finish reason in the object around the message.
    sources = [each for each in (message, parent) if isinstance(each, Mapping)]
    answer.thinking = _first_string(sources, THINKING_KEYS)
    answer.finish = _first_string(sources, FINISH_KEYS).lower()
    turn = turn_of(message)
    content = turn[1] if turn else message
    is_structured = turn and isinstance(content, dict) and plain_text(content) is None
    blocks = [as_text(content) if is_structured else content]
    for source in sources:
        blocks += [source.get(key) for key in ("refusal", "tool_calls", "function_call")]
        if not answer.thinking:  # otherwise reasoning_details only repeats the thinking
            blocks.append(source.get("reasoning_details"))
    for part, value in _parts(blocks, "text"):
        if part == "text":
            answer.text += value
        elif part == "thinking":
            answer.thinking += value
        else:
            answer.calls.append(value)
    return answer


def _first_string(sources: list[Mapping[str, Any]], keys: tuple[str, ...]) -> str:
    values = (source.get(key) for source in sources for key in keys)
    return next((value for value in values if value and isinstance(value, str)), "")


def _parts(block: Any, part: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields ("text", str), ("thinking", str) or ("call", (name, arguments)) from content blocks.

    `part` says whether a plain string counts as "text" or as "thinking".
    """
    inner: Any = []
    match block:
        case str():
            yield part, block
        case list():
            inner = block
        case {"type": "thinking" | "reasoning"} | {"thought": True}:
            part = "thinking"
            inner = [block.get(key) for key in ("thinking", "text", "content", "summary")]
        case {"type": "reasoning.text" | "reasoning.summary"}:  # OpenRouter's
            part = "thinking"
            inner = [block.get("text"), block.get("summary")]
        case {"reasoningContent": dict(thought)}:  # Bedrock's
            part = "thinking"
            inner = [thought.get("reasoningText")]
        case {"name": name} | {"toolName": name} if keys := block.keys() & ARGUMENT_KEYS:
            yield "call", (str(name), as_text(block[min(keys)]))
        case dict() if block.keys() & set(INNER_KEYS):
            inner = [block.get(key) for key in INNER_KEYS]
        case dict() if not OPAQUE.search(f"{block.get('type')} {list(block)}"):
            # A block of an unknown kind is judged whole, so that no loop in it passes unseen.
            yield "call", (str(block.get("type", "")), CALL_ID.sub("", as_text(block)))
    if depth < MAX_DEPTH:
        for each in filter(None, inner):
            yield from _parts(each, part, depth + 1)


def mended(text: str) -> str:
    """Replaces each NUL and each lone surrogate (half of an emoji, for example) with U+FFFD."""
    return DAMAGE.sub(REPLACEMENT_CHARACTER, text)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
