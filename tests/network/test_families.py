"""The pretrained networks that the kernels run whole, against transformers in float32."""

import json
import sys
from unittest.mock import Mock

import numpy as np
import peft
import pytest
import safetensors.torch
import torch
import transformers

import tokenwheel as tw
from pretrained_folders import save_sentencepiece_model
from tokenwheel.decoding.windows import window_start
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.store import families
from tokenwheel.web.page.attention import Attention

SMALL = {"vocab_size": 421, "hidden_size": 96, "num_hidden_layers": 2, "eos_token_id": 2}
LLAMA = SMALL | {
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "intermediate_size": 160,
    "max_position_embeddings": 64,
}
SCALED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 16}
LLAMA3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GPT2 = SMALL | {"n_head": 3, "n_positions": 64, "bos_token_id": 1}
WHOLE = {
    "llama": lambda: transformers.LlamaConfig(**LLAMA, tie_word_embeddings=True),
    "biases": lambda: transformers.LlamaConfig(**LLAMA, attention_bias=True, mlp_bias=True),
    "llama 3": lambda: transformers.LlamaConfig(**LLAMA, rope_parameters=LLAMA3, rms_norm_eps=0.1),
    "mistral": lambda: transformers.MistralConfig(**LLAMA, sliding_window=None),
    "qwen2": lambda: transformers.Qwen2Config(
        **LLAMA, rope_parameters=SCALED | {"rope_type": "yarn"}
    ),
    "qwen3": lambda: transformers.Qwen3Config(
        **LLAMA | {"num_attention_heads": 4, "num_key_value_heads": 2}, head_dim=64
    ),
    "gpt2": lambda: transformers.GPT2Config(**GPT2),
}
LEFT_TO_TORCH = {
    "window": lambda: transformers.MistralConfig(**LLAMA, sliding_window=6),
    "some windows": lambda: transformers.Qwen3Config(
        **LLAMA, use_sliding_window=True, sliding_window=6, max_window_layers=1
    ),
    "activation": lambda: transformers.LlamaConfig(**LLAMA, hidden_act="gelu"),
    "rotations": lambda: transformers.LlamaConfig(
        **LLAMA, rope_parameters={"rope_type": "dynamic", "rope_theta": 500.0, "factor": 2.0}
    ),
    "odd heads": lambda: transformers.LlamaConfig(**LLAMA, head_dim=48),
    "scaled by layer": lambda: transformers.GPT2Config(
        **GPT2, scale_attn_by_inverse_layer_idx=True
    ),
    "unscaled": lambda: transformers.GPT2Config(**GPT2, scale_attn_weights=False),
    "not causal": lambda: transformers.LlamaConfig(**LLAMA, is_causal=False),
    "GPT-2, not causal": lambda: transformers.GPT2Config(**GPT2, is_causal=False),
    "stray head count": lambda: transformers.GPT2Config(**GPT2, num_key_value_heads=1),
    "stray head size": lambda: transformers.GPT2Config(**GPT2, head_dim=64),
    "unknown option": lambda: transformers.Qwen2Config(**LLAMA, some_future_option=2),
}
# What published configs hold beside their sizes, in the forms that older versions wrote.
SAVED = {"torch_dtype": "bfloat16", "transformers_version": "4.43.1", "use_cache": False}
QWEN = {"rope_theta": 1e6, "use_sliding_window": False, "max_window_layers": 21}
PUBLISHED = {
    "Llama 1": ("llama", {"max_sequence_length": 2048, "pad_token_id": 0}),
    "Llama 2": ("llama", {"pretraining_tp": 2, "rope_scaling": None, "_name_or_path": "a/b"}),
    "Llama 3.2": ("llama", {"rope_theta": 5e5, "rope_scaling": LLAMA3, "eos_token_id": [1, 2]}),
    "SmolLM2": ("llama", {"is_llama_config": True, "rope_interleaved": False}),
    "Mistral 0.3": ("mistral", {"sliding_window": None, "rope_theta": 1e6, "head_dim": 128}),
    "Qwen2.5": ("qwen2", QWEN | {"sliding_window": 32768, "use_mrope": False}),
    "Qwen3": ("qwen3", QWEN | {"sliding_window": None, "layer_types": ["full_attention"] * 2}),
    "unsloth": ("qwen3", QWEN | {"unsloth_fixed": True, "unsloth_version": "2025.5.7"}),
    "gpt2-medium": ("gpt2", {"n_ctx": 64, "n_special": 0, "predict_special_tokens": True}),
    "gpt2-xl": ("gpt2", {"n_ctx": 64, "output_past": True, "task_specific_params": {}}),
}


