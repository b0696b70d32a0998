"""A comparison's texts from a model behind an OpenAI-compatible server."""

import math
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from typing import Any, get_args

from tokenwheel.comparison.backends.endpoint import Endpoint, RefusedError
from tokenwheel.comparison.backends.engines import CannotSendError, Engine, translate
from tokenwheel.comparison.backends.local import Report, pieces_of
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import InputError, first_line
from tokenwheel.measures.continuations import Continuation
from tokenwheel.progress import Progress
from tokenwheel.protocol import Model
from tokenwheel.settings import require_whole

MAX_CONCURRENCY = 256
# What each engine calls the owner of its models.
OWNERS: dict[str, Engine] = {
    "llamacpp": "llama.cpp",
    "vllm": "vllm",
    "library": "ollama",
    "tokenwheel": "tokenwheel",
}
SCORING_ENGINES = "vllm", "tokenwheel"  # those that score a given text, through echo
# llama.cpp answers with this error, and then the text, when a model writes half a character.
BROKEN_CHARACTER = "Failed to parse input at pos 0: "
UNKNOWN_ENGINE = (
    "The server's engine is not known, so only OpenAI's settings are sent. Any cut that it "
    "applies by default acts in every row. If you know the engine, give --engine."
)


def connect(
    name: str,
    url: str,
    engine: Engine | None,
    length: int,
    stop: Sequence[str],
    concurrency: int,
    timeout: float,
    local: Model | None,
    progress: Progress,
) -> "RemoteWriter":
    if engine not in (None, *get_args(Engine)):
        raise InputError(f"engine cannot be {engine!r}. Give {' or '.join(get_args(Engine))}.")
    require_whole("concurrency", concurrency, 1, MAX_CONCURRENCY)
    if not 0 < timeout < math.inf:
        raise InputError(f"timeout cannot be {timeout}. Give a number above 0.")
    endpoint = Endpoint(url, concurrency, timeout)
    return RemoteWriter(name, endpoint, engine, length, stop, concurrency, local)


