"""The fast version of the loop in generate.py. It yields the same steps, but samples in C."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from tokenwheel import backend
from tokenwheel.decoding.chain import UNUSABLE, Chain, require_usable
from tokenwheel.decoding.draw import UNIFORMS_PER_TOKEN
from tokenwheel.decoding.prompt_lookup import GuessingSequences
from tokenwheel.decoding.rules import penalties as rules
from tokenwheel.decoding.rules.sampling import RULES, Sampling
from tokenwheel.decoding.samplers import COLDEST
from tokenwheel.decoding.sequences import Sequences
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.texts import Text
from tokenwheel.errors import InputError
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.kernels.sampling import (
    NO_TOKEN,
    CPenalties,
    Draws,
    NativeSampler,
    SamplingParams,
    sampler_of,
)
from tokenwheel.kernels.threads import thread_count
from tokenwheel.protocol import Floats, InferenceBatch, Model

MAX_STEPS = 64  # per call to the kernels; any tokens after a stop string are wasted work
BYTES_PER_CALL = 128 << 20  # bytes of weights read, so that a call lasts a few milliseconds
TEXTS_PER_THREAD = 4  # with more, their keys and values fall out of the processor's cache
# The settings whose functions the kernels also have, in the order in which they apply them.
PENALTIES_IN_C = {
    "repetition_penalty": rules.repetition_penalty,
    "presence_penalty": rules.presence_penalty,
    "frequency_penalty": rules.frequency_penalty,
    "dry_multiplier": rules.dry,
}


def sampler_for(chain: Chain) -> NativeSampler | None:
    """Returns the C sampler, or None if the C kernels are off or cannot apply these settings."""
    # The kernels apply either greedy, or temperature, top-k, top-p and min-p in that order.
    in_order = [name for name in SamplingParams._fields if name in chain.cuts]
    if chain.explain or chain.cuts not in (["greedy"], in_order):
        return None
    library = backend.kernels()
    return sampler_of(library) if library else None


def max_batch_size() -> int:
    """Returns the batch size beyond which generating several tokens per C call gets slower."""
    return TEXTS_PER_THREAD * max(2, thread_count())


def takes_several_steps(model: Model, chain: Chain) -> bool:
    """Returns whether one call to the C kernels can generate several tokens in a row.

    That is possible only if no Python code has to run between two tokens. It is false for a large
    model, which uses prompt lookup decoding instead.
    """
    network = model.network
    in_c = [
        name
        for name, function in PENALTIES_IN_C.items()
        if name in chain.penalties and RULES[name].function is function
    ]
    return (
        isinstance(network, NativeInference)
        and not network.described.large
        and chain.penalties == in_c
        and not model.unused_ids
        and network.shape.pieces == len(model.tokenizer.pieces)
    )


def sequences_for(model: Model, texts: Sequence[Text]) -> Sequences:
    # A small model's weights stay in the processor's cache, so prompt lookup would save nothing.
    network = model.network
    if isinstance(network, NativeInference) and network.described.large:
        return GuessingSequences(model, texts, network.scores_after_each)
    return Sequences(model, texts)


def generate(sequences: Sequences, chain: Chain, sampler: NativeSampler) -> Iterator[Step]:
    params = _params(chain.sampling)
    penalties = _penalties(chain.sampling) if chain.penalties else None
    several_steps = takes_several_steps(sequences.model, chain)
    while texts := sequences.texts:
        if several_steps:
            draws = _several_steps(sequences, params, penalties)
        else:
            logits = sequences.scores()
            require_usable(logits)
            draws = sampler.sample(chain.penalised(logits, texts), params, _uniforms(texts, 1))
            draws = draws._replace(logits=logits[:, None])
        yield from _steps(texts, draws)
        sequences.select([row for row, text in enumerate(texts) if not text.finish_reason])


def probabilities(logits: Floats, sampling: Sampling, sampler: NativeSampler) -> Floats:
    """Turns logits (rows, vocabulary) into sampling probabilities, using the C sampler."""
    require_usable(logits)
    unused = np.zeros((len(logits), 1, UNIFORMS_PER_TOKEN))
    return sampler.sample(logits, _params(sampling), unused).probs[:, 0]


def _params(sampling: Sampling) -> SamplingParams:
    if sampling.greedy:
        return SamplingParams(top_k=1)
    temperature = max(sampling.temperature, COLDEST)
    return SamplingParams(temperature, sampling.top_k, sampling.top_p, sampling.min_p)


def _penalties(sampling: Sampling) -> CPenalties:
    penalties = CPenalties(
        sampling.repetition_penalty, sampling.presence_penalty, sampling.frequency_penalty
    )
    if sampling.dry_multiplier:
        lengths = np.arange(rules.LONGEST_MATCH + 1)
        settings = sampling.dry_multiplier, sampling.dry_base, sampling.dry_allowed_length
        penalties.set_dry(rules.dry_penalties(lengths, *settings))
    return penalties


def _several_steps(
    sequences: Sequences, params: SamplingParams, penalties: CPenalties | None
) -> Draws:
    model = sequences.model
    network = cast(NativeInference, model.network)
    texts = sequences.texts
    batch = InferenceBatch.of(*zip(*sequences.unread(), strict=True))
    longest_window = int((batch.starts + batch.counts).max())
    room = network.context + 1 - longest_window
    wanted = min(text.max_count - text.count for text in texts)
    steps = min(wanted, room, MAX_STEPS, BYTES_PER_CALL // network.weight_bytes)
    if penalties:
        penalties.look_back = texts[0].look_back
        recent = [text.recent_ids() for text in texts]
        penalties.set_texts(recent, [text.count for text in texts], steps)
    uniforms = _uniforms(texts, steps)
    return network.generate(batch, sequences.cache, params, uniforms, model.endings, penalties)


def _uniforms(texts: Sequence[Text], steps: int) -> Floats:
    """Returns the random numbers for each text's next `steps` tokens: (texts, steps, 2)."""
    numbers = [text.rng.random() for text in texts for _ in range(steps * UNIFORMS_PER_TOKEN)]
    return np.array(numbers).reshape(len(texts), steps, UNIFORMS_PER_TOKEN)


def _steps(texts: Sequence[Text], draws: Draws) -> Iterator[Step]:
    turns = zip(draws.ids.T.tolist(), draws.landings.T.tolist(), strict=True)
    for turn, (ids, landings) in enumerate(turns):
        for row, text in enumerate(texts):
            if text.finish_reason:
                continue
            id_ = ids[row]
            if id_ == NO_TOKEN:
                raise InputError(UNUSABLE)
            probs = draws.probs[row, turn]
            shown = text.append(id_, probs.item(id_))
            yield Step(
                text.number,
                text.start.seed,
                id_,
                shown,
                text.finish_reason,
                landings[row],
                draws.logits[row, turn],
                probs,
            )
