"""OpenAI's protocol, which most engines speak: a prompt in, a reply out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tokenwheel.comparison.backends.endpoint import Body, Endpoint, RefusedError
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.errors import InputError, first_line
from tokenwheel.measures.continuations import Finish

FINISHES: dict[str, Finish] = {"stop": "stop", "length": "length", "repetition": "loop"}
# Reasoning models and Gemini refuse some of these fields even at the values that do nothing.
NEUTRAL = {"temperature": 1, "top_p": 1, "presence_penalty": 0, "frequency_penalty": 0}
NO_SEED = "The server refuses a seed, so another run will give other texts."
UNKNOWN_LOGPROB = -9999  # OpenAI's figure for a token outside its top 20
OUT_OF_TOKENS = "Could not finish the message because max_tokens"  # OpenAI's, while thinking
# llama.cpp's errors for a text with half a character. Only the first is followed by all the text.
BROKEN_TEXT_FOLLOWS = "Failed to parse input at pos 0: "
BROKEN_TEXT = "Failed to parse input at pos", "The model produced output that does not match"


class Token(NamedTuple):
    piece: bytes
    logprob: float | None  # None where the server gave a placeholder


@dataclass
class Reply:
    text: str
    thinking: str = ""  # where the server has separated it
    finish: Finish | None = None
    tokens: list[Token] = field(default_factory=list)
    token_count: int | None = None
    broken_off: bool = False  # the server withheld the rest


class OpenAIApi:
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.endpoint = endpoint
        self.model = model
        self.refused: set[str] = set()  # fields that this server has refused, and we can do without

    def complete(self, prompt: Prompt, fields: Body, length: int, stop: Sequence[str]) -> Reply:
        route = "chat/completions" if prompt.messages else "completions"
        url = f"{self.endpoint.url}/{route}"
        refused = set(self.refused)
        while True:
            body = self._body(prompt, fields, length, stop, refused)
            try:
                reply = self._ask(url, body, length)
                break
            except RefusedError as error:
                if not (dispensable := _dispensable_fields(error, body)):
                    raise
                refused |= dispensable
        if "seed" in refused - self.refused:
            self.endpoint.notice(NO_SEED)
        self.refused |= refused  # only an answer shows that these fields were at fault
        return reply

    def _ask(self, url: str, body: Body, length: int) -> Reply:
        try:
            with reading(url):
                answer = self.endpoint.ask(url, body)
                if str(answer["choices"][0].get("finish_reason")).startswith("content_filter"):
                    raise self._filtered(url, body)
                return _reply(answer)
        except RefusedError as error:
            if error.said.startswith(OUT_OF_TOKENS):
                return Reply("", finish="length", token_count=length)
            if error.said.startswith(BROKEN_TEXT_FOLLOWS):
                return Reply(error.said.removeprefix(BROKEN_TEXT_FOLLOWS))
            if error.said.startswith(BROKEN_TEXT):
                return self._up_to_the_break(url, body)
            raise

    def _filtered(self, url: str, body: Body) -> RefusedError:
        """A withheld answer cannot be measured, and would pass for one that does not loop."""
        prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
        said = "a content filter withheld the answer"
        return RefusedError(f"{url}: {said} to {prompt[:60]!r}. Remove that prompt.", 400, said)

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
            if name not in refused or not _can_do_without(name, value):
                body[name] = value
        return body

    def _up_to_the_break(self, url: str, body: Body) -> Reply:
        """Asks again for a stream, which gives the text up to its broken character."""
        reply = Reply("", broken_off=True)
        with reading(url):
            for event in self.endpoint.ask_for_stream(url, body, BROKEN_TEXT):
                if event.get("choices"):
                    part = _reply(event)
                    reply.text += part.text
                    reply.thinking += part.thinking
        return reply

    def score(self, prompt: str, text: str) -> list[Token]:
        """The tokens of a given text, after its prompt. Empty if they do not spell the text."""
        url = f"{self.endpoint.url}/completions"
        body = {"model": self.model, "prompt": prompt + text, "max_tokens": 0}
        with reading(url):
            tokens = _reply(self.endpoint.ask(url, body | {"echo": True, "logprobs": 1})).tokens
        # From the end, since vLLM's tokens and offsets begin with a BOS that the prompt lacks.
        own: list[Token] = []
        rest = text.encode()
        while tokens and rest.endswith(tokens[-1].piece):
            own.append(tokens.pop())
            rest = rest.removesuffix(own[-1].piece)
        # What is left may be the end of a token that began in the prompt.
        is_whole = not rest or (tokens and tokens[-1].piece.endswith(rest))
        return own[::-1] if is_whole else []


@contextmanager
def reading(url: str) -> Iterator[None]:
    """Turns any slip in reading a server's answer into one line."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{url}: the answer is not in this API's form ({first_line(error)}). Check the address."
        ) from None


def _dispensable_fields(error: RefusedError, body: Body) -> set[str]:
    """The fields that the server refuses, if the row can be measured without them."""
    if "logprobs" in body and "logprob" in error.said.lower():
        return {"logprobs"}
    if "max_tokens" in body and "max_completion_tokens" in error.said and "instead" in error.said:
        return {"max_tokens"}
    named = {name for name in body if name == error.field or name in error.said}
    return {name for name in named if _can_do_without(name, body[name])}


def _can_do_without(name: str, value: Any) -> bool:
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
    """An answer on which the guard gave up says `length`, but was ended at a loop."""
    return "loop" if answer.get("tokenwheel", {}).get("gave_up") else FINISHES.get(reason)


def checked_text(text: str | None) -> str:
    """Replaces any lone surrogate, which JSON can hold but UTF-8 cannot."""
    return (text or "").encode(errors="replace").decode()


def _tokens(logprobs: Any) -> list[Token]:
    """Reads either of the API's two forms."""
    if "content" in logprobs:
        return tokens_of(logprobs["content"] or ())
    pairs = zip(logprobs.get("tokens") or (), logprobs.get("token_logprobs") or (), strict=True)
    return tokens_of([{"token": name, "logprob": logprob} for name, logprob in pairs])


def tokens_of(entries: Sequence[Any]) -> list[Token]:
    """Leaves out end-of-text, which has no bytes, and an echo's first token, with no figure."""
    tokens = []
    for entry in entries:
        piece = bytes(list(entry.get("bytes") or ())) or _piece(entry["token"])
        if piece and entry["logprob"] is not None:
            tokens.append(Token(piece, None if _is_placeholder(entry) else float(entry["logprob"])))
    return tokens


def _is_placeholder(entry: Any) -> bool:
    """llama.cpp gives a speculated token 0 and no alternatives; a real 0 comes with them."""
    speculated = entry["logprob"] == 0 and entry.get("top_logprobs") == []
    return speculated or not entry["logprob"] > UNKNOWN_LOGPROB


def _piece(name: str) -> bytes:
    if name.startswith("bytes:\\x"):
        return bytes.fromhex(name.removeprefix("bytes:").replace("\\x", ""))
    return name.encode(errors="replace")
