"""The wheels that a running llama.cpp spins, against ours for the same text."""

import httpx
import numpy as np
import pytest

import tokenwheel as tw
from tokenwheel.decoding.samples import steps
from tokenwheel.decoding.texts import Start

PROMPT = "The value of the object is the value of the class, and the value of the"
ALL_OFF = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0}
NO_BREAKERS = {"dry_sequence_breakers": ["\u2603"], "dry_penalty_last_n": 200}


@pytest.mark.parametrize(
    ("named", "theirs"),
    [
        ({"top_n_sigma": 1.5}, {}),
        ({"top_n_sigma": 1.5, "logit_bias": {5: 3}, "temperature": 2}, {}),
        ({"dry_multiplier": 0.8, "top_k": 4}, NO_BREAKERS),
        ({"dry_multiplier": 2, "dry_base": 1.2, "dry_allowed_length": 1, "top_k": 9}, NO_BREAKERS),
        ({"xtc_probability": 1, "xtc_threshold": 0.05, "top_k": 30}, {}),
        ({"mirostat_tau": 3, "mirostat_eta": 0.3, "temperature": 0.8}, {"mirostat": 2}),
        ({"temperature": 1.7, "top_k": 40, "typical_p": 0.8, "top_p": 0.9, "min_p": 0.1}, {}),
    ],
    ids=str,
)
def test_each_wheel_equals_llama_cpps(llama_server, model, named, theirs):
    prompt = model.encode(PROMPT)
    request = {"prompt": prompt, "n_predict": 25, "seed": 1, "return_tokens": True}
    request |= {"n_probs": 1024, "post_sampling_probs": True}
    answer = httpx.post(
        f"{llama_server}/completion", json=ALL_OFF | request | named | theirs
    ).json()
    written = answer["tokens"]
    assert len(answer["completion_probabilities"]) == len(written) == 25
    sampling = tw.Sampling(**named, order="llama.cpp")
    equal = []
    for count, wheel in enumerate(answer["completion_probabilities"]):
        ours = next(steps(model, [Start(prompt, 0, written[:count])], sampling, 1)).shares
        expected = np.zeros(len(ours))
        for entry in wheel["top_probs"]:
            expected[entry["id"]] = entry["prob"]
        equal.append(np.allclose(ours, expected, atol=1e-3))
    assert sum(equal) >= 24  # rounding may put a piece on the other side of a cut
