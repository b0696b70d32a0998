"""A text ends with the piece at which the detector finds its loop."""

import numpy as np
import openai
import pytest

import tokenwheel as tw
from support import reciting, table_model
from tokenwheel.measures.loops import LoopDetector

WORDS = ["user: hi\nassistant:", " The", " cat", " sat", " on", " my", " mat", "."]
GREEDY = tw.Sampling(temperature=0)


@pytest.fixture
def stuck():
    """It says one sentence for ever."""
    following = [1, 2, 3, 4, 5, 6, 7, 1, 1]
    return table_model(WORDS, 50 * np.eye(9)[following])


def expected_text(model, prompt, sampling):
    """The unstopped text, up to the first piece after which it holds a loop."""
    text = ""
    for step in tw.stream(model, prompt, sampling, max_new_tokens=600):
        text += step.text
        if LoopDetector().feed(text):
            return text
    raise AssertionError("the model did not loop")


@pytest.mark.parametrize("kernels", ["0", "1"])
def test_every_sample_stops_at_its_own_loop(folder, kernels, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", kernels)
    model = tw.load(folder)
    sampling = tw.Sampling(temperature=0.1)
    asked = {"seed": 1, "samples": 4, "max_new_tokens": 300}
    whole = tw.generate(model, "The", sampling, **asked)
    stopped = tw.generate(model, "The", sampling, **asked, stop_on_loop=True)
    assert "loop" in [sample.finish_reason for sample in stopped]
    for sample, unstopped in zip(stopped, whole, strict=True):
        if not (loop := LoopDetector().feed(unstopped.text)):
            assert sample == unstopped
            continue
        assert sample.finish_reason == "loop" and unstopped.text.startswith(sample.text)
        assert len(model.decode(sample.token_ids[:-1])) < loop.found_at <= len(sample.text)


@pytest.mark.parametrize("sampling", [GREEDY, tw.Sampling(num_beams=2)], ids=str)
def test_text_held_back_for_a_stop_string_is_not_lost(stuck, sampling):
    never_whole = [word + "!" for word in WORDS]
    steps = list(
        tw.stream(stuck, "", sampling, max_new_tokens=600, stop=never_whole, stop_on_loop=True)
    )
    assert "".join(step.text for step in steps) == expected_text(stuck, "", sampling)
    assert [step.finish_reason for step in steps] == [None] * (len(steps) - 1) + ["loop"]


def test_a_loop_in_the_prompt_does_not_count():
    model = reciting(["Again and again. ", "No more."])
    (sample,) = tw.generate(model, "Again and again. " * 99, GREEDY, stop_on_loop=True)
    assert (sample.text, sample.finish_reason) == ("No more.", "stop")


def test_the_command_says_why_it_stopped(cli):
    done = cli(
        "generate", "storyteller", "--prompt", "The cat", "--greedy", "--stop-on-loop", "--json"
    )
    (sample,) = done.json["samples"]
    assert (sample["text"], sample["finish_reason"]) == (
        expected_text(tw.load("storyteller"), "The cat", GREEDY),
        "loop",
    )
    assert "in a loop" in done.err


def test_openais_client_sees_stop_and_a_field_that_says_why(stuck, serve):
    client = openai.OpenAI(base_url=serve(stuck) + "v1", api_key="unused", max_retries=0)
    request = {"model": "m", "max_tokens": 600, "extra_body": {"stop_on_loop": True}}
    (choice,) = client.completions.create(**request, prompt="").choices
    assert (choice.finish_reason, choice.stop_reason) == ("stop", "loop")
    messages = [{"role": "user", "content": "hi"}]
    stream = client.chat.completions.create(**request, messages=messages, stream=True)
    chunks = [chunk.choices[0] for chunk in stream]
    assert (chunks[-1].finish_reason, chunks[-1].stop_reason) == ("stop", "loop")
    streamed = "".join(chunk.delta.content for chunk in chunks)
    assert streamed == choice.text == expected_text(stuck, "", GREEDY)
