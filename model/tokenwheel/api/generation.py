"""tw.distribution, tw.stream and tw.generate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tokenwheel.api.arguments import checked_stops
from tokenwheel.api.loading import opened
from tokenwheel.decoding.chain import wheel_without_text
from tokenwheel.decoding.chat import chat_notice, chat_prompt, conversation, is_conversation
from tokenwheel.decoding.rules import Sampling
from tokenwheel.decoding.samples import Sample, gather, starts_for, steps
from tokenwheel.decoding.seeds import seed_or_drawn
from tokenwheel.decoding.step import Step
from tokenwheel.errors import InputError
from tokenwheel.language_model import Messages, Model, Prompt
from tokenwheel.progress import SILENT, Progress
from tokenwheel.settings import DEFAULT_LENGTH, MAX_NEW_TOKENS, MAX_SAMPLES, require_whole
from tokenwheel.text.files import require_unicode

if TYPE_CHECKING:
    from torch import Tensor


def _sampling(sampling: object) -> Sampling:
    if not isinstance(sampling, Sampling | None):
        raise InputError(f"sampling cannot be a {type(sampling).__name__}. Give tw.Sampling(…).")
    return sampling or Sampling()


def distribution(scores: Tensor, sampling: Sampling | None = None) -> Tensor:
    """Scores (..., vocabulary) → shares of the same shape. There is no text, so no penalty acts."""
    import torch

    scores = torch.as_tensor(scores)
    if scores.ndim == 0 or scores.shape[-1] == 0:
        raise InputError("There are no scores. Give a tensor whose last dimension is the pieces.")
    kind = scores.dtype if scores.is_floating_point() else torch.float32
    rows = scores.detach().reshape(-1, scores.shape[-1]).cpu()
    shares, _ = wheel_without_text(rows.double().numpy(), _sampling(sampling))
    return torch.from_numpy(shares).reshape(scores.shape).to(scores.device, kind)


def stream(
    model: Model | str | Path,
    prompt: Prompt | Messages = "",
    sampling: Sampling | None = None,
    *,
    seed: int | None = None,
    samples: int = 1,
    max_new_tokens: int = DEFAULT_LENGTH,
    stop: str | Sequence[str] | None = None,
    chat: bool = False,
    system: str | None = None,
    progress: Progress = SILENT,
    _explain: bool = False,
) -> Iterator[Step]:
    """Yields each step as it is chosen; those of several samples come interleaved."""
    sampling = _sampling(sampling)
    seed = seed_or_drawn(seed)
    require_whole("samples", samples, 1, MAX_SAMPLES)
    require_whole("max_new_tokens", max_new_tokens, 1, MAX_NEW_TOKENS)
    stops = checked_stops(stop)
    model = opened(model)
    chat = chat or system is not None or is_conversation(prompt)
    if notice := chat_notice(model, chat, [prompt] if isinstance(prompt, str) else []):
        progress.notice(notice)
    if chat:
        asked = chat_prompt(
            model, conversation(prompt if isinstance(prompt, str) else list(prompt), system)
        )
        ids = asked.ids
        stops += asked.stop
    elif isinstance(prompt, str):
        ids = model.prompt_ids(require_unicode(prompt, "The prompt"))
        if prompt.endswith(" ") and not sampling.token_healing:
            progress.notice(
                "The prompt ends in a space, which spoils the next piece: words bring their own."
            )
    else:
        ids = model.prompt_ids(cast(Prompt, prompt))
    _explain_biases(model, sampling, progress)
    if len(ids) > (context := model.network.context):
        progress.notice(
            f"The prompt has {len(ids):,} tokens; the model reads the last {context:,}."
        )
    starts = starts_for(ids, seed, samples, sampling)
    return steps(model, starts, sampling, max_new_tokens, stops, explain=_explain)


def _explain_biases(model: Model, sampling: Sampling, progress: Progress) -> None:
    """A text is seldom spelled as its user thinks."""
    for text in sampling.logit_bias:
        if not isinstance(text, str):
            continue
        ids = model.encode_in_passing(text)
        if text[0].isalnum() and len(model.encode_in_passing(" " + text)) <= len(ids):
            progress.notice(
                f"logit_bias: words bring their own space. Did you mean {' ' + text!r}?"
            )
        if len(ids) > 1:
            pieces = " + ".join(repr(model.decode([id_])) for id_ in ids)
            progress.notice(f"logit_bias: {text!r} is {pieces}. It acts on the last of them.")


def generate(
    model: Model | str | Path,
    prompt: Prompt | Messages = "",
    sampling: Sampling | None = None,
    *,
    seed: int | None = None,
    samples: int = 1,
    max_new_tokens: int = DEFAULT_LENGTH,
    stop: str | Sequence[str] | None = None,
    chat: bool = False,
    system: str | None = None,
    progress: Progress = SILENT,
) -> list[Sample]:
    """Continues a text, or its ids. A sample has `text`, `token_ids`, `seed`, `finish_reason`."""
    model = opened(model)
    made = stream(
        model,
        prompt,
        sampling,
        seed=seed,
        samples=samples,
        max_new_tokens=max_new_tokens,
        stop=stop,
        chat=chat,
        system=system,
        progress=progress,
    )
    return gather(model, made)
