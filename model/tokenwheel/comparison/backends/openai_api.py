"""A client for OpenAI's completions and chat API, which most inference servers offer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tokenwheel.comparison.backends.endpoint import Body, Endpoint, RefusedError
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.errors import InputError, first_line
from tokenwheel.measures.continuations import FINISHES, Finish

# The values at which these fields have no effect. OpenAI's reasoning models and Gemini refuse
# some of the fields even at these values.
NEUTRAL = {"temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0}
NO_SEED = "The server refuses a seed, so another run will give other texts."
UNKNOWN_LOGPROB = -9999  # OpenAI's placeholder for a token outside its top 20
# OpenAI's error when a reasoning model reaches the token limit while it is still thinking.
OUT_OF_TOKENS = "Could not finish the message because max_tokens"
# llama.cpp's errors for a text that holds invalid UTF-8. With the first, the message goes on to
# give the whole text. The last is from versions after b9222.
BROKEN_TEXT_FOLLOWS = "Failed to parse input at pos 0: "
BROKEN_TEXT = "Failed to parse input at pos", "The model produced output that does not match"
# llama.cpp's error when concurrent requests overflow the one context that they share.
CONTEXT_IS_FULL = "Context size has been exceeded"


class Token(NamedTuple):
    utf8: bytes
    logprob: float | None  # None if the server gave a placeholder


@dataclass
class Reply:
    """A server's answer to one request, in the same form for every API."""

    text: str
    thinking: str = ""  # only if the server sent it in a field of its own
    finish: Finish | None = None
    tokens: list[Token] = field(default_factory=list)
    token_count: int | None = None
    broken_off: bool = False  # the server withheld the text from an invalid character on


