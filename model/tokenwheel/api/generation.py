"""Implements `tw.distribution`, `tw.stream` and `tw.generate`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenwheel.api.arguments import checked_stops
from tokenwheel.api.loading import opened
from tokenwheel.decoding.chain import Chain, probs_without_text
from tokenwheel.decoding.fast_loop import probabilities, sampler_for
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samples import Sample, Samples, gather, starts_for, steps
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.text.chat import chat_notice, chat_prompt, conversation, is_conversation
from tokenwheel.decoding.text.healing import step_back
from tokenwheel.decoding.text.stream import Ending, Stop
from tokenwheel.decoding.texts import Start
from tokenwheel.errors import InputError, UnfinishedError, require_unicode, spelled
from tokenwheel.network.forks import survive_fork
from tokenwheel.probes import novelty
from tokenwheel.progress import SILENT, Progress, counted
from tokenwheel.protocol import NO_RECORD, Floats, Messages, Model, Prompt
from tokenwheel.settings import DEFAULT_LENGTH, MAX_NEW_TOKENS, MAX_SAMPLES, require_whole

if TYPE_CHECKING:
    from torch import Tensor


def distribution(scores: Tensor, sampling: Sampling | None = None) -> Tensor:
    """Applies the sampling settings to logits (..., vocabulary), and returns probabilities.

    The result has the same shape. There is no text, so the repetition penalties have no effect.
    """
    import torch

    survive_fork()
    scores = torch.as_tensor(scores)
    if scores.ndim == 0 or scores.shape[-1] == 0:
        raise InputError("There are no scores. Give a tensor whose last dimension is the pieces.")
    kind = scores.dtype if scores.is_floating_point() else torch.float32
    rows = scores.detach().reshape(-1, scores.shape[-1]).cpu()
    probs = _probabilities(rows.double().numpy(), _sampling(sampling))
    return torch.from_numpy(probs).reshape(scores.shape).to(scores.device, kind)


def _probabilities(logits: Floats, sampling: Sampling) -> Floats:
    chain = Chain(sampling, None)
    if sampling.num_beams == 1 and not chain.penalties and (sampler := sampler_for(chain)):
        return probabilities(logits, sampling, sampler)
    return probs_without_text(logits, sampling)[0]


def stream(
    model: Model | str | Path,
    prompt: Prompt | Messages = "",
    sampling: Sampling | None = None,
    *,
    seed: int | None = None,
    samples: int = 1,
    max_new_tokens: int = DEFAULT_LENGTH,
    stop: str | Sequence[str] | None = None,
    end_at_sentence: bool = False,
    stop_on_loop: bool = False,
    chat: bool = False,
    system: str | None = None,
    progress: Progress = SILENT,
) -> Iterator[Step]:
    """Yields a Step for each token as it is generated. Several samples come interleaved."""
    stops = stops_of(stop, end_at_sentence, stop_on_loop)
    request = Request.of(model, prompt, sampling, max_new_tokens, stops, chat, system, progress)
    made = request.steps(request.starts(seed, samples))
    return (step.made_by(request.model, request.ids) for step in made)


def generate(
    model: Model | str | Path,
    prompt: Prompt | Messages = "",
    sampling: Sampling | None = None,
    *,
    seed: int | None = None,
    samples: int = 1,
    max_new_tokens: int = DEFAULT_LENGTH,
    stop: str | Sequence[str] | None = None,
    end_at_sentence: bool = False,
    stop_on_loop: bool = False,
    only_new: bool = False,
    chat: bool = False,
    system: str | None = None,
    progress: Progress = SILENT,
) -> list[Sample]:
    """Continues a text or its token ids, or answers a conversation, and returns the samples."""
    stops = stops_of(stop, end_at_sentence, stop_on_loop)
    request = Request.of(model, prompt, sampling, max_new_tokens, stops, chat, system, progress)
    if only_new:
        return request.new_samples(seed, samples)
    return request.gather(request.steps(request.starts(seed, samples)))


def stops_of(stop: str | Sequence[str] | None, end_at_sentence: bool, stop_on_loop: bool) -> Stop:
    stops: list[str | Ending] = [*checked_stops(stop)]
    if end_at_sentence:
        stops.append(Ending.SENTENCE)
    if stop_on_loop:
        stops.append(Ending.LOOP)
    return stops


@dataclass(frozen=True)
class Request:
    """The validated arguments of one call to `generate` or `stream`."""

    model: Model
    ids: list[int]
    sampling: Sampling
    max_new_tokens: int
    stop: Stop

    @classmethod
    def of(
        cls,
        model: Model | str | Path,
        prompt: Any,
        sampling: Sampling | None,
        max_new_tokens: int,
        stop: Stop,
        chat: bool,
        system: str | None,
        progress: Progress,
    ) -> Request:
        sampling = _sampling(sampling)
        require_whole("max_new_tokens", max_new_tokens, 1, MAX_NEW_TOKENS)
        model = opened(model)
        is_text = isinstance(prompt, str)
        chat = chat or system is not None or is_conversation(prompt)
        if notice := chat_notice(model, chat, [prompt] if is_text else []):
            progress.notice(notice)
        if chat:
            asked = chat_prompt(model, conversation(prompt, system))
            ids = asked.ids
            stop = [*stop, *asked.stop]
        else:
            ids = model.prompt_ids(require_unicode(prompt, "The prompt") if is_text else prompt)
        if is_text and prompt.endswith(" ") and not (chat or sampling.token_healing):
            progress.notice(
                "The prompt ends in a space, which spoils the next piece: words bring their own."
            )
        if len(ids) > (context := model.network.context):
            progress.notice(
                f"The prompt has {len(ids):,} tokens; the model reads the last {context:,}."
            )
        _explain_biases(model, sampling, progress)
        return cls(model, ids, sampling, max_new_tokens, stop)

    def ids_read(self) -> Sequence[int]:
        """Returns the prompt's ids, without those that token healing removes."""
        start = Start(self.ids, 0)
        return step_back(self.model, start).prompt if self.sampling.token_healing else self.ids

    def starts(self, seed: int | None, samples: int) -> list[Start]:
        require_whole("samples", samples, 1, MAX_SAMPLES)
        return starts_for(self.ids, seed_or_drawn(seed), samples, self.sampling)

    def start_of(self, sample: Sample, seed: int) -> Start:
        """Returns the prompt, seed and beam rank from which `sample` can be generated again.

        `seed` is that of the whole request. In beam search, the sample's own seed shows its rank.
        """
        beams = self.starts(seed, self.sampling.num_beams)
        return next(
            (start for start in beams if start.seed == sample.seed), Start(self.ids, sample.seed)
        )

    def steps(self, starts: Sequence[Start], explain: bool = False) -> Iterator[Step]:
        return steps(
            self.model, starts, self.sampling, self.max_new_tokens, self.stop, explain=explain
        )

    def gather(self, made: Iterable[Step]) -> Samples:
        samples = Samples(
            sample.made_by(self.model, self.ids) for sample in gather(self.model, made)
        )
        if seen := self.model.seen:
            prompt = self.model.decode(self.ids)
            for sample in samples:
                sample.copied = novelty.copied_fraction(seen, prompt, sample.text)
        return samples

    def new_samples(self, seed: int | None, samples: int) -> Samples:
        """Returns distinct samples that are not copied from the training text."""
        require_whole("samples", samples, 1, MAX_SAMPLES)
        if self.model.seen is None:
            raise InputError(
                f"{spelled('only_new', True)} cannot tell what is copied: "
                f"{self.model.name} {NO_RECORD}."
            )
        tries = (
            self.sampling.num_beams if self.sampling.deterministic else novelty.most_tries(samples)
        )
        starts = starts_for(self.ids, seed_or_drawn(seed), tries, self.sampling)
        found = Samples(
            novelty.new_samples(lambda some: self.gather(self.steps(some)), starts, samples)
        )
        if len(found) < samples:
            raise UnfinishedError(
                f"Gave up with {len(found):,} of {counted(samples, 'new sample')}, after {tries:,} "
                f"{'try' if tries == 1 else 'tries'}: the others were empty, repeats or copied. "
                "Loosen the cuts, raise the temperature, or ask for fewer.",
                found,
            )
        return found


def _sampling(sampling: object) -> Sampling:
    if not isinstance(sampling, Sampling | None):
        example = "custom=function" if callable(sampling) else "…"
        kind = type(sampling).__name__
        raise InputError(f"sampling cannot be a {kind}. Give tw.Sampling({example}).")
    return sampling or Sampling()


def _explain_biases(model: Model, sampling: Sampling, progress: Progress) -> None:
    for text, bias in sampling.logit_bias.items():
        if not isinstance(text, str):
            continue
        ids = model.encode_continuation(text)
        if text[0].isalnum() and len(model.encode_continuation(" " + text)) <= len(ids):
            progress.notice(
                f"logit_bias: words bring their own space. Did you mean {' ' + text!r}?"
            )
        if len(ids) > 1 and bias < 0:
            pieces = " + ".join(repr(model.decode([id_])) for id_ in ids)
            progress.notice(f"logit_bias: {text!r} is {pieces}. It acts on the last of them.")
