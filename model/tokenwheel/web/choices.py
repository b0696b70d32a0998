"""The generation loop's steps as OpenAI's choices, a part for each token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tokenwheel.decoding.logprobs import log_softmax, top_ids
from tokenwheel.decoding.rules import Sampling
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.text_stream import TextStream
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import scores_along
from tokenwheel.language_model import Floats, Model
from tokenwheel.web import limits

Choice = dict[str, Any]
LOGPROB_KEYS = "tokens", "token_logprobs", "top_logprobs", "text_offset"


@dataclass
class Completion:
    model: Model
    prompts: list[tuple[str, list[int]]]
    seeds: list[int]  # one for each of a prompt's n choices
    sampling: Sampling
    max_tokens: int
    stop: Sequence[str]
    echo: bool
    logprobs: int | None
    written: int = 0

    def parts(self) -> Iterator[Choice]:
        for number, (text, ids) in enumerate(self.prompts):
            indices = range(number * len(self.seeds), (number + 1) * len(self.seeds))
            if self.echo:
                yield from self._echoed(indices, text, ids)
            if self.max_tokens:
                yield from self._generated(indices, len(text), ids)
            else:
                yield from (self._part(index, "", "length") for index in indices)

    def _echoed(self, indices: range, text: str, ids: list[int]) -> Iterator[Choice]:
        yield from (self._part(index, text) for index in indices)
        if self.logprobs is None or not text:
            return
        seen = (row for part in scores_along(self.model, ids[:1], ids[1:]) for row in part)
        stream, offset = TextStream(), 0
        for place, id_ in enumerate(ids):
            entry = self._logprobs(id_, next(seen) if place else None, offset)
            yield from (self._part(index, "", logprobs=entry) for index in indices)
            offset += len(stream.push(self.model.tokenizer.pieces[id_])) * (
                place >= len(self.model.opening)
            )

    def _generated(self, indices: range, first_offset: int, ids: list[int]) -> Iterator[Choice]:
        starts = [Start(ids, seed) for seed in self.seeds]
        streams, offsets = [TextStream() for _ in starts], [first_offset] * len(starts)
        for step in steps(
            self.model, starts, self.sampling, self.max_tokens, self.stop, limits.REQUEST_GB
        ):
            entry = None
            if step.token_id not in self.model.endings:
                self.written += 1
                if self.logprobs is not None:
                    entry = self._logprobs(step.token_id, step.scores, offsets[step.sample])
                    piece = self.model.tokenizer.pieces[step.token_id]
                    offsets[step.sample] += len(streams[step.sample].push(piece))
            yield self._part(indices[step.sample], step.text, step.finish_reason, entry)

    def _part(
        self, index: int, text: str, finish: str | None = None, logprobs: Any = None
    ) -> Choice:
        if self.logprobs is not None and logprobs is None:
            logprobs = {key: [] for key in LOGPROB_KEYS}
        return {"text": text, "index": index, "logprobs": logprobs, "finish_reason": finish}

    def _logprobs(self, id_: int, scores: Floats | None, offset: int) -> dict[str, list[Any]]:
        """Of the model's plain distribution, before any setting."""
        own = top = None
        if scores is not None:
            logs = log_softmax(scores).clip(min=-9999)  # JSON has no minus infinity
            likeliest = top_ids(scores, self.logprobs) if self.logprobs else []
            own, top = float(logs[id_]), {self._token(i): float(logs[i]) for i in (*likeliest, id_)}
        return dict(zip(LOGPROB_KEYS, ([self._token(id_)], [own], [top], [offset]), strict=True))

    def _token(self, id_: int) -> str:
        piece = self.model.tokenizer.pieces[id_]
        try:
            return piece.decode() or "<|endoftext|>"
        except UnicodeDecodeError:
            return "bytes:" + "".join(f"\\x{byte:02x}" for byte in piece)


def joined(parts: Sequence[Choice]) -> list[Choice]:
    """One choice for each index."""
    choices = []
    for index in sorted({part["index"] for part in parts}):
        own = [part for part in parts if part["index"] == index]
        logprobs = own[0]["logprobs"] and {
            key: [entry for part in own for entry in part["logprobs"][key]] for key in LOGPROB_KEYS
        }
        choices.append(
            own[-1] | {"text": "".join(part["text"] for part in own), "logprobs": logprobs}
        )
    return choices
