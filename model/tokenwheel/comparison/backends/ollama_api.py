"""A client for Ollama's native API, /api/generate and /api/chat.

We avoid Ollama's OpenAI-compatible routes, because they wrap a plain prompt in the chat template,
and cannot turn off a Modelfile's top-k or repeat penalty.
"""

from collections.abc import Sequence

from tokenwheel.comparison.backends.endpoint import Body, Endpoint
from tokenwheel.comparison.backends.openai_api import (
    Reply,
    checked_text,
    finish_of,
    parsing_answer,
    tokens_of,
)
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.errors import InputError

REPEAT_LIMIT = "token repeat limit reached"


class OllamaApi:
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self.endpoint = endpoint
        self.model = model

    def complete(self, prompt: Prompt, fields: Body, length: int, stop: Sequence[str]) -> Reply:
        options = fields | {"num_predict": length}
        if stop:
            options["stop"] = list(stop)
        body = {"model": self.model, "options": options, "logprobs": True}
        if prompt.messages:
            return self._ask("chat", body | {"messages": prompt.messages})
        if not prompt.text:
            raise InputError("Ollama writes nothing after an empty prompt. Remove that prompt.")
        return self._ask("generate", body | {"prompt": prompt.text, "raw": True})

    def _ask(self, route: str, body: Body) -> Reply:
        """Sends a request as a stream, and joins the events into one reply.

        Ollama aborts an answer after about 30 equal tokens, and only a stream is sure to hold the
        text up to there. Version 0.24 then sends no `done` event, and later versions send an error.
        Either way the reply's `finish` is "loop".
        """
        url = f"{self.endpoint.root}/api/{route}"
        reply = Reply("", finish="loop")
        with parsing_answer(url):
            for event in self.endpoint.ask_for_stream(url, body, [REPEAT_LIMIT]):
                if "error" in event:
                    break
                part = event.get("message", event)
                reply.text += checked_text(part.get("content") or part.get("response"))
                reply.thinking += checked_text(part.get("thinking"))
                reply.tokens += tokens_of(event.get("logprobs") or ())
                if event["done"]:
                    reply.finish = finish_of(event, event.get("done_reason"))
                    reply.token_count = int(event.get("eval_count", 0)) or None
        return reply
