"""One request's work as a stream of deltas, which both routes put into their own words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tokenwheel.decoding.logprobs import log_softmax, top_ids
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import starts_for, steps_and_pauses
from tokenwheel.decoding.text.stream import Stop, TextStream
from tokenwheel.decoding.texts import FinishReason
from tokenwheel.decoding.windows import rows_along
from tokenwheel.protocol import Floats, Model
from tokenwheel.web import limits

IMPOSSIBLE = -9999  # JSON has no minus infinity


@dataclass(frozen=True)
class Token:
    """One entry of `logprobs`, from the model's plain distribution, before any setting."""

    piece: bytes
    logprob: float | None  # None for a prompt's first token
    likeliest: Sequence[tuple[bytes, float]]
    offset: int  # in the prompt and the text together, in characters


@dataclass(frozen=True)
class Delta:
    index: int  # of the choice
    text: str = ""
    finish_reason: FinishReason | None = None
    token: Token | None = None
    rewinds: int | None = None  # only if the request asked for `rewind`

    def ending(self) -> dict[str, str | int | None]:
        """OpenAI's clients know no finish_reason `loop`, so that goes in a field of its own."""
        fields: dict[str, str | int | None] = {"finish_reason": self.finish_reason}
        if self.finish_reason == "loop":
            fields = {"finish_reason": "stop", "stop_reason": "loop"}
        if self.finish_reason and self.rewinds is not None:
            fields["rewinds"] = self.rewinds
        return fields


@dataclass
class Generation:
    """The work that one request asks for."""

    model: Model
    prompts: list[tuple[str, list[int]]]
    seed: int
    n: int  # choices for each prompt
    sampling: Sampling
    max_tokens: int
    stop: Stop
    logprobs: int | None
    echo: bool = False
    written: int = 0

    def deltas(self) -> Iterator[Delta | None]:
        """None is a pause in work that has nothing to show yet."""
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
            "completion_tokens": self.written,
            "total_tokens": read + self.written,
        }

    def _echoed(self, indices: range, text: str, ids: list[int]) -> Iterator[Delta]:
        yield from (Delta(index, text) for index in indices)
        if self.logprobs is None:
            return
        all_scores = rows_along(self.model, ids[:1], ids[1:])
        opening = self.model.opening_length(ids)
        stream = TextStream()
        offset = 0
        for place, id_ in enumerate(ids):
            token = self._token(id_, next(all_scores) if place else None, offset)
            yield from (Delta(index, token=token) for index in indices)
            if place >= opening:
                offset = min(len(text), offset + len(stream.push(token.piece)))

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
                self.written += 1
            token = None
            # Those who score with echo drop the last entry unseen, so it must be there.
            if self.logprobs is not None and (self.echo or not ended):
                token = self._token(step.token_id, step.scores, offsets[step.sample])
                offsets[step.sample] += len(streams[step.sample].push(token.piece))
            rewinds = step.rewinds if self.sampling.rewind else None
            yield Delta(indices[step.sample], step.text, step.finish_reason, token, rewinds)

    def _token(self, id_: int, scores: Floats | None, offset: int) -> Token:
        pieces = self.model.tokenizer.pieces
        if scores is None:
            return Token(pieces[id_], None, (), offset)
        logs = log_softmax(scores).clip(min=IMPOSSIBLE)
        likeliest = top_ids(scores, self.logprobs) if self.logprobs else []
        return Token(
            pieces[id_], float(logs[id_]), [(pieces[i], float(logs[i])) for i in likeliest], offset
        )


def token_name(piece: bytes) -> str:
    try:
        return piece.decode() or "<|endoftext|>"
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece)
