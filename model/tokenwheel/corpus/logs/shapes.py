"""Recognises the response formats (shapes) of OpenAI, Anthropic, Gemini, Ollama and others.

To add one, write a case in `known_shape`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tokenwheel.corpus.logs.messages import Answer, Conversation, answer_of, role_of
from tokenwheel.corpus.records.conversations import is_conversation
from tokenwheel.corpus.records.fields import joined_path, plain_text
from tokenwheel.errors import InputError

CHUNK = "this is one chunk of a stream. Save whole answers, or ask for them without streaming."
MESSAGE = "the assistant's messages"
DECODER = json.JSONDecoder(strict=False)
MAX_WRAPPING = 6  # levels of objects and lists that are searched for a response
REQUEST_KEYS = "messages", "input", "contents", "request"  # may hold a response's history
COMPLETION_KEYS = {"id", "object", "created", "model", "usage", "choices"}
SEGMENT_KEYS = {"id", "text", "start", "end", "timestamp", "speaker", "words"}
OPEN_WEBUI_THINKING = re.compile(r'^<details type="reasoning".*?</summary>(.*?)</details>', re.S)
# Ollama aborts after 30 equal tokens, so an unfinished answer that is shorter is only a chunk.
SHORTEST_ABORTED = 30
ENDS_IN_REPEATS = re.compile(r"(.{1,30})\1{20}")  # matched against the reversed text


class UnclearError(InputError):
    """Raised when it is unclear where a log's answers are. It stops the scan, even in a folder."""


class Found(NamedTuple):
    """The answers, or the conversation, found in one field of a record."""

    shape: str  # the name of the format, for the user
    answers: list[Answer]
    path: str = ""
    messages: list[Any] | None = None  # set for a conversation, whose answers are read later


def known_shape(value: Any) -> Found | None:
    match value:
        case _ if _is_chunk(value):
            return Found(CHUNK, [])
        case {"choices": [{"message": dict()}, *_] as choices}:
            return Found("OpenAI chat completions", _answers_of_choices(choices, "message"))
        # A quiz also has choices with a text, but it has other keys and no finish_reason.
        case {"choices": [{"text": str()} as first, *_] as choices} if (
            "finish_reason" in first or value.keys() <= COMPLETION_KEYS
        ):
            return Found("OpenAI completions", _answers_of_choices(choices, "text"))
        case {"object": "response", "output": list(items)} | {
            "output": [{"type": "reasoning" | "message" | "function_call"}, *_] as items
        }:
            details = value.get("incomplete_details")
            reason = details.get("reason") if isinstance(details, dict) else value.get("status")
            return Found("OpenAI Responses", [answer_of(items, {"finish_reason": reason})])
        case {"outputs": [{"text": str(), "finish_reason": _}, *_] as outputs}:
            return Found("vLLM outputs", _answers_of_choices(outputs, "text"))
        case {"candidates": [{"content": dict()} | {"finishReason": _}, *_] as candidates}:
            return Found("Gemini responses", _answers_of_choices(candidates, "content"))
        case {"done": bool(), "response": str(reply)} | {"done": bool(), "message": dict(reply)}:
            return Found("Ollama responses", [_from_ollama(reply, value)])
        case {"stop": bool(), "content": str(text)}:
            return Found("llama.cpp completions", [answer_of(text, value)])
        case {"doc_id": _, "resps": list(requests)}:
            # A task that only scores given options has pairs of figures in place of the strings.
            texts = [text for each in requests if isinstance(each, list) for text in each]
            return Found("lm-eval samples", [Answer(t) for t in texts if isinstance(t, str)])
        case {"transcription": parts} | {"segments": parts} | {"chunks": parts} if isinstance(
            parts, list
        ) and any(map(is_segment, parts[:1])):
            return transcript(parts)
        case {"history": {"messages": dict(by_id)}}:
            # Open WebUI's own list beside this one is a copy that lacks regenerated answers.
            answers = Conversation().read(list(by_id.values()))
            for answer in answers:
                answer.text = OPEN_WEBUI_THINKING.sub(r"<think>\1</think>", answer.text)
            return Found("Open WebUI chats", answers)
        case dict() if role_of(value) == "assistant":  # Anthropic's responses are such messages
            return Found(MESSAGE, [answer_of(value)])
    return None


def _is_chunk(value: Any) -> bool:
    match value:
        case {"choices": [{"delta": dict()} as choice, *_]}:
            return not choice.get("message")
        case {"type": str(event), "delta": _}:
            return event.endswith("delta")
        case {"candidates": [dict(candidate), *_], "usageMetadata": _}:
            return "finishReason" not in candidate
        case {"stop": False, "content": str()}:
            return True
        case {"choices": [{"text": str(text), "finish_reason": None | ""}, *_]}:
            return 0 < len(text) < SHORTEST_ABORTED
        case {"done": False, "response": str(reply)} | {"done": False, "message": dict(reply)}:
            answer = answer_of(reply, value)
            return 0 < len(answer.thinking + answer.text) < SHORTEST_ABORTED
    return False


def is_segment(value: Any) -> bool:
    """Returns whether a value is a timed segment of a transcript, as Whisper writes them."""
    match value:
        case {"text": str(), "seek": _} | {"text": str(), "offsets": {"from": _}}:
            return True
        case {"text": str(), "start": _, "end": _} | {"text": str(), "timestamp": [_, _]}:
            return SEGMENT_KEYS.issuperset(value)
    return False


def shapes_in(value: Any, path: str = "", depth: int = 0) -> Iterator[Found]:
    """Yields the API responses and conversations in a record.

    Nested objects, and strings that hold JSON, are searched too.
    """
    if isinstance(value, str) and value.startswith(("{", "[")):
        value = parse_or_none(value)
    if not isinstance(value, dict | list) or depth > MAX_WRAPPING:
        return
    inner: list[tuple[str, object]] = []
    if isinstance(value, list):
        value = list(map(_with_role, value))
    if is_conversation(value):
        yield Found(f"the conversations in {path!r}", [], path, value)
    elif isinstance(value, list):
        inner = [(path, item) for item in value if isinstance(item, dict)]
    elif found := known_shape(value):
        yield found._replace(path=path)
        inner = [(joined_path(path, key), value[key]) for key in REQUEST_KEYS if key in value]
    else:
        inner = [(joined_path(path, key), item) for key, item in value.items()]
    for inner_path, item in inner:
        yield from shapes_in(item, inner_path, depth + 1)


def _with_role(value: Any) -> Any:
    """Adds a `role` to a LangChain message, which has only a `type`."""
    match value:
        case {"type": "human" | "ai" as kind, "content": _}:
            return {"role": "assistant" if kind == "ai" else "user"} | value
    return value


def parse_or_none(text: str) -> object:
    try:
        return DECODER.decode(text)
    except (ValueError, RecursionError):
        return None


def _answers_of_choices(choices: list[Any], key: str) -> list[Answer]:
    return [answer_of(choice.get(key), choice) for choice in choices if isinstance(choice, dict)]


def _from_ollama(reply: object, record: Mapping[str, Any]) -> Answer:
    answer = answer_of(reply, record)
    ending = (answer.text or answer.thinking)[::-1]
    if not record["done"] and ENDS_IN_REPEATS.match(ending):
        answer.finish = "repetition"
    return answer


def transcript(segments: list[Any]) -> Found:
    texts = [segment.get("text") for segment in segments if isinstance(segment, dict)]
    return Found("Whisper transcripts", [Answer(plain_text(texts) or "")])
