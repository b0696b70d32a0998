"""A head that is switched off, against transformers with the same weights zeroed."""

import json
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers

import tokenwheel as tw
from pretrained_folders import save_sentencepiece_model
from support import reciting
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.probes.heads import switched_off
from tokenwheel.store import ready

SMALL = {"vocab_size": 421, "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
SMALL |= {"initializer_range": 0.1, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = SMALL | {"num_key_value_heads": 2, "intermediate_size": 64, "max_position_embeddings": 64}
IDS = [1, 300, 301, 302, 300, 301]
# Each family's config, a layer's output projection, and the size of a head.
FAMILIES = {
    "gpt2": (transformers.GPT2Config(**SMALL), "transformer.h.{}.attn.c_proj", 32),
    "llama": (transformers.LlamaConfig(**GROUPED), "model.layers.{}.self_attn.o_proj", 32),
    "bfloat16": (
        transformers.Qwen3Config(**GROUPED, head_dim=64, dtype="bfloat16"),
        "model.layers.{}.self_attn.o_proj",
        64,
    ),
    "neox": (
        transformers.GPTNeoXConfig(**SMALL, intermediate_size=64),
        "gpt_neox.layers.{}.attention.dense",
        32,
    ),
}


@torch.no_grad()
def their_scores(folder, projection, size, heads):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for layer, head in heads:
        weight = network.get_submodule(projection.format(layer)).weight
        by_input = weight if "c_proj" in projection else weight.T  # GPT-2's is (inputs, outputs)
        by_input[head * size : (head + 1) * size] = 0
    return network(torch.tensor([IDS])).logits[0, -1, :400].numpy()


def check(folder, projection, size):
    model = tw.load(folder)
    without = switched_off(model, ["1.2", "2.1,2.4"])
    expected = their_scores(folder, projection, size, [(0, 1), (1, 0), (1, 3)])
    intact = their_scores(folder, projection, size, [])
    assert np.abs(expected - intact).max() > 0.1
    np.testing.assert_allclose(without.scores(IDS)[:400], expected, atol=2e-4)
    np.testing.assert_allclose(model.scores(IDS)[:400], intact, atol=2e-4)
    return model


@pytest.mark.parametrize("kernels", ["1", "0"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_pretrained_models_scores_are_those_of_zeroed_weights(
    family, kernels, tmp_path, monkeypatch
):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", kernels)
    config, projection, size = FAMILIES[family]
    save_sentencepiece_model(tmp_path / "m", config)
    saved = (tmp_path / "m" / "model.safetensors").read_bytes()
    model = check(tmp_path / "m", projection, size)
    assert isinstance(model.network, NativeInference) == (kernels == "1" and family != "neox")
    assert (tmp_path / "m" / "model.safetensors").read_bytes() == saved


@pytest.mark.parametrize("kernels", ["1", "0"])
def test_our_own_models_scores_are_too(kernels, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", kernels)
    check(ready.FOLDER, "model.layers.{}.self_attn.o_proj", 32)


def test_an_adapter_does_not_see_the_head_either(tmp_path):
    config, projection, size = FAMILIES["llama"]
    _, network = save_sentencepiece_model(tmp_path / "m", config)
    lora = peft.LoraConfig(target_modules=["o_proj"], init_lora_weights=False)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        adapted = peft.get_peft_model(network, lora)
    adapted.save_pretrained(tmp_path / "m")
    adapted.merge_and_unload().save_pretrained(tmp_path / "merged")
    expected = their_scores(tmp_path / "merged", projection, size, [(1, 2)])
    scores = tw.load(tmp_path / "m", without_heads="2.3").scores(IDS)
    np.testing.assert_allclose(scores[:400], expected, atol=2e-4)


def test_the_commands_take_the_flag_and_name_the_heads(cli):
    off = "--without-heads", "2.1,2.2"
    model = tw.load("storyteller", without_heads=["2.1", "2.2"])
    (expected,) = tw.generate(model, "The cat", tw.Sampling(temperature=0))
    written = cli("generate", "storyteller", "--prompt", "The cat", "--greedy", "--json", *off)
    assert written.json["samples"][0]["text"] == expected.text

    compare = "compare", "storyteller", "--strategy", "greedy", "--max-prompts", 20, "--json"
    intact, without = (cli(*compare, *flags).json["rows"][-1] for flags in ((), off))
    assert intact["stuck"] > 0.4 and without["stuck"] < 0.25
    assert without["model"] == "storyteller without 2.1,2.2"

    result = cli("reinforce", "storyteller", "--json", *off).json
    assert result["model"] == "storyteller without 2.1,2.2"
    with_all = tw.reinforce("storyteller").copies[-1].probability
    assert result["copies"][-1]["probability"] < with_all - 0.2


def test_a_report_keeps_the_folder_to_itself(cli, folder):
    flags = "--without-heads", "1.1", "--max-prompts", 2, "--report", "r.html"
    assert cli("compare", folder, *flags).status == 0
    page = Path("r.html").read_text("utf-8")
    assert "manual without 1.1" in page and json.dumps(str(folder.parent))[1:-1] not in page


@pytest.mark.parametrize("heads", ["0.1", "7.1", "2.6", "2", "2.1,", "two", ""])
def test_a_head_that_is_not_there_is_refused_with_those_that_are(cli, heads):
    outcome = cli("generate", "storyteller", "--without-heads", heads)
    assert outcome.status == 2 and "from 1.1 to 6.5" in outcome.err


def test_what_cannot_be_switched_off_is_refused(cli):
    with pytest.raises(tw.InputError, match="in a string"):
        tw.load("storyteller", without_heads=[2.10])
    with pytest.raises(tw.InputError, match="cannot be switched off"):
        switched_off(reciting(["a"]), ["1.1"])
    Path("a.txt").write_text("A text.\n", "utf-8")
    outcome = cli("compare", "--texts", "a.txt", "--without-heads", "1.1")
    assert outcome.status == 2 and "needs a MODEL" in outcome.err
