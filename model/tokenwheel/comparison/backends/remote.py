"""A comparison's texts from a model behind an engine's server."""

import contextvars
import math
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.pool import ThreadPool

from tokenwheel.comparison.backends import probing
from tokenwheel.comparison.backends.endpoint import Endpoint, RefusedError, TimedOutError
from tokenwheel.comparison.backends.engines import (
    ENGINES,
    Engine,
    concerning,
    engine_owned_by,
    swapped_cuts,
)
from tokenwheel.comparison.backends.local import pieces_of
from tokenwheel.comparison.backends.ollama_api import OllamaApi, is_ollama
from tokenwheel.comparison.backends.openai_api import OpenAIApi, Reply
from tokenwheel.comparison.backends.writer import CannotSendError, Report, ServerDefaults
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import InputError, Interrupted, UnfinishedError, spelled
from tokenwheel.measures.continuations import Continuation, closes_thinking_only, split_thinking
from tokenwheel.protocol import Model

CONTEXT_IS_FULL = "Context size has been exceeded"  # llama.cpp's requests share one context
# Starts a guard in front of a server, and gives the guard's address.
StartGuard = Callable[[str, Engine | None], AbstractContextManager[str]]


def _detect(endpoint: Endpoint) -> Engine | None:
    if endpoint.is_openai:
        return "openai"
    try:
        owner = endpoint.ask(f"{endpoint.url}/models")["data"][0]["owned_by"]
    except RefusedError as error:
        if error.status == 401:
            raise
        return None
    except (LookupError, TypeError):
        owner = None
    if engine := engine_owned_by(owner):
        return engine
    return "ollama" if is_ollama(endpoint) else None  # there the owner is a model's publisher


