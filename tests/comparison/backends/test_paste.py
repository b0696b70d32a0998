"""What a recommendation gives to paste, tried in each engine."""

import json
import shlex
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import tokenwheel as tw
from tokenwheel.comparison.backends import engines
from tokenwheel.comparison.backends.engines import ENGINES


def to_paste(sampling):
    return engines.to_paste(sampling, SimpleNamespace(length=1))


@pytest.mark.parametrize(
    "named", [{"temperature": 1.4, "top_p": 0.9, "min_p": 0.05}, {"top_k": 7}, {}], ids=str
)
def test_what_to_paste_gives_the_same_wheel(llama_server, folder, model, named):
    sampling, ids = tw.Sampling(**named), model.encode("The value of")
    ours = next(tw.stream(model, ids, sampling)).shares
    request = {"prompt": ids, "n_predict": 1, "n_probs": 1024, "post_sampling_probs": True}
    answer = httpx.post(
        f"{llama_server}/completion", json=request | ENGINES["llama.cpp"].translate(sampling)
    )
    entries = answer.json()["completion_probabilities"][0]["top_probs"]
    np.testing.assert_allclose(
        [e["prob"] for e in entries], ours[[e["id"] for e in entries]], atol=1e-4
    )

    network = AutoModelForCausalLM.from_pretrained(folder)
    network.generation_config.update(
        do_sample=True, temperature=0.2, top_p=0.3
    )  # a model's defaults
    inputs = {
        "inputs": torch.tensor([ids]),
        "output_scores": True,
        "return_dict_in_generate": True,
    }
    made = eval(to_paste(sampling)["transformers"], {"model": network, "inputs": inputs})
    np.testing.assert_allclose(made.scores[0].softmax(-1)[0], ours, atol=1e-4)


def test_llama_cpp_takes_the_pasted_flags(llama_with, model):
    sampling = tw.Sampling(
        temperature=0, repetition_penalty=1.2, dry_multiplier=1, logit_bias={9: -100}
    )
    flags, _, comment = to_paste(sampling)["llama.cpp"].partition("#")
    url = llama_with("-m manual.gguf -ctk f32 -ctv f32 -fa off " + flags)
    request = {"n_predict": 25} | json.loads(comment.partition("each request:")[2])
    for prompt in ("The", "If the", "A class"):
        answer = httpx.post(f"{url}/completion", json=request | {"prompt": prompt}, timeout=60)
        (ours,) = tw.generate(model, prompt, sampling, max_new_tokens=25)
        assert answer.json()["content"] == ours.text


def test_a_wheel_that_an_engine_cannot_spin_says_why():
    texts = to_paste(tw.Sampling(top_p=0.9, min_p=0.1))
    assert (
        "applies min_p before top_p" in texts["vllm"] and "min_p cannot be sent" in texts["openai"]
    )
    assert json.loads(to_paste(tw.Sampling(top_k=5, min_p=0.1))["vllm"])["top_p"] == 1


def test_a_caveat_follows_the_flags_as_a_comment():
    flags = shlex.split(to_paste(tw.Sampling(frequency_penalty=0.4))["llama.cpp"], comments=True)
    assert flags[-2:] == ["--frequency-penalty", "0.4"]


def test_the_pasted_call_writes_as_much_as_was_measured(folder, model):
    call = engines.to_paste(tw.Sampling(temperature=0), SimpleNamespace(length=45))["transformers"]
    network = AutoModelForCausalLM.from_pretrained(folder)
    network.generation_config.eos_token_id = None
    ids = model.encode("The")
    made = eval(call, {"model": network, "inputs": {"inputs": torch.tensor([ids])}})
    assert made.shape[1] == len(ids) + 45


def test_ollamas_caveats_stay_where_no_ollama_was_tested():
    lines = to_paste(tw.Sampling(temperature=0.5, top_p=0.9, repetition_penalty=1.2))["ollama"]
    assert "ignore penalties" in lines and "depends on the model" in lines
