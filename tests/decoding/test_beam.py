import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import tokenwheel as tw
from support import table_model


def their_ids(network, ids, length, count=1, **named):
    made = network.generate(
        torch.tensor([ids]),
        attention_mask=torch.ones(1, len(ids)),
        do_sample=False,
        max_new_tokens=length,
        num_return_sequences=count,
        **named,
    )
    end = network.config.eos_token_id
    return [[id_ for id_ in row[len(ids) :].tolist() if id_ != end] for row in made]


@pytest.mark.parametrize("kernels", ["0", "1"])
@pytest.mark.parametrize(
    "named",
    [
        {"num_beams": 2},
        {"num_beams": 5, "length_penalty": 0.0},
        {"num_beams": 4, "length_penalty": 2.0},
        {"num_beams": 3, "repetition_penalty": 1.4, "no_repeat_ngram_size": 3},
        {"num_beams": 3, "min_new_tokens": 28},
    ],
    ids=str,
)
def test_our_models_give_transformers_ids(folder, lines, named, kernels, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", kernels)
    # A short document's prompt opens with end-of-text, which only transformers would penalise.
    for path in [folder] if "repetition_penalty" in named else [folder, lines]:
        model, network = tw.load(path), AutoModelForCausalLM.from_pretrained(path)
        for prompt in ("The", "A dog saw"):
            ours = tw.generate(model, prompt, tw.Sampling(**named), samples=2, max_new_tokens=36)
            expected = their_ids(network, model.encode(prompt), 36, 2, **named)
            assert [sample.token_ids for sample in ours] == expected


def test_a_pretrained_model_gives_transformers_ids_in_a_batch(distilgpt2):
    prompts = ["The cat", "In the middle of the night, somebody"]
    (row,) = tw.compare(distilgpt2, strategy="num_beams=3", prompts=prompts, max_new_tokens=14).rows
    network = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    expected = [their_ids(network, distilgpt2.encode(text), 14, num_beams=3)[0] for text in prompts]
    assert row.texts == [distilgpt2.decode(ids) for ids in expected]


def test_it_finds_the_likelier_text_that_greedy_misses_and_honours_a_stop_string():
    odds = [[0.3, 0.3, 0.4, 0], [0.05, 0.05, 0.9, 0], [0, 0, 1, 0], [0.6, 0.4, 0, 0]]
    model = table_model("abc", np.log(np.array(odds) + 1e-9))
    beams = tw.Sampling(num_beams=2)
    assert tw.generate(model, "", tw.Sampling(temperature=0), max_new_tokens=2)[0].text == "ac"
    assert tw.generate(model, "", beams, max_new_tokens=2)[0].text == "bc"
    (stopped,) = tw.generate(model, "", beams, stop="cc", max_new_tokens=4)
    assert (stopped.text, stopped.finish_reason) == ("b", "stop")
    with pytest.raises(tw.InputError, match="num_beams=2 finds only"):
        tw.generate(model, "", beams, samples=3)


def test_past_the_context_a_beams_total_is_that_of_its_text(cli, folder):
    flags = "--num-beams", 3, "--max-new-tokens", 150, "--trace", "--json"
    trace = cli("generate", folder, "--prompt", "The", *flags).json["samples"][0]["trace"]
    chosen = [s for step in trace for s in step["segments"] if s["id"] == step["chosen"]]
    winners = [beam for step in trace for beam in step["beams"] if beam["wins"]]
    totals = np.cumsum([np.log(segment["plain_share"]) for segment in chosen])
    assert [beam["log_probability"] for beam in winners] == pytest.approx(totals, abs=0.01)
    assert len(trace) == 150 and len(trace[5]["beams"]) == 3
