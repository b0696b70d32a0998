"""Generates a request's answer as a stream of deltas, which each route then formats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokenwheel.decoding.logprobs import log_softmax, top_ids
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import starts_for, steps_and_pauses
from tokenwheel.decoding.text.stream import Stop, TextStream
from tokenwheel.decoding.texts import FinishReason
from tokenwheel.decoding.windows import logits_by_token
from tokenwheel.protocol import Floats, Model
from tokenwheel.web import limits

LOWEST_LOGPROB = -9999  # This stands for minus infinity, which JSON cannot hold.


@dataclass(frozen=True)
class Token:
    """A token with its log probability, before temperature or any other sampling setting."""

    content: bytes
    logprob: float | None  # A prompt's first token has None.
    top_logprobs: Sequence[tuple[bytes, float]]
    offset: int  # It counts characters from the start of the prompt.


@dataclass(frozen=True)
class Delta:
    """One update to a completion: more text, a token's log probabilities, or the finish reason."""

    index: int
    text: str = ""
    finish_reason: FinishReason | None = None
    token: Token | None = None
    rewinds: int | None = None  # This is None unless the request asked for `rewind`.

    def ending(self) -> dict[str, str | int | None]:
        """Returns the JSON fields that say why the completion ended.

        OpenAI's clients reject "loop" as a `finish_reason`, so a loop is reported in `stop_reason`.
        """
        fields: dict[str, str | int | None] = {"finish_reason": self.finish_reason}
        if self.finish_reason == "loop":
            fields = {"finish_reason": "stop", "stop_reason": "loop"}
        if self.finish_reason and self.rewinds is not None:
            fields["rewinds"] = self.rewinds
        return fields


@dataclass
class Generation:
    """The prompts and settings of one request. `deltas` generates the answer."""

    model: Model
    prompts: list[tuple[str, list[int]]]
    seed: int
    n: int  # choices for each prompt
    sampling: Sampling
    max_tokens: int
    stop: Stop
    logprobs: int | None
    echo: bool = False
    completion_tokens: int = 0  # How many tokens have been generated so far.

    def deltas(self) -> Iterator[Delta | None]:
        """Generates all the choices, one prompt after another, and yields their deltas.

        During long work with no output, it yields None so that the caller can serve other requests.
        """
        for number, (text, ids) in enumerate(self.prompts):
            indices = range(number * self.n, (number + 1) * self.n)
            if self.echo:
                yield from self._echoed(indices, text, ids)
            if self.max_tokens:
                yield from self._generated(indices, len(text), ids)
            else:
                yield from (Delta(index, finish_reason="length") for index in indices)

    def usage(self) -> dict[str, int]:
        read = sum(len(ids) for _, ids in self.prompts)
        return {
            "prompt_tokens": read,
            "completion_tokens": self.completion_tokens,
            "total_tokens": read + self.completion_tokens,
        }

    def _echoed(self, indices: range, text: str, ids: list[int]) -> Iterator[Delta]:
        yield from (Delta(index, text) for index in indices)
        if self.logprobs is None:
            return
        logit_rows = logits_by_token(self.model, ids[:1], ids[1:])
        opening = self.model.opening_length(ids)
        stream = TextStream()
        offset = 0
        for place, id_ in enumerate(ids):
            token = self._token(id_, next(logit_rows) if place else None, offset)
            yield from (Delta(index, token=token) for index in indices)
            if place >= opening:
                offset = min(len(text), offset + len(stream.push(token.content)))

    def _generated(
        self, indices: range, first_offset: int, ids: list[int]
    ) -> Iterator[Delta | None]:
        starts = starts_for(ids, self.seed, self.n, self.sampling)
        streams = [TextStream() for _ in starts]
        offsets = [first_offset] * self.n
        for step in steps_and_pauses(
            self.model, starts, self.sampling, self.max_tokens, self.stop, limits.REQUEST_GB
        ):
            if step is None:
                yield None
                continue
            ended = step.token_id in self.model.endings
            if not ended:
                self.completion_tokens += 1
            token = None
            # Clients that score a prompt with echo always discard the last entry. So with echo,
            # even an end-of-text token gets one.
            if self.logprobs is not None and (self.echo or not ended):
                token = self._token(step.token_id, step.scores, offsets[step.sample])
                offsets[step.sample] += len(streams[step.sample].push(token.content))
            rewinds = step.rewinds if self.sampling.rewind else None
            yield Delta(indices[step.sample], step.text, step.finish_reason, token, rewinds)

    def _token(self, id_: int, logits: Floats | None, offset: int) -> Token:
        vocabulary = self.model.tokenizer.pieces
        if logits is None:
            return Token(vocabulary[id_], None, (), offset)
        logs = log_softmax(logits).clip(min=LOWEST_LOGPROB)
        likeliest = top_ids(logits, self.logprobs) if self.logprobs else []
        top_logprobs = [(vocabulary[other], float(logs[other])) for other in likeliest]
        return Token(vocabulary[id_], float(logs[id_]), top_logprobs, offset)


def token_name(content: bytes) -> str:
    """Returns a token's bytes as OpenAI's API writes them: as text, or escaped if not UTF-8."""
    try:
        return content.decode() or "<|endoftext|>"
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in content)
