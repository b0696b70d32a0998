"""Generates many samples: splits them into batches that fit in memory, and picks the decoder."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tokenwheel.decoding import fast_loop
from tokenwheel.decoding.beam import beam_search
from tokenwheel.decoding.chain import Chain
from tokenwheel.decoding.generate import generate
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.seeds import sample_seeds
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.text import healing
from tokenwheel.decoding.text.stream import Ending, Stop
from tokenwheel.decoding.texts import FinishReason, Start, Text
from tokenwheel.decoding.windows import logits_by_token
from tokenwheel.display import FromModel, Shown
from tokenwheel.errors import SettingError
from tokenwheel.protocol import Model
from tokenwheel.settings import MEMORY_GB

MAX_BATCH = 128  # A larger batch is no faster.
# Memory for each entry of the vocabulary.
SAMPLING_BYTES = 64  # the logits, and the samplers' working copies in float64
HELD_STEP_BYTES = 12  # the logits and probabilities of one step that `rewind` holds back
HELD_STEPS = 2_000  # roughly the most steps that `rewind` holds back
ID_BYTES = 8
WORKING_ROOM = 1.5  # multiplies the cache's size, to allow for activations while it is filled


@dataclass(repr=False)
class Sample(FromModel):
    """One continuation of a prompt. The end-of-text token is not in `text` or `token_ids`."""

    text: str = ""
    token_ids: list[int] = field(default_factory=list)
    seed: int = 0
    finish_reason: FinishReason = "length"
    rewinds: int = 0
    # The fraction of the text that is copied from the training text, or None if that is unknown.
    copied: float | None = field(default=None, compare=False)


class Samples(Shown, list[Sample]):
    """A list of samples that displays itself in a notebook."""


def starts_for(prompt: Sequence[int], seed: int, samples: int, sampling: Sampling) -> list[Start]:
    if samples > sampling.num_beams > 1:
        raise SettingError(
            "num_beams",
            f"num_beams={sampling.num_beams} finds only that many texts, not {samples}. "
            "Raise it, or ask for fewer.",
        )
    return [Start(prompt, each, rank=rank) for rank, each in enumerate(sample_seeds(seed, samples))]


def batch_size(model: Model, tokens: int, memory_gb: float, held_steps: int = 0) -> int:
    """Returns how many texts of `tokens` tokens can be generated at once in this much memory."""
    cache = min(tokens, model.network.context) * model.cache_bytes_per_token
    logits = (SAMPLING_BYTES + HELD_STEP_BYTES * held_steps) * len(model.tokenizer.pieces)
    each = WORKING_ROOM * cache + logits + ID_BYTES * tokens
    return max(1, min(MAX_BATCH, int(memory_gb * 1e9 / each)))


def steps(
    model: Model,
    starts: Sequence[Start],
    sampling: Sampling,
    max_new_tokens: int,
    stop: Stop = (),
    memory_gb: float = MEMORY_GB,
    explain: bool = False,
) -> Iterator[Step]:
    """Generates the samples, and yields a Step for each token.

    Samples are generated in batches, so the steps of different samples are interleaved.
    """
    made = steps_and_pauses(model, starts, sampling, max_new_tokens, stop, memory_gb, explain)
    return filter(None, made)


def steps_and_pauses(
    model: Model,
    starts: Sequence[Start],
    sampling: Sampling,
    max_new_tokens: int,
    stop: Stop,
    memory_gb: float,
    explain: bool = False,
) -> Iterator[Step | None]:
    """Generates the samples, and yields a Step for each token, or None while it is busy.

    Beam search and rewinding can run for a long time without yielding a token. They yield None
    meanwhile, so that a server can attend to other requests.
    """
    if sampling.rewind and Ending.LOOP in stop:
        raise SettingError(
            "rewind", "rewind continues a text that loops, and stop_on_loop ends it. Drop one."
        )
    chain = Chain(sampling, model, explain)
    if sampling.token_healing:
        starts = [healing.step_back(model, start) for start in starts]
    longest = max(len(start.prompt) for start in starts) + max_new_tokens
    held = min(max_new_tokens, HELD_STEPS) if sampling.rewind else 0
    most = max(1, batch_size(model, longest, memory_gb, held) // sampling.num_beams)
    is_fast = sampling.num_beams == 1 and fast_loop.sampler_for(chain)
    if is_fast and fast_loop.takes_several_steps(model, chain):
        most = min(most, fast_loop.max_batch_size())
    batches = math.ceil(len(starts) / most)
    size = math.ceil(len(starts) / batches)  # even batches: a small last one would be slow

    for first in range(0, len(starts), size):
        numbered = enumerate(starts[first : first + size], first)
        texts = [Text(model, start, number, max_new_tokens, stop) for number, start in numbered]
        if sampling.mirostat_tau:
            for text in texts:
                text.surprise = _surprise_so_far(model, text.start, chain)
        if sampling.num_beams > 1:
            yield from beam_search(model, texts, chain)
        elif sampling.rewind:
            # Imported here, because the detector's patterns are slow to compile.
            from tokenwheel.decoding.rewind.steps import rewinding

            yield from rewinding(model, texts, chain, _decode)
        else:
            yield from _decode(model, texts, chain)


def _decode(model: Model, texts: list[Text], chain: Chain) -> Iterator[Step]:
    sequences = fast_loop.sequences_for(model, texts)
    if sampler := fast_loop.sampler_for(chain):
        return fast_loop.generate(sequences, chain, sampler)
    return generate(sequences, chain)


def _surprise_so_far(model: Model, start: Start, chain: Chain) -> float:
    """Returns the sum of -log2(probability) over the tokens that the sample already has.

    Mirostat needs this sum to continue a partly generated sample.
    """
    text = Text(model, dataclasses.replace(start, written=()))
    for id_, logits in zip(
        start.written, logits_by_token(model, start.prompt, start.written), strict=True
    ):
        probs, _ = chain.apply(logits[None], [text])
        # A token that the user chose may have probability 0. Its surprise then counts as tau.
        text.append(id_, probs[0, id_] or 2**-chain.sampling.mirostat_tau)
    return text.surprise


def gather(model: Model, all_steps: Iterable[Step]) -> list[Sample]:
    samples: dict[int, tuple[Sample, list[str]]] = {}
    for step in all_steps:
        if step.sample not in samples:
            samples[step.sample] = Sample(seed=step.seed), []
        sample, texts = samples[step.sample]
        texts.append(step.text)
        if step.token_id not in model.endings:
            sample.token_ids.append(step.token_id)
        if step.finish_reason:
            sample.text = "".join(texts)
            sample.finish_reason = step.finish_reason
            sample.rewinds = step.rewinds
    return [samples[number][0] for number in sorted(samples)]
