"""The `rewind` setting, on the ready model and on models whose texts can be worked out by hand."""

import httpx
import numpy as np
import pytest

import tokenwheel as tw
from support import table_model
from tokenwheel.decoding.rewind.policy import PENALTIES

GREEDY = tw.Sampling(temperature=0)
REWIND = tw.Sampling(temperature=0, rewind=True)
PIECES = ["Go.", " Call 555.", " Round we go.", " Out at last."]


def looper(lead):
    """After " Round we go." comes that again, by `lead` over the way out, which the prompt has."""
    table = np.full((5, 5), -500.0)
    table[:2, 2] = table[3, 4] = 10
    table[2, 2:4] = 10 + lead, 10
    return table_model(PIECES, table)


@pytest.mark.parametrize(("lead", "rewinds"), [(0.5, 1), (1.5, 2), (2.5, 3)])
def test_the_penalty_grows_until_the_text_gets_out_and_spares_the_prompt(lead, rewinds):
    # A penalty of 1.1 takes 10.5 below 10, and so on. On the prompt it would lower the 10 too.
    (sample,) = tw.generate(looper(lead), " Out at last.Go.", REWIND)
    assert (sample.text, sample.finish_reason) == (" Round we go. Out at last.", "stop")
    assert (sample.token_ids, sample.rewinds) == ([2, 3], rewinds)


def test_after_rewinds_in_vain_the_text_ends_before_its_loop(serve):
    steps = list(tw.stream(looper(400), "Go.", REWIND))
    assert [(step.text, step.finish_reason) for step in steps] == [(" Round we go.", "loop")]
    assert steps[-1].rewinds == len(PENALTIES)
    request = {"prompt": "Go.", "max_tokens": 200, "temperature": 0, "rewind": True}
    (choice,) = httpx.post(serve(looper(400)) + "v1/completions", json=request).json()["choices"]
    assert (choice["text"], choice["stop_reason"], choice["rewinds"]) == (
        " Round we go.",
        "loop",
        4,
    )


@pytest.mark.parametrize("kernels", ["0", "1"])
def test_only_the_texts_that_loop_change(kernels, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", kernels)
    model = tw.load("storyteller")
    asked = {"seed": 1, "samples": 12, "max_new_tokens": 200}
    plain = tw.generate(model, "The cat", tw.Sampling(temperature=0.25), **asked)
    sampling = tw.Sampling(temperature=0.25, rewind=True)
    rewound = tw.generate(model, "The cat", sampling, **asked)
    stuck = [tw.find_loop(each.text, each.finish_reason == "length") for each in plain]
    assert any(stuck) and not all(stuck)
    for old, new, loop in zip(plain, rewound, stuck, strict=True):
        assert new == old if not loop else new.rewinds and not tw.find_loop(new.text)
        assert model.decode(new.token_ids) == new.text and len(new.token_ids) <= 200
    again = next(each for each in rewound if each.rewinds)
    assert tw.generate(model, "The cat", sampling, seed=again.seed, max_new_tokens=200) == [again]


def test_each_step_has_the_scores_of_the_text_that_was_kept():
    model = tw.load("storyteller")
    ids = model.prompt_ids("The cat")
    steps = list(tw.stream(model, ids, REWIND, max_new_tokens=120))
    assert (steps[0].rewinds, steps[-1].rewinds > 0) == (0, True)
    for step in steps:
        assert step.scores == pytest.approx(model.scores(ids), abs=1e-3)
        ids.append(step.token_id)


def test_text_that_is_held_for_a_stop_string_is_not_lost_at_a_rewind():
    (sample,) = tw.generate(looper(0.5), "Go.", REWIND, stop=["go. Never"])
    assert sample.text == " Round we go. Out at last."
    (sample,) = tw.generate(looper(0.5), "Go.", REWIND, stop=["go. Out"])
    assert (sample.text, sample.finish_reason) == (" Round we ", "stop")


def test_the_command_and_a_strategy_rewind(cli):
    done = cli("generate", "storyteller", "--prompt", "The cat", "--greedy", "--rewind", "--json")
    (sample,) = done.json["samples"]
    assert sample["rewinds"] and "The text began to loop, which led to 1 rewind." in done.err
    result = tw.compare("storyteller", prompt="The cat", strategy=["greedy", "greedy,rewind"])
    assert [row.stuck for row in result.rows] == [1, 0]
    assert result.rows[1].texts == [sample["text"]]


@pytest.mark.parametrize("flags", [["--num-beams", 2], ["--stop-on-loop"]])
def test_what_cannot_rewind_is_refused(cli, flags):
    done = cli("generate", "storyteller", "--rewind", *flags)
    assert done.status == 2 and "rewind" in done.err