class RemoteWriter:
    """`model` is a local copy, if there is one. It lends its tokenizer, and nothing else."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        engine: Engine | None,
        length: int,
        stop: Sequence[str],
        concurrency: int,
        model: Model | None,
    ) -> None:
        self.name = name
        self.endpoint = endpoint
        self.length = length
        self.stop = stop
        self.concurrency = concurrency
        self.model = model
        known = engine or self._detect()
        self.engine: Engine = known or "openai"
        self.caveats = [] if known else [UNKNOWN_ENGINE]
        self.has_logprobs = True  # until the server refuses them
        if self.engine == "llama.cpp":
            endpoint.never_retry(500)  # with a seed, it would only fail in the same way

    def _detect(self) -> Engine | None:
        try:
            listed = self.endpoint.ask("models")
            return OWNERS.get(listed["data"][0]["owned_by"])
        except RefusedError as error:
            if error.status == 401:
                raise
        except (LookupError, TypeError):
            pass
        return None

    def check(self, sampling: Sampling) -> list[str]:
        try:
            return self.caveats + translate(self._by_ids(sampling), self.engine).caveats
        except CannotSendError as error:
            way_out = "name the --engine if it is another" if self.caveats else "run the model here"
            raise CannotSendError(f"{error} Drop it, or {way_out}.") from None

    def ignored(self, sampling: Sampling, prompt: Prompt) -> list[str]:
        return []

    def _by_ids(self, sampling: Sampling) -> Sampling:
        """A server takes a bias by id. With the tokenizer, a text of one piece can become that."""
        biases: dict[int | str, float] = {}
        for key, bias in sampling.logit_bias.items():
            ids = self.model.encode_in_passing(key) if self.model and isinstance(key, str) else []
            biases[ids[0] if len(ids) == 1 else key] = bias
        return sampling.changed(logit_bias=biases)

    def write(
        self, asked: Sequence[tuple[Prompt, int]], sampling: Sampling, report: Report
    ) -> list[Continuation]:
        fields = translate(self._by_ids(sampling), self.engine).fields
        texts: dict[int, Continuation] = {}

        def complete(number: int) -> None:
            prompt, seed = asked[number]
            texts[number] = self._complete(prompt, fields | {"seed": seed})

        # Unlike an executor's, its threads do not hold up Ctrl-C while they wait for the server.
        with ThreadPool(self.concurrency) as pool:
            for _ in pool.imap_unordered(complete, range(len(asked))):
                report(len(texts) / len(asked))
        return [texts[number] for number in range(len(asked))]

    def _complete(self, prompt: Prompt, fields: dict[str, Any]) -> Continuation:
        route = "chat/completions" if prompt.messages else "completions"
        body = {"model": self.name, "max_tokens": self.length} | fields
        body |= {"messages": prompt.messages} if prompt.messages else {"prompt": prompt.text}
        if self.stop:
            body["stop"] = list(self.stop)
        wanted: dict[str, Any] = {}
        if self.has_logprobs and not fields.get("token_healing"):
            wanted = {"logprobs": True, "top_logprobs": 1} if prompt.messages else {"logprobs": 1}
        try:
            return self._read(self.endpoint.ask(route, body | wanted))
        except RefusedError as error:
            if error.said.startswith(BROKEN_CHARACTER):
                return self._unscored(error.said.removeprefix(BROKEN_CHARACTER))
            if not wanted or "logprob" not in error.said.lower():
                raise
        self.has_logprobs = False
        return self._complete(prompt, fields)

    def _unscored(self, text: str, count: int | None = None) -> Continuation:
        if self.model:
            return Continuation(text, pieces_of(self.model, self.model.tokenizer.encode(text)))
        return Continuation(text, token_count=count)

    def _read(self, answer: Any) -> Continuation:
        try:
            choice = answer["choices"][0]
            text = (choice["message"]["content"] if "message" in choice else choice["text"]) or ""
            text = text.encode(errors="replace").decode()
            scored = _scored_tokens(choice.get("logprobs") or {})
            count = (answer.get("usage") or {}).get("completion_tokens")
            pieces = [piece for piece, _ in scored]
            # Some servers leave out a token that is half a character, and then the sum is wrong.
            if scored and text.strip() in b"".join(pieces).decode(errors="replace"):
                return Continuation(text, pieces, sum(logprob for _, logprob in scored))
            return self._unscored(text, count and int(count))
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise self._strange(error) from None

    def human(self, prompt: Prompt) -> Continuation:
        text = prompt.human_text or ""
        pieces = pieces_of(self.model, prompt.human_ids) if self.model else None
        if prompt.messages or self.engine not in SCORING_ENGINES:
            return Continuation(text, pieces)
        body = {"model": self.name, "prompt": prompt.text + text, "max_tokens": 0}
        answer = self.endpoint.ask("completions", body | {"echo": True, "logprobs": 1})
        try:
            logprobs = answer["choices"][0]["logprobs"]
            first = sum(offset < len(prompt.text) for offset in logprobs["text_offset"])
            own = {key: values[first:] for key, values in logprobs.items()}
            scored = _scored_tokens(own)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            raise self._strange(error) from None
        return Continuation(text, [piece for piece, _ in scored], sum(each for _, each in scored))

    def _strange(self, error: Exception) -> InputError:
        return InputError(
            f"{self.endpoint.url}: the answer is not in OpenAI's form ({first_line(error)}). "
            "Check the address."
        )


def _scored_tokens(logprobs: dict[str, Any]) -> list[tuple[bytes, float]]:
    """Each token's bytes and log-probability, from either of the API's two forms."""
    if "content" in logprobs:
        entries = [
            (bytes(entry.get("bytes") or entry["token"].encode()), entry["logprob"])
            for entry in logprobs["content"] or ()
        ]
    else:
        pieces = map(_piece, logprobs.get("tokens") or ())
        entries = list(zip(pieces, logprobs.get("token_logprobs") or (), strict=True))
    # End-of-text has no bytes, and a text's first token no figure.
    return [(piece, float(logprob)) for piece, logprob in entries if piece and logprob is not None]


def _piece(name: str) -> bytes:
    if name.startswith("bytes:\\x"):
        return bytes.fromhex(name.removeprefix("bytes:").replace("\\x", ""))
    return name.encode(errors="replace")
