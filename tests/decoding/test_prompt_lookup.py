"""Prompt lookup and prefix caching save passes and tokens, and change no logit."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokenwheel as tw
from support import ListTokenizer, random_network
from tokenwheel.decoding.prompt_lookup import GUESSES_BY_MATCH, guess
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.texts import Start
from tokenwheel.kernels import prefix
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.network.shape import Shape
from tokenwheel.store.own import as_model

SHAPE = Shape(pieces=40, context=100, layers=2, width=64, hidden=32)
PIECES = [chr(0x100 + number) for number in range(39)]
SYSTEM = np.random.default_rng(0).integers(39, size=70).tolist()


@pytest.fixture
def models():
    """The same weights twice. The second model counts as large."""
    network = random_network(SHAPE)
    small, large = (as_model("random", network, ListTokenizer(PIECES), []) for _ in range(2))
    large.network.described.large = True
    return small, large


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens that each call of the kernels reads."""
    counts = []
    run = NativeInference._run

    def counting(self, batch, *arguments, **keywords):
        counts.append(int(batch.counts.sum()))
        run(self, batch, *arguments, **keywords)

    monkeypatch.setattr(NativeInference, "_run", counting)
    return counts


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([7], []),
        ([1, 2, 3, 2], []),
        ([1, 2, 3, 1, 2], [3]),
        ([1, 2, 3, 1, 2, 4, 1, 2], [4]),
        ([0, 1, 2, 3, 9, 1, 2, 4, 0, 1, 2], [3, 9, 1]),
        ([1, 2] * 5, [1, 2, 1, 2, 1]),
    ],
)
def test_worked_guesses(ids, expected):
    assert guess(np.array(ids)) == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=1, max_size=40))
def test_the_guess_follows_the_longest_and_latest_match(ids):
    matches = [
        (length, end)
        for length in range(len(GUESSES_BY_MATCH))
        for end in range(length, len(ids))
        if ids[end - length : end] == ids[len(ids) - length :]
    ]
    length, end = max(matches)
    assert guess(np.array(ids)) == (ids[end:] * 5)[: GUESSES_BY_MATCH[length]]


@pytest.mark.parametrize(
    "named",
    [
        {"temperature": 0},
        {"temperature": 0.3, "top_k": 2},
        {"top_k": 3, "dry_multiplier": 0.1},
        {"typical_p": 0.2},
        {"temperature": 0, "rewind": True},
    ],
)
@pytest.mark.parametrize("variation", ["alone", "gaps", "opening", "one outlives the others"])
def test_guessing_changes_no_step(models, named, variation):
    starts = [Start([7, *SYSTEM[:9] * 3], seed=1)]
    if variation == "gaps":
        tokenizer = ListTokenizer(["", *PIECES[1:]])
        models = [dataclasses.replace(model, tokenizer=tokenizer) for model in models]
    if variation == "opening":
        models = [dataclasses.replace(model, opening=(7,)) for model in models]
    stop = PIECES[:2] if variation == "one outlives the others" else ()
    if stop:
        starts += [Start(SYSTEM[:seed], seed) for seed in (2, 3)]
    sampling = tw.Sampling(**named, min_new_tokens=0 if stop else 200)

    def by_sample(model):
        made = steps(model, starts, sampling, 200, stop)  # the window slides three times
        return sorted(made, key=lambda step: step.sample)

    for plain, guessed in zip(*map(by_sample, models), strict=True):
        assert (plain.token_id, plain.text) == (guessed.token_id, guessed.text)
        assert np.array_equal(plain.scores, guessed.scores)


def test_a_loop_takes_one_pass_for_six_tokens(models, passes):
    always_five = tw.Sampling(logit_bias={5: 100})
    (sample,) = tw.generate(models[1], [5] * 10, always_five, max_new_tokens=61)
    assert sample.token_ids == [5] * 61
    assert passes == [10] + [6] * 10


def test_a_text_that_never_repeats_scores_no_guess(models, passes):
    never_twice = tw.Sampling(no_repeat_ngram_size=2, min_new_tokens=60)
    tw.generate(models[1], [5], never_twice, max_new_tokens=60, seed=0)
    assert passes == [1] * 60


def test_a_shared_start_is_read_once_across_calls(models, passes):
    small, large = models
    prompts = [[*SYSTEM, 1, 2], [*SYSTEM, 3], [*SYSTEM, 3], SYSTEM[:33], SYSTEM, SYSTEM[1:]]
    scores = [large.scores(prompt) for prompt in prompts]
    assert passes == [72, 1, 1, 1, 37, 69]
    assert np.array_equal(scores, [small.scores(prompt) for prompt in prompts])


def test_a_shared_start_is_read_once_in_a_batch(models, passes):
    starts = [Start([*SYSTEM, seed, 1], seed) for seed in range(4)]
    plain, shared = ([*steps(model, starts, tw.Sampling(), 1)] for model in models)
    assert passes == [4 * 72, 72, 3 * 2]
    assert np.array_equal([step.scores for step in plain], [step.scores for step in shared])


def test_only_the_start_of_a_long_prompt_is_kept(models, passes, monkeypatch):
    small, large = models
    monkeypatch.setattr(prefix, "MAX_BYTES", 20 * large.cache_bytes_per_token)
    large.scores(SYSTEM)
    assert np.array_equal(large.scores(SYSTEM), small.scores(SYSTEM))
    assert passes[:2] == [70, 50]


def test_a_copy_without_a_head_does_not_use_the_originals_prompt(models):
    for model in models:
        model.scores(SYSTEM)
    small, large = (
        dataclasses.replace(model, network=model.network.without_heads([(0, 1)]))
        for model in models
    )
    large.network.described.large = True
    assert np.array_equal(large.scores(SYSTEM), small.scores(SYSTEM))