def save(folder, config, dtype=torch.float32):
    """Returns it in float32. Every weight is random: gains and biases start as 1 and 0."""
    _, network = save_sentencepiece_model(folder, config)
    rng = torch.Generator().manual_seed(0)
    for weight in network.parameters():
        noise = torch.randn(weight.shape, generator=rng)
        weight.data += noise * (0.3 if weight.ndim == 1 else 0.1)
    network.to(dtype).save_pretrained(folder)
    return in_float32(folder)


def add_to_config(folder, options):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | options))


def save_with_adapter(folder, kind, dtype=torch.float32):
    """Returns the network with the adapter merged into its weights."""
    network = save(folder, WHOLE[kind](), dtype)
    lora = peft.LoraConfig(
        r=4, target_modules="all-linear", init_lora_weights=False, fan_in_fan_out=kind == "gpt2"
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        adapted = peft.get_peft_model(network, lora)
    adapted.save_pretrained(folder)
    return adapted.merge_and_unload().requires_grad_(False)


def in_float32(name):
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    return network.requires_grad_(False)


def assert_same_scores(model, network):
    prompt = list(range(300, 355))
    texts = [list(prompt) for _ in range(3)]
    sampling = tw.Sampling(min_new_tokens=14)
    for step in tw.stream(model, prompt, sampling, seed=1, samples=3, max_new_tokens=14):
        ids = texts[step.sample]
        window = ids[window_start(len(prompt), len(ids), model.network.context) :]
        expected = network(torch.tensor([window])).logits[0, -1].detach()
        np.testing.assert_allclose(step.scores[:400], expected[:400], atol=1e-4)
        assert not step.shares[len(model.tokenizer.pieces) :].any()
        ids.append(step.token_id)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", WHOLE)
def test_the_kernels_give_transformers_scores(kind, dtype, tmp_path):
    network = save(tmp_path / "m", WHOLE[kind](), dtype)
    model = tw.load(tmp_path / "m", device="cpu")
    assert isinstance(model.network, NativeInference)
    assert model.network.weight_bytes / model.parameters == pytest.approx(
        2 if dtype == torch.bfloat16 else 4, rel=0.2
    )
    assert_same_scores(model, network)


@pytest.mark.parametrize("kind", LEFT_TO_TORCH)
def test_a_network_that_differs_is_left_to_transformers(kind, tmp_path):
    network = save(tmp_path / "m", LEFT_TO_TORCH[kind]())
    model = tw.load(tmp_path / "m")
    assert not isinstance(model.network, NativeInference)
    assert_same_scores(model, network)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_configs_take_the_kernels(name, tmp_path):
    family, options = PUBLISHED[name]
    sizes = GPT2 if family == "gpt2" else LLAMA
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": family} | sizes | SAVED | options)
    )
    assert families.shape_of(transformers.AutoConfig.from_pretrained(tmp_path))


