"""Decides whether the C kernels can run a pretrained model, and converts its weights for them.

They run GPT-2, Llama, Mistral, Qwen2 and Qwen3. An unknown config option or module could change the
logits unnoticed, so a model that has one runs in transformers instead.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from tokenwheel.kernels.boundary import PADDING
from tokenwheel.kernels.inference import NativeInference
from tokenwheel.kernels.library import Library
from tokenwheel.kernels.linear import Layer
from tokenwheel.network.shape import PretrainedShape

LLAMA_FAMILY = "llama", "mistral", "qwen2", "qwen3"
# These kinds of RoPE can be precomputed. In the others, the angles depend on the sequence length.
FIXED_ROTATIONS = "default", "linear", "llama3", "yarn"
# The kernels implement these config options, so they may have any value.
GPT2_OPTIONS = "n_positions n_embd n_layer n_head n_inner layer_norm_epsilon"
LLAMA_OPTIONS = """max_position_embeddings hidden_size num_hidden_layers num_attention_heads
    num_key_value_heads head_dim intermediate_size rms_norm_eps rope_parameters attention_bias
    mlp_bias"""
COMMON_OPTIONS = "vocab_size tie_word_embeddings"
# Published configs have these too, and transformers' logits do not depend on them.
IDLE_OPTIONS = """_from_model_config _name_or_path _num_labels architectures attention_dropout
    attn_pdrop bos_token_id dtype embd_pdrop eos_token_id gradient_checkpointing id2label
    initializer_range is_llama_config label2id max_sequence_length max_window_layers n_ctx n_special
    output_past pad_token_id predict_special_tokens pretraining_tp resid_pdrop rope_interleaved
    summary_first_dropout task_specific_params transformers.js_config transformers_version
    unsloth_fixed unsloth_version use_cache use_mrope"""
TORCH_MODULES = nn.Dropout, nn.Embedding, nn.LayerNorm, nn.Linear, nn.ModuleList


def shape_of(config: Any) -> PretrainedShape | None:
    """Returns the sizes in a transformers config, or None if the kernels cannot run that model."""
    if config.model_type == "gpt2":
        known = _has_known_options(config, GPT2_OPTIONS)
        hidden = config.n_inner or 4 * config.n_embd
        epsilon = config.layer_norm_epsilon
    elif config.model_type in LLAMA_FAMILY:
        known = _has_known_options(config, LLAMA_OPTIONS)
        known = known and config.rope_parameters["rope_type"] in FIXED_ROTATIONS
        known = known and config.rope_parameters.get("partial_rotary_factor", 1) == 1
        hidden = config.intermediate_size
        epsilon = config.rms_norm_eps
    else:
        return None
    kv_heads, head_size = key_sizes(config)
    shape = PretrainedShape(
        pieces=config.vocab_size,
        context=config.max_position_embeddings,
        layers=config.num_hidden_layers,
        width=config.hidden_size,
        hidden=hidden,
        head_size=head_size,
        heads=config.num_attention_heads,
        kv_heads=kv_heads,
        norm_epsilon=epsilon,
    )
    whole_vectors = all(size % PADDING == 0 for size in (shape.width, head_size, hidden))
    return shape if known and whole_vectors else None


def key_sizes(config: Any) -> tuple[int, int]:
    """Returns the number of key/value heads and the head size, from any transformers config."""
    heads = getattr(config, "num_attention_heads", 1)
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    return getattr(config, "num_key_value_heads", None) or heads, head_size


def _has_known_options(config: Any, family_options: str) -> bool:
    """Returns whether every option in the config is supported, irrelevant, or at its default."""
    listed = f"{family_options} {COMMON_OPTIONS} {IDLE_OPTIONS}".split()
    defaults: dict[str, Any] = type(config)().to_dict()
    defaults |= {"is_causal": True, "sliding_window": None}
    defaults["layer_types"] = ["full_attention"] * config.num_hidden_layers
    others = {name: value for name, value in config.to_dict().items() if name not in listed}
    return others.items() <= defaults.items()


def has_known_modules(network: nn.Module) -> bool:
    """Returns whether the network has only its architecture's own modules, and none of peft's."""
    sources = type(network).__module__, "transformers.activations", "transformers.pytorch_utils"
    kinds = {type(module) for module in network.modules()}
    return all(kind in TORCH_MODULES or kind.__module__ in sources for kind in kinds)


@torch.no_grad()
def in_kernels(library: Library, shape: PretrainedShape, network: Any) -> NativeInference:
    """Returns a runner that computes a transformers network's logits with the C kernels."""
    base = network.base_model
    if network.config.model_type == "gpt2":
        positions = base.wpe.weight.float().numpy().copy()
        return NativeInference(library, shape, _gpt2_layers(network), positions=positions)
    tables = base.rotary_emb(torch.zeros(0), torch.arange(shape.context)[None])
    rotations = torch.cat([table[..., : shape.head_size // 2] for table in tables])
    return NativeInference(library, shape, _llama_layers(network), rotations.numpy())


def _llama_layers(network: Any) -> Iterator[Layer | None]:
    """Yields a Llama-like network's layers in the order that the kernels expect.

    None stands for a norm that the model lacks. Fusing matrices copies them, so the layers are
    made one at a time to save memory.
    """
    yield _layer(network.model.embed_tokens)
    for block in network.model.layers:
        attention = block.self_attn
        yield _layer(block.input_layernorm)
        yield _layer(attention.q_proj, attention.k_proj, attention.v_proj)
        yield _layer(attention.q_norm) if hasattr(attention, "q_norm") else None
        yield _layer(attention.k_norm) if hasattr(attention, "k_norm") else None
        yield _layer(attention.o_proj)
        yield _layer(block.post_attention_layernorm)
        yield _layer(block.mlp.gate_proj, block.mlp.up_proj)
        yield _layer(block.mlp.down_proj)
    yield _layer(network.model.norm)
    yield from _untied_output(network)


def _gpt2_layers(network: Any) -> Iterator[Layer | None]:
    yield _layer(network.transformer.wte)
    for block in network.transformer.h:
        yield _layer(block.ln_1)
        yield _transposed_layer(block.attn.c_attn)
        yield from (None, None)  # it has no norms for queries and keys
        yield _transposed_layer(block.attn.c_proj)
        yield _layer(block.ln_2)
        yield _transposed_layer(block.mlp.c_fc)
        yield _transposed_layer(block.mlp.c_proj)
    yield _layer(network.transformer.ln_f)
    yield from _untied_output(network)


def _untied_output(network: Any) -> Iterator[Layer]:
    if network.lm_head.weight is not network.get_input_embeddings().weight:
        yield _layer(network.lm_head)


def _layer(*modules: Any) -> Layer:
    """Concatenates the modules' weights and biases into one layer for the C kernels.

    NumPy has no bfloat16, so the bits of a bfloat16 matrix are stored as int16.
    """
    weight = _joined([module.weight for module in modules])
    is_bfloat16_matrix = weight.ndim == 2 and weight.dtype == torch.bfloat16
    weight = weight.view(torch.int16) if is_bfloat16_matrix else weight.float()
    if getattr(modules[0], "bias", None) is None:
        return Layer(weight.numpy())
    return Layer(weight.numpy(), _joined([module.bias for module in modules]).float().numpy())


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0].detach()


def _transposed_layer(module: nn.Module) -> Layer:
    """Returns a GPT-2 Conv1D module as a layer, with its matrix transposed to (outputs, inputs)."""
    weight, bias = _layer(module)
    return Layer(weight.T, bias)
