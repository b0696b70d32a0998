import itertools

import numpy as np
import pytest
import torch

from tokenwheel.recipe import Recipe
from tokenwheel.tokens.tokenizer import BYTE_PIECES, Tokenizer
from tokenwheel.training import machine, sizing
from tokenwheel.training.distributed import ProcessGroup
from tokenwheel.training.gpt.planner import GPTPlanner

SECONDS = 5, 30, 180, 600, 36_000
CORPORA = 200, 20_000, 400_000, 20_000_000, 10**9


def plan(seconds, corpus, flops=1e11, **named):
    def speed(timed):
        return flops / timed.step_tokens / timed.shape.training_flops(timed.early_context)

    recipe = Recipe(minutes=seconds / 60, seed=0, pieces=1024, **named)
    measured = sizing.flops_in_time(recipe, corpus, 1, seconds, speed)
    return sizing.plan_for_flops(recipe, corpus, 1, measured)[0]


def size(*arguments, **named):
    return plan(*arguments, **named).shape.matrix_parameters


def test_more_time_or_a_faster_machine_never_gives_a_smaller_model():
    for corpus in CORPORA:
        sizes = [size(seconds, corpus) for seconds in SECONDS]
        assert sizes == sorted(sizes)
        assert size(60, corpus, flops=1e13) >= size(60, corpus)
    assert size(600, 10**9) > 4 * size(5, 10**9)


def test_a_small_corpus_gets_a_small_regularised_model_however_long_the_time():
    small, large = plan(36_000, 20_000), plan(600, 10**9)
    assert small.shape.matrix_parameters < 500_000
    assert small.dropout > 0.2 and large.dropout == 0
    assert small.weight_decay > 5 * large.weight_decay


@pytest.mark.parametrize(("seconds", "corpus"), list(itertools.product(SECONDS, CORPORA)))
def test_every_plan_is_a_valid_recipe(seconds, corpus):
    chosen = plan(seconds, corpus)
    assert Recipe(**vars(chosen)).model_dump() == vars(chosen)


def test_whatever_is_named_is_kept():
    named = {"layers": 7, "width": 32, "context": 48, "batch": 3, "dropout": 0.0, "max_passes": 2}
    assert vars(plan(60, 400_000, **named)).items() >= named.items()


def test_the_same_command_keeps_its_plan_until_the_machine_really_changes(monkeypatch, tmp_path):
    tokenizer = Tokenizer.learn([], BYTE_PIECES)
    group = ProcessGroup(torch.device("cpu"))
    tokens = np.zeros(400_000, np.uint16)

    def chosen(step_seconds, cache="shared", seed=0, spent=3):
        monkeypatch.setenv("TOKENWHEEL_CACHE", str(tmp_path / cache))
        monkeypatch.setattr(machine, "step_seconds", lambda _: step_seconds)
        recipe = Recipe(minutes=0.5, seed=seed)
        plan, steps = GPTPlanner().choose_plan(recipe, tokenizer, tokens, group, spent)
        return vars(plan) | {"seed": None, "steps": steps}

    first = chosen(0.02)
    assert chosen(0.026, cache="another") != first
    assert chosen(0.026, seed=1, spent=4) == chosen(0.015) == first
    assert chosen(0.05) == chosen(0.05, cache="fresh") != first
    for file in (tmp_path / "shared/timings").iterdir():
        file.write_bytes(b"\xff damaged")
    assert chosen(0.02) == first