class OpenAIApi:
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.endpoint = endpoint
        self.model = model
        self.refused: set[str] = set()  # optional request fields that this server has refused

    def complete(self, prompt: Prompt, fields: Body, length: int, stop: Sequence[str]) -> Reply:
        """Requests a text. If the server refuses an optional field, it asks again without it."""
        route = "chat/completions" if prompt.messages else "completions"
        url = f"{self.endpoint.url}/{route}"
        refused = set(self.refused)
        while True:
            body = self._body(prompt, fields, length, stop, refused)
            try:
                reply = self._ask(url, body, length)
                break
            except RefusedError as error:
                if not (optional := _refused_optional_fields(error, body)):
                    raise
                refused |= optional
        if "seed" in refused - self.refused:
            self.endpoint.notice(NO_SEED)
        self.refused |= refused  # only a success shows that these fields caused the errors
        return reply

    def _ask(self, url: str, body: Body, length: int) -> Reply:
        """Sends a request, and returns the server's reply.

        Some servers report an error when the text reaches the token limit or contains an invalid
        character. Such an error is turned into an ordinary reply.
        """
        try:
            with parsing_answer(url):
                answer = self.endpoint.ask(url, body)
                if str(answer["choices"][0].get("finish_reason")).startswith("content_filter"):
                    raise _filtered(url, body)  # It would pass for a text that does not loop.
                return _reply(answer)
        except RefusedError as error:
            if error.reason.startswith(OUT_OF_TOKENS):
                return Reply("", finish="length", token_count=length)
            if error.reason.startswith(BROKEN_TEXT_FOLLOWS):
                return Reply(error.reason.removeprefix(BROKEN_TEXT_FOLLOWS))
            if error.reason.startswith(BROKEN_TEXT):
                return self._stream_until_broken(url, body)
            raise

    def _body(
        self, prompt: Prompt, fields: Body, length: int, stop: Sequence[str], refused: set[str]
    ) -> Body:
        body: Body = {"model": self.model}
        body |= {"messages": prompt.messages} if prompt.messages else {"prompt": prompt.text}
        body["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = length
        if stop:
            body["stop"] = list(stop)
        if "logprobs" not in refused and not fields.get("token_healing"):
            body |= {"logprobs": True, "top_logprobs": 1} if prompt.messages else {"logprobs": 1}
        for name, value in fields.items():
            if name not in refused or not _is_optional(name, value):
                body[name] = value
        return body

    def _stream_until_broken(self, url: str, body: Body) -> Reply:
        """Repeats a request as a stream, to get the text up to its first invalid character."""
        reply = Reply("", broken_off=True)
        with parsing_answer(url):
            for event in self.endpoint.ask_for_stream(url, body, BROKEN_TEXT):
                if event.get("choices"):
                    part = _reply(event)
                    reply.text += part.text
                    reply.thinking += part.thinking
        return reply

    def score(self, prompt: str, text: str) -> list[Token]:
        """Asks the server for the logprob of each token of `text`, as a continuation of `prompt`.

        Returns those tokens, or [] if the tokens that the server sends back do not spell `text`.
        """
        url = f"{self.endpoint.url}/completions"
        body = {"model": self.model, "prompt": prompt + text, "max_tokens": 0}
        with parsing_answer(url):
            tokens = _reply(self.endpoint.ask(url, body | {"echo": True, "logprobs": 1})).tokens
        # Match from the end, since vLLM's tokens and offsets begin with a BOS token.
        own: list[Token] = []
        rest = text.encode()
        while tokens and rest.endswith(tokens[-1].utf8):
            own.append(tokens.pop())
            rest = rest.removesuffix(own[-1].utf8)
        # What is left may be the end of a token that began in the prompt.
        is_whole = not rest or (tokens and tokens[-1].utf8.endswith(rest))
        return own[::-1] if is_whole else []


@contextmanager
def parsing_answer(url: str) -> Iterator[None]:
    """Context manager that raises InputError if a server's JSON lacks the expected structure."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{url}: the answer is not in this API's form ({first_line(error)}). Check the address."
        ) from None


def _filtered(url: str, body: Body) -> RefusedError:
    prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
    reason = "a content filter withheld the answer"
    return RefusedError(f"{url}: {reason} to {prompt[:60]!r}. Remove that prompt.", 400, reason)


def _refused_optional_fields(error: RefusedError, body: Body) -> set[str]:
    if "logprobs" in body and "logprob" in error.reason.lower():
        return {"logprobs"}
    wants_new_name = "max_completion_tokens" in error.reason and "instead" in error.reason
    if "max_tokens" in body and wants_new_name:
        return {"max_tokens"}
    named = {name for name in body if name == error.field or name in error.reason}
    return {name for name in named if _is_optional(name, body[name])}


def _is_optional(name: str, value: Any) -> bool:
    return name == "seed" or (name in NEUTRAL and value == NEUTRAL[name])


def _reply(answer: Any) -> Reply:
    choice = answer["choices"][0]
    message = choice.get("message", choice.get("delta"))
    if message is None:
        message = {"content": choice["text"]}
    count = (answer.get("usage") or {}).get("completion_tokens")
    return Reply(
        text=checked_text(message.get("content")),
        thinking=checked_text(message.get("reasoning_content") or message.get("reasoning")),
        finish=finish_of(answer, choice.get("finish_reason")),
        tokens=_tokens(choice.get("logprobs") or {}),
        token_count=None if count is None else int(count),
    )


def finish_of(answer: Body, reason: str) -> Finish | None:
    if answer.get("tokenwheel", {}).get("gave_up"):
        return "loop"  # Our guard proxy says "length" when it cuts a loop that it could not fix.
    return FINISHES.get(reason)


def checked_text(text: str | None) -> str:
    """Returns the text with "?" for each lone surrogate, which JSON can hold but UTF-8 cannot."""
    return (text or "").encode(errors="replace").decode()


def _tokens(logprobs: Any) -> list[Token]:
    """Returns the tokens in a `logprobs` object, in the chat format or the completions format."""
    if "content" in logprobs:
        return tokens_of(logprobs["content"] or ())
    pairs = zip(logprobs.get("tokens") or (), logprobs.get("token_logprobs") or (), strict=True)
    return tokens_of([{"token": name, "logprob": logprob} for name, logprob in pairs])


def tokens_of(entries: Sequence[Any]) -> list[Token]:
    tokens = []
    for entry in entries:
        utf8 = bytes(list(entry.get("bytes") or ())) or _bytes_of(entry["token"])
        # End-of-text has no bytes, and the first token of an echoed prompt has no logprob.
        if utf8 and entry["logprob"] is not None:
            tokens.append(Token(utf8, None if _is_placeholder(entry) else float(entry["logprob"])))
    return tokens


def _is_placeholder(entry: Any) -> bool:
    # With speculative decoding, llama.cpp gives a drafted token a logprob of 0 and no
    # alternatives. A real 0 comes with alternatives.
    speculated = entry["logprob"] == 0 and entry.get("top_logprobs") == []
    return speculated or not entry["logprob"] > UNKNOWN_LOGPROB


def _bytes_of(name: str) -> bytes:
    if name.startswith("bytes:\\x"):
        return bytes.fromhex(name.removeprefix("bytes:").replace("\\x", ""))
    return name.encode(errors="replace")
