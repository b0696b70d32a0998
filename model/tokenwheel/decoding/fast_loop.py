"""generate.py's loop for the common chain, where the network brings a wheel of its own in C.

It yields the same steps, and the tests hold the two equal.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from tokenwheel.decoding.chain import UNUSABLE, Chain, require_usable
from tokenwheel.decoding.draw import DRAWS_A_SPIN
from tokenwheel.decoding.rules.sampling import Sampling
from tokenwheel.decoding.samplers import COLDEST
from tokenwheel.decoding.sequences import Sequences
from tokenwheel.decoding.step import Step
from tokenwheel.decoding.texts import Text
from tokenwheel.errors import InputError
from tokenwheel.protocol import NO_WHEEL, Batch, Floats, Model, RunsAhead, Spinner, Spins, Wheel
from tokenwheel.textbook import unedited

MAX_STEPS = 16  # in one call; what follows a stop string is thrown away
MAX_WEIGHTS_READ = 30_000_000  # by one text in one call, so that a stream never seems to stall
MAX_LOGITS = 1 << 21  # kept from one call


def covers(model: Model, chain: Chain) -> bool:
    plain_loop = unedited("decoding/generate.py", "decoding/draw.py")
    return chain.fused and plain_loop and _spinner(model) is not None


def _spinner(model: Model) -> Spinner | None:
    return getattr(model.network, "spinner", None)


def generate(sequences: Sequences, chain: Chain) -> Iterator[Step]:
    model = sequences.model
    wheel = wheel_of(chain.sampling)
    # Penalties are Python's, and must see each token before the next is scored.
    ahead = isinstance(model.network, RunsAhead) and not (chain.penalties or model.gaps)
    while texts := sequences.texts:
        spins = _run_ahead(sequences, wheel) if ahead else _spin_once(sequences, chain, wheel)
        yield from _steps(texts, spins)
        sequences.select([row for row, text in enumerate(texts) if not text.finish_reason])


def wheel_of(sampling: Sampling) -> Wheel:
    if sampling.greedy:
        return Wheel(top_k=1)
    temperature = max(sampling.temperature, COLDEST)
    return Wheel(temperature, sampling.top_k, sampling.top_p, sampling.min_p)


def _spin_once(sequences: Sequences, chain: Chain, wheel: Wheel) -> Spins:
    texts = sequences.texts
    logits = sequences.scores()
    require_usable(logits)
    penalised = chain.penalised(logits, texts)
    spinner = _spinner(sequences.model)
    assert spinner
    spins = spinner.spin(penalised, wheel, _pointers(texts, steps=1))
    return spins._replace(logits=logits[:, None])


def _run_ahead(sequences: Sequences, wheel: Wheel) -> Spins:
    model = sequences.model
    texts = sequences.texts
    batch = Batch.of(*zip(*sequences.unread(), strict=True))
    longest_window = int((batch.starts + batch.counts).max())
    steps = min(
        MAX_STEPS,
        MAX_WEIGHTS_READ // max(1, model.parameters),
        MAX_LOGITS // (len(texts) * len(model.tokenizer.pieces)),
        min(text.max_count - text.count for text in texts),
        model.network.context + 1 - longest_window,
    )
    pointers = _pointers(texts, max(1, steps))
    network = cast(RunsAhead, model.network)
    return network.run_ahead(batch, sequences.cache, wheel, pointers, model.endings)


def _pointers(texts: Sequence[Text], steps: int) -> Floats:
    """Each text's next random numbers: (texts, steps, 2)."""
    draws = range(steps * DRAWS_A_SPIN)
    numbers = [text.rng.random() for text in texts for _ in draws]
    return np.array(numbers).reshape(len(texts), steps, DRAWS_A_SPIN)


def _steps(texts: Sequence[Text], spins: Spins) -> Iterator[Step]:
    """Appends the spins' tokens to the texts: each one's first, then each one's second…"""
    turns = zip(spins.ids.T.tolist(), spins.landings.T.tolist(), strict=True)
    for turn, (ids, landings) in enumerate(turns):
        for row, text in enumerate(texts):
            if text.finish_reason:
                continue
            id_ = ids[row]
            logits = spins.logits[row, turn]
            if id_ == NO_WHEEL:
                raise InputError(UNUSABLE)
            probs = spins.probs[row, turn]
            shown = text.append(id_, probs.item(id_))
            yield Step(
                text.number,
                text.start.seed,
                id_,
                shown,
                text.finish_reason,
                landings[row],
                logits,
                probs,
            )
