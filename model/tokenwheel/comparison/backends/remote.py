"""Generates a comparison's texts by sending requests to an inference server."""

import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.pool import ThreadPool

from tokenwheel.comparison.backends import engines, probing
from tokenwheel.comparison.backends.endpoint import Endpoint, RefusedError, TimedOutError
from tokenwheel.comparison.backends.engines import Api, Engine
from tokenwheel.comparison.backends.local import token_bytes
from tokenwheel.comparison.backends.openai_api import CONTEXT_IS_FULL, OpenAIApi, Reply
from tokenwheel.comparison.backends.writer import CannotSendError, OnProgress, ServerDefaults
from tokenwheel.comparison.prompts import Prompt
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.errors import spelled
from tokenwheel.measures.continuations import Continuation, closes_thinking_only, split_thinking
from tokenwheel.protocol import Model

# Starts a guard proxy in front of the server at a URL, and gives the guard's address.
StartGuard = Callable[[str, Engine | None], AbstractContextManager[str]]


class RemoteWriter:
    """Generates texts with a model that runs on an inference server.

    `model` is a local copy of that model, if there is one, and supplies the tokenizer.
    """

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
        self.engine = engine or engines.detect_engine(endpoint)
        self.length = length
        self.stop = stop
        self.concurrency = endpoint.concurrency
        self.model = model
        self.notice = endpoint.notice
        self.dialect = engines.ENGINES[self.engine] if self.engine else engines.UNKNOWN_ENGINE
        self.api = self.dialect.api(endpoint, name)
        self.plain_probe = probing.Probe(self._short_text, self.notice, chat=False)
        self.chat_probe = probing.Probe(self._short_text, self.notice, chat=True)
        # Some chat templates end in <think>. We learn that when a reply has only the closing tag.
        self.template_opens_thinking = False
        endpoint.retries_500 = self.dialect.retries_500

    def check(self, sampling: Sampling) -> list[str]:
        orders = self.dialect.orders
        try:
            self.dialect.translate(self._sent(sampling))
            if any(engines.swapped_cuts(sampling, order) for order in orders):
                order = orders[0] if len(orders) == 1 else self.plain_probe.order()
                self.dialect.require_order(sampling, order)
        except CannotSendError as error:
            way_out = "run the model here" if self.engine else f"give the {spelled('engine')}"
            raise CannotSendError(f"{error} Drop it, or {way_out}.") from None
        caveats = engines.caveats_for(sampling, self.dialect.caveats)
        if self.engine is None:
            caveats.append(
                "The server's engine is not known, so only OpenAI's settings are sent. Any cut "
                "that it applies by default acts in every row. If you know the engine, give "
                f"{spelled('engine')}."
            )
        return caveats

    def _sent(self, sampling: Sampling) -> Sampling:
        """Returns the settings to send, with `logit_bias` keyed by token id where possible."""
        sent = sampling.changed(rewind=False)  # The guard proxy does the rewinding.
        biases: dict[int | str, float] = {}
        for key, bias in sampling.logit_bias.items():
            ids = self.model.encode_continuation(key) if self.model and isinstance(key, str) else []
            biases[ids[0] if len(ids) == 1 else key] = bias
        return sent.changed(logit_bias=biases) if biases else sent

    def ignored(self, sampling: Sampling, prompt: Prompt) -> list[str]:
        sent = self._sent(sampling)
        if isinstance(sent, ServerDefaults) and not sent.specified():
            return []
        probe = self.chat_probe if prompt.messages else self.plain_probe
        return probe.ignored(sent)

    def _short_text(self, prompt: Prompt, sampling: Sampling, seed: int) -> str:
        fields = self.dialect.translate(sampling) | {"seed": seed}
        reply = self.api.complete(prompt, fields, probing.TOKENS, ())
        return reply.thinking + reply.text

    def write(
        self, asked: Sequence[tuple[Prompt, int]], sampling: Sampling, on_progress: OnProgress
    ) -> Iterator[tuple[int, Continuation]]:
        fields = self.dialect.translate(self._sent(sampling))
        if isinstance(sampling, ServerDefaults):  # A cure compares such texts before and after.
            fields |= self.dialect.reproducible
        replies: dict[int, Reply] = {}

        def ask(index: int) -> None:
            prompt, seed = asked[index]
            seeded = fields | {"seed": seed}
            replies[index] = api.complete(prompt, seeded, self.length, self.stop)

        try:
            with self._api(guarded=sampling.rewind) as api:
                while missing := [index for index in range(len(asked)) if index not in replies]:
                    self._in_parallel(ask, missing, lambda: on_progress(len(replies) / len(asked)))
        finally:
            # After a failure or Ctrl-C, the caller gets the finished texts and then the exception.
            finished = sorted(replies.copy().items())
            self.template_opens_thinking |= any(closes_thinking_only(r.text) for _, r in finished)
            for index, reply in finished:
                yield index, self._continuation(reply, asked[index][0])

    @contextmanager
    def _api(self, guarded: bool) -> Iterator[Api]:
        if not guarded:
            yield self.api
            return
        with self.start_guard(self.endpoint.url, self.engine) as address:
            yield self.dialect.api(self.endpoint.through_guard(address), self.name)

    def _in_parallel(
        self, ask: Callable[[int], None], indices: list[int], after_each: Callable[[], None]
    ) -> None:
        """Calls `ask` for each index, on `self.concurrency` threads.

        If the server is overloaded, this halves the concurrency and returns early, so the caller
        must call it again for the indices that are left.
        """
        context = contextvars.copy_context()  # so that `spelled` works in the threads
        trouble = ""

        def attempt(index: int) -> None:
            nonlocal trouble
            try:
                if not trouble:
                    context.copy().run(ask, index)
            except RefusedError as error:
                if CONTEXT_IS_FULL not in error.reason or self.concurrency == 1:
                    raise
                trouble = "overfilled the context that they share on the server"
            except TimedOutError:
                if min(self.concurrency, len(indices)) == 1:
                    raise
                trouble = "may have timed out in the server's queue"

        # With a ThreadPoolExecutor, Ctrl-C would have to wait for the requests in flight.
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
            self.notice("Some texts end at a broken character, since the server withheld the rest.")
        tokens, log_probability = self._tokens_and_logprob(reply)
        return Continuation(
            text,
            tokens,
            log_probability,
            token_count=reply.token_count,
            thinking=thinking,
            finish=reply.finish,
        )

    def _tokens_and_logprob(self, reply: Reply) -> tuple[list[bytes] | None, float | None]:
        """Returns each token's bytes and the total logprob. Either is None if it is not known."""
        tokens = [token.utf8 for token in reply.tokens]
        joined = b"".join(tokens).decode(errors="replace")
        # Some servers leave out a token that is half a character, or all those of the thinking.
        if not tokens or any(part.strip() not in joined for part in (reply.thinking, reply.text)):
            if self.model is None:
                return None, None
            ids = self.model.tokenizer.encode(reply.thinking + reply.text)
            return token_bytes(self.model, ids), None
        logprobs = [token.logprob for token in reply.tokens if token.logprob is not None]
        if len(logprobs) < len(tokens):
            self.notice(
                "The server gave placeholders for some logprobs, so perplexity leaves those texts "
                "out, and may not be typical of the row."
            )
            return tokens, None
        return tokens, sum(logprobs)

    def human(self, prompt: Prompt) -> Continuation:
        text = prompt.human_text or ""
        tokens = []
        if self.dialect.scores_text and isinstance(self.api, OpenAIApi) and not prompt.messages:
            tokens = self.api.score(prompt.text, text)
        if tokens:
            return Continuation(text, *self._tokens_and_logprob(Reply("", tokens=tokens)))
        return Continuation(text, token_bytes(self.model, prompt.human_ids) if self.model else None)
