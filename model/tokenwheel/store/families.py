"""The pretrained networks that the kernels run whole: transformers' modules → their layers."""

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
FIXED_ROTATIONS = "default", "linear", "llama3", "yarn"  # the others change with the text's length


def shape_of(config: Any) -> PretrainedShape | None:
    """The network's sizes, if the kernels compute just what transformers does with this config."""
    if config.model_type == "gpt2":
        plain = config.activation_function == "gelu_new" and config.scale_attn_weights
        plain = plain and not (config.scale_attn_by_inverse_layer_idx or config.add_cross_attention)
        hidden = config.n_inner or 4 * config.n_embd
        epsilon = config.layer_norm_epsilon
    elif config.model_type in LLAMA_FAMILY:
        plain = config.hidden_act == "silu" and not getattr(config, "sliding_window", None)
        plain = plain and config.rope_parameters["rope_type"] in FIXED_ROTATIONS
        plain = plain and config.rope_parameters.get("partial_rotary_factor", 1) == 1
        hidden = config.intermediate_size
        epsilon = config.rms_norm_eps
    else:
        return None
    heads = config.num_attention_heads
    shape = PretrainedShape(
        pieces=config.vocab_size,
        context=config.max_position_embeddings,
        layers=config.num_hidden_layers,
        width=config.hidden_size,
        hidden=hidden,
        head_size=getattr(config, "head_dim", None) or config.hidden_size // heads,
        heads=heads,
        kv_heads=getattr(config, "num_key_value_heads", heads),
        norm_epsilon=epsilon,
    )
    whole_vectors = all(size % PADDING == 0 for size in (shape.width, shape.head_size, hidden))
    return shape if plain and whole_vectors and not hasattr(config, "quantization_config") else None


@torch.no_grad()
def in_kernels(library: Library, shape: PretrainedShape, network: Any) -> NativeInference:
    base = network.base_model
    if network.config.model_type == "gpt2":
        positions = base.wpe.weight.float().numpy().copy()
        return NativeInference(library, shape, _gpt2_layers(network), positions=positions)
    tables = base.rotary_emb(torch.zeros(0), torch.arange(shape.context)[None])
    rotations = torch.cat([table[..., : shape.head_size // 2] for table in tables])
    return NativeInference(library, shape, _llama_layers(network), rotations.numpy())


def _llama_layers(network: Any) -> Iterator[Layer | None]:
    """One at a time, so that the joined copies never take much memory."""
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
        yield _turned(block.attn.c_attn)
        yield from (None, None)  # it has no norms for queries and keys
        yield _turned(block.attn.c_proj)
        yield _layer(block.ln_2)
        yield _turned(block.mlp.c_fc)
        yield _turned(block.mlp.c_proj)
    yield _layer(network.transformer.ln_f)
    yield from _untied_output(network)


def _untied_output(network: Any) -> Iterator[Layer]:
    if network.lm_head.weight is not network.get_input_embeddings().weight:
        yield _layer(network.lm_head)


def _layer(*modules: Any) -> Layer:
    """The modules, with their outputs one after another. A matrix in bfloat16 stays so."""
    weight = _joined([module.weight for module in modules])
    stays = weight.ndim == 2 and weight.dtype == torch.bfloat16
    weight = weight.view(torch.int16) if stays else weight.float()
    if getattr(modules[0], "bias", None) is None:
        return Layer(weight.numpy())
    return Layer(weight.numpy(), _joined([module.bias for module in modules]).float().numpy())


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts) if len(parts) > 1 else parts[0].detach()


def _turned(module: nn.Module) -> Layer:
    """GPT-2 keeps its matrices as (inputs, outputs)."""
    weight, bias = _layer(module)
    return Layer(weight.T, bias)