class RemoteWriter:
    """`model` is a local copy, if there is one. It lends its tokenizer, and nothing else."""

    def __init__(
        self,
        name: str,
        endpoint: Endpoint,
        engine: Engine | None,
        length: int,
        stop: Sequence[str],
        model: Model | None,
        start_guard: StartGuard,
    ) -> None:
        self.name = name
        self.endpoint = endpoint
        self.start_guard = start_guard
        self.engine = engine or _detect(endpoint)
        self.length = length
        self.stop = stop
        self.concurrency = endpoint.concurrency
        self.model = model
        self.notice = endpoint.notice
        self.dialect = ENGINES[self.engine or "openai"]
        self.api = (OllamaApi if self.engine == "ollama" else OpenAIApi)(endpoint, name)
        self.plain_probe = probing.Probe(self._short_text, self.notice, chat=False)
        self.chat_probe = probing.Probe(self._short_text, self.notice, chat=True)
        self.template_opens_thinking = False  # until a reply shows it
        # llama.cpp's 500 is about the text or the context, and the same request would fail again.
        endpoint.retries_500 = self.engine != "llama.cpp"

    def check(self, sampling: Sampling) -> list[str]:
        orders = self.dialect.orders
        try:
            self.dialect.translate(self._sent(sampling))
            if any(swapped_cuts(sampling, order) for order in orders):
                order = orders[0] if len(orders) == 1 else self.plain_probe.order()
                self.dialect.require_order(sampling, order)
        except CannotSendError as error:
            way_out = "run the model here" if self.engine else f"give the {spelled('engine')}"
            raise CannotSendError(f"{error} Drop it, or {way_out}.") from None
        caveats = concerning(sampling, self.dialect.caveats)
        if self.engine is None:
            caveats.append(
                "The server's engine is not known, so only OpenAI's settings are sent. Any cut "
                "that it applies by default acts in every row. If you know the engine, give "
                f"{spelled('engine')}."
            )
        return caveats

    def _sent(self, sampling: Sampling) -> Sampling:
        """Leaves `rewind` to the guard, and gives each bias by its id where that is known."""
        given = {name: getattr(sampling, name) for name in sampling.model_fields_set - {"rewind"}}
        biases: dict[int | str, float] = {}
        for key, bias in sampling.logit_bias.items():
            ids = self.model.encode_in_passing(key) if self.model and isinstance(key, str) else []
            biases[ids[0] if len(ids) == 1 else key] = bias
        if biases:
            given["logit_bias"] = biases
        return type(sampling)(**given)

    def ignored(self, sampling: Sampling, prompt: Prompt) -> list[str]:
        sent = self._sent(sampling)
        if isinstance(sent, ServerDefaults) and not sent.named():
            return []
        probe = self.chat_probe if prompt.messages else self.plain_probe
        return probe.ignored(sent)

    def _short_text(self, prompt: Prompt, sampling: Sampling, seed: int) -> str:
        fields = self.dialect.translate(sampling) | {"seed": seed}
        reply = self.api.complete(prompt, fields, probing.TOKENS, ())
        return reply.thinking + reply.text

    def write(
        self, asked: Sequence[tuple[Prompt, int]], sampling: Sampling, report: Report
    ) -> list[Continuation]:
        fields = self.dialect.translate(self._sent(sampling))
        if self.engine == "llama.cpp" and isinstance(sampling, ServerDefaults):
            fields["cache_prompt"] = False  # Its cache can change a text, and a cure compares them.
        replies: dict[int, Reply] = {}

        def ask(index: int) -> None:
            prompt, seed = asked[index]
            seeded = fields | {"seed": seed}
            replies[index] = api.complete(prompt, seeded, self.length, self.stop)

        def finished() -> dict[int, Continuation]:
            done = sorted(replies.copy().items())
            self.template_opens_thinking |= any(closes_thinking_only(r.text) for _, r in done)
            return {index: self._continuation(reply, asked[index][0]) for index, reply in done}

        try:
            with self._api(guarded=sampling.rewind) as api:
                while missing := [index for index in range(len(asked)) if index not in replies]:
                    self._in_parallel(ask, missing, lambda: report(len(replies) / len(asked)))
        except InputError as error:
            raise UnfinishedError(str(error), finished()) from error
        except KeyboardInterrupt as stop:
            raise Interrupted(getattr(stop, "signal_number", signal.SIGINT), finished()) from None
        return list(finished().values())

    @contextmanager
    def _api(self, guarded: bool) -> Iterator[OllamaApi | OpenAIApi]:
        if not guarded:
            yield self.api
            return
        with self.start_guard(self.endpoint.url, self.engine) as address:
            yield type(self.api)(self.endpoint.by_way_of(address), self.name)

    def _in_parallel(
        self, ask: Callable[[int], None], indices: list[int], after_each: Callable[[], None]
    ) -> None:
        """Stops early if the server cannot take so many requests at once, and then sends fewer."""
        context = contextvars.copy_context()  # for how messages spell a setting
        trouble = ""

        def attempt(index: int) -> None:
            nonlocal trouble
            try:
                if not trouble:
                    context.copy().run(ask, index)
            except RefusedError as error:
                if CONTEXT_IS_FULL not in error.said or self.concurrency == 1:
                    raise
                trouble = "overfilled the context that they share on the server"
            except TimedOutError:
                if min(self.concurrency, len(indices)) == 1:
                    raise
                trouble = "may have timed out in the server's queue"

        # Unlike an executor's, its threads do not hold up Ctrl-C while they wait for the server.
        with ThreadPool(self.concurrency) as pool:
            for _ in pool.imap_unordered(attempt, indices):
                after_each()
        if trouble:
            self.concurrency //= 2
            self.notice(f"The requests {trouble}, so it now gets {self.concurrency} at once.")

    def _continuation(self, reply: Reply, prompt: Prompt) -> Continuation:
        thinking = reply.thinking.strip()
        text = reply.text
        if not thinking:
            opened = self.template_opens_thinking and reply.finish in ("length", "loop")
            thinking, text = split_thinking(text, "<think>" if opened else prompt.text)
        if reply.finish == "length" and (reply.token_count or math.inf) < self.length:
            self.notice(
                f"The server's context cut some texts before {spelled('max_new_tokens')} did. "
                "For longer ones, give it a larger context."
            )
        if reply.broken_off:
            self.notice("llama.cpp withheld some texts from a broken character on; they end there.")
        pieces, log_probability = self._scored(reply)
        return Continuation(
            text,
            pieces,
            log_probability,
            token_count=reply.token_count,
            thinking=thinking,
            finish=reply.finish,
        )

    def _scored(self, reply: Reply) -> tuple[list[bytes] | None, float | None]:
        """The reply's pieces and log-probability, as far as the server's tokens can be trusted."""
        pieces = [token.piece for token in reply.tokens]
        joined = b"".join(pieces).decode(errors="replace")
        # Some servers leave out a token that is half a character, or all those of the thinking.
        if not pieces or any(part.strip() not in joined for part in (reply.thinking, reply.text)):
            if self.model is None:
                return None, None
            ids = self.model.tokenizer.encode(reply.thinking + reply.text)
            return pieces_of(self.model, ids), None
        logprobs = [token.logprob for token in reply.tokens if token.logprob is not None]
        if len(logprobs) < len(pieces):
            self.notice(
                "The server gave placeholders for some logprobs, so perplexity leaves those texts "
                "out, and may not be typical of the row."
            )
            return pieces, None
        return pieces, sum(logprobs)

    def human(self, prompt: Prompt) -> Continuation:
        text = prompt.human_text or ""
        tokens = []
        if self.dialect.scores_text and isinstance(self.api, OpenAIApi) and not prompt.messages:
            tokens = self.api.score(prompt.text, text)
        if tokens:
            return Continuation(text, *self._scored(Reply("", tokens=tokens)))
        return Continuation(text, pieces_of(self.model, prompt.human_ids) if self.model else None)
