"""decoding/fast_loop.py yields the very steps that generate.py does."""

import dataclasses

import numpy as np
import pytest
import torch

import tokenwheel as tw
from support import ListTokenizer, random_network
from tokenwheel.decoding import fast_loop, texts
from tokenwheel.decoding.chain import Chain
from tokenwheel.decoding.rules import penalties
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.texts import Start
from tokenwheel.network.shape import Shape
from tokenwheel.store.own import as_model

SHAPE = Shape(pieces=200, context=30, layers=1, width=32, hidden=32)
PIECES = [chr(0x100 + number) for number in range(199)]


def model_of(network, pieces=PIECES):
    return as_model("random", network, ListTokenizer(pieces), [])


def starts():
    rng = np.random.default_rng(0)
    prompts = [rng.integers(199, size=size).tolist() for size in (1, 2, 9, 29, 30, 31, 80)]
    return [Start(prompt, seed, written=[5] * (seed % 3)) for seed, prompt in enumerate(prompts)]


@pytest.mark.parametrize(
    "named",
    [
        {},
        {"temperature": 0},
        {"top_k": 1, "top_p": 0.5},
        {"temperature": 1e-300},
        {"temperature": 0.8, "top_p": 0.9},
        {"temperature": 2, "top_k": 50, "top_p": 0.8, "min_p": 0.3},
        {"top_p": 0.9, "repetition_penalty": 1.3, "no_repeat_ngram_size": 2},
        {"temperature": 0, "dry_multiplier": 0.8, "min_new_tokens": 9},
        {"temperature": 0, "repetition_penalty": 1.05},
        {"temperature": 0.3, "presence_penalty": 0.4, "frequency_penalty": -0.2},
        {"temperature": 0, "dry_multiplier": 0.01, "dry_base": 1.2, "dry_allowed_length": 3},
        {"top_k": 3, "repetition_penalty": 0.8, "frequency_penalty": 0.1, "dry_multiplier": 0.8},
    ],
)
@pytest.mark.parametrize("variation", ["plain", "stop", "opening", "gaps", "alone", "forgetful"])
def test_the_steps_are_those_of_the_plain_loop(named, variation, monkeypatch):
    if variation == "forgetful":  # so that these short texts pass both limits
        monkeypatch.setattr(texts, "LOOK_BACK", 0)
        monkeypatch.setattr(penalties, "LONGEST_MATCH", 5)
    pieces = [""] * 3 + PIECES[3:] if variation == "gaps" else PIECES
    model = model_of(random_network(SHAPE), pieces)
    begun = starts()[:1] if variation == "alone" else starts()
    if variation == "opening":
        model = dataclasses.replace(model, opening=(7,))
        begun = [dataclasses.replace(start, prompt=[7, *start.prompt]) for start in begun]
    stop = PIECES[:9] if variation == "stop" else ()
    sampling = tw.Sampling(**named)
    assert fast_loop.sampler_for(Chain(sampling, model))
    assert not fast_loop.sampler_for(Chain(sampling, model, explain=True))

    fast = steps(model, begun, sampling, 70, stop)
    plain = steps(model, begun, sampling, 70, stop, explain=True)
    for ours, expected in zip(fast, plain, strict=True):
        for name in ("sample", "seed", "token_id", "text", "finish_reason"):
            assert getattr(ours, name) == getattr(expected, name)
        assert abs(ours.landing - expected.landing) < 1e-6
        assert np.array_equal(ours.scores, expected.scores)
        assert np.abs(ours.shares - expected.shares).max() < 1e-12


@pytest.mark.parametrize("named", [{}, {"temperature": 0}, {"repetition_penalty": 1.2}])
def test_nan_is_refused(named):
    network = random_network(SHAPE)
    network.blocks[0].down.data[0, 0] = torch.nan
    with pytest.raises(tw.InputError, match="NaN"):
        tw.generate(model_of(network), [1], tw.Sampling(**named))
