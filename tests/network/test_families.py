"""The pretrained networks that the kernels run whole, against transformers in float32."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

import tokenwheel as tw
from pretrained_folders import save_sentencepiece_model
from tokenwheel.decoding.windows import window_start
from tokenwheel.kernels.inference import NativeInference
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
        expected = network(torch.tensor([window])).logits[0, -1]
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
    assert_same_scores(tw.load(tmp_path / "m"), network)


@pytest.mark.parametrize("wide", ["", "norm"])
def test_float32_weights_are_not_rounded_where_the_config_says_bfloat16(wide, tmp_path):
    save(tmp_path / "m", WHOLE["llama"]())
    path = tmp_path / "m/model.safetensors"
    stored = safetensors.torch.load(path.read_bytes())
    mixed = {name: x if wide in name else x.bfloat16() for name, x in stored.items()}
    safetensors.torch.save_file(mixed, path, {"format": "pt"})
    config = tmp_path / "m/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "bfloat16"}))
    assert_same_scores(tw.load(tmp_path / "m"), in_float32(tmp_path / "m"))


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
