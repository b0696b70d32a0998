"""Many samples: in batches that fit in memory, and gathered from their steps."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tokenwheel.decoding.loop import FinishReason, Start, Step, steps
from tokenwheel.decoding.rules import Sampling
from tokenwheel.language_model import Model

MEMORY_GB = 2.0  # beyond the weights
MAX_BATCH = 128  # more gains no speed, and the cache falls out of the processor's
WHEEL_BYTES_PER_PIECE = 64  # the scores, and the wheel's working copies in float64
WORKING_ROOM = 1.5  # a cache's size again by half, for the activations while it is filled


@dataclass
class Sample:
    """`text` is the continuation. Neither it nor `token_ids` holds end-of-text."""

    text: str = ""
    token_ids: list[int] = field(default_factory=list)
    seed: int = 0
    finish_reason: FinishReason = "length"


def batch_size(model: Model, tokens: int, memory_gb: float) -> int:
    cache = min(tokens, model.network.context) * model.cache_bytes_per_token
    each = WORKING_ROOM * cache + WHEEL_BYTES_PER_PIECE * len(model.tokenizer.pieces)
    return max(1, min(MAX_BATCH, int(memory_gb * 1e9 / each)))


def steps_in_batches(
    model: Model,
    starts: Sequence[Start],
    sampling: Sampling,
    max_new_tokens: int,
    stop: Sequence[str] = (),
    memory_gb: float = MEMORY_GB,
) -> Iterator[Step]:
    most = batch_size(model, max(len(s.prompt) for s in starts) + max_new_tokens, memory_gb)
    batches = -(-len(starts) // most)
    size = -(-len(starts) // batches)  # even batches: a small last one would be slow
    for first in range(0, len(starts), size):
        for step in steps(model, starts[first : first + size], sampling, max_new_tokens, stop):
            step.sample += first
            yield step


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
            sample.text, sample.finish_reason = "".join(texts), step.finish_reason
    return [sample for sample, _ in samples.values()]