@pytest.mark.parametrize("kind", ["llama", "mistral", "qwen2", "qwen3", "gpt2"])
def test_the_options_listed_as_idle_leave_transformers_scores_alone(kind, tmp_path):
    """The family's own options have checked types. Any other is given a value that is on."""
    network = save(tmp_path / "m", WHOLE[kind]())
    stray = set(families.IDLE_OPTIONS.split()) - network.config.to_dict().keys()
    add_to_config(tmp_path / "m", dict.fromkeys(stray, 7))
    model = tw.load(tmp_path / "m", device="cpu")
    assert isinstance(model.network, NativeInference)
    assert_same_scores(model, in_float32(tmp_path / "m"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_an_adapter_in_the_folder_is_applied(kind, dtype, tmp_path):
    merged = save_with_adapter(tmp_path / "m", kind, dtype)
    assert_same_scores(tw.load(tmp_path / "m"), merged)


def test_a_model_with_an_adapter_is_refused_before_fine_tuning(tmp_path, corpus):
    save_with_adapter(tmp_path / "m", "llama")
    with pytest.raises(tw.InputError, match="Merge it"):
        tw.train(corpus, from_model=tmp_path / "m", steps=1)


def test_an_adapter_is_not_left_out_where_peft_is_missing(tmp_path, monkeypatch):
    save_with_adapter(tmp_path / "m", "llama")
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(tw.InputError, match="has an adapter, which needs peft"):
        tw.load(tmp_path / "m")


@pytest.mark.parametrize("wide", ["", "norm"])
def test_float32_weights_are_not_rounded_where_the_config_says_bfloat16(
    wide, tmp_path, monkeypatch
):
    save(tmp_path / "m", WHOLE["llama"]())
    path = tmp_path / "m/model.safetensors"
    stored = safetensors.torch.load(path.read_bytes())
    mixed = {name: x if wide in name else x.bfloat16() for name, x in stored.items()}
    safetensors.torch.save_file(mixed, path, {"format": "pt"})
    add_to_config(tmp_path / "m", {"dtype": "bfloat16"})
    network = in_float32(tmp_path / "m")
    read = Mock(wraps=transformers.AutoModelForCausalLM.from_pretrained)
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", read)
    assert_same_scores(tw.load(tmp_path / "m"), network)
    assert read.call_count == 1


def test_beam_search_gives_transformers_ids(tmp_path):
    network = save(tmp_path / "m", WHOLE["qwen3"]())
    prompt = [1, *range(300, 330)]
    sampling = tw.Sampling(num_beams=3, min_new_tokens=9)
    (ours,) = tw.generate(tmp_path / "m", prompt, sampling, max_new_tokens=9)
    network.lm_head.register_forward_hook(
        lambda _, __, scores: scores.index_fill(-1, torch.arange(400, 421), -torch.inf)
    )
    theirs = network.generate(
        torch.tensor([prompt]), num_beams=3, min_new_tokens=9, max_new_tokens=9
    )
    assert ours.token_ids == theirs[0, len(prompt) :].tolist()


def test_the_page_shows_its_attention(tmp_path):
    network = save(tmp_path / "m", WHOLE["llama"](), torch.bfloat16)
    network.set_attn_implementation("eager")
    expected = network(torch.tensor([[1, 300, 301]]), output_attentions=True).attentions
    shown = Attention(tw.load(tmp_path / "m")).describe([1, 300], [301], head=4)
    np.testing.assert_allclose(shown["weights"], expected[1][0, 1, -1], atol=1e-5)


def test_distilgpt2_takes_the_kernels(distilgpt2):
    assert isinstance(distilgpt2.network, NativeInference)


def test_smollm2_writes_transformers_greedy_text():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        model = tw.load(name, device="cpu")
    except tw.InputError:
        pytest.skip("SmolLM2 cannot be downloaded")
    assert model.network.weight_bytes < 2.01 * model.parameters
    ids = model.prompt_ids("The three reasons why the sky is blue are")
    theirs = in_float32(name).generate(torch.tensor([ids]), do_sample=False, max_new_tokens=30)
    (ours,) = tw.generate(model, ids, tw.Sampling(temperature=0), max_new_tokens=30)
    assert ours.token_ids == theirs[0, len(ids) :].tolist()
