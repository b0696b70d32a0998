"""Converts our GPT's weights and sizes to and from transformers' `qwen3` layout."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from tokenwheel.network.shape import NORM_EPSILON, ROTARY_BASE, Shape
from tokenwheel.tokens.tokenizer import Tokenizer

if TYPE_CHECKING:
    from torch import Tensor

    from tokenwheel.network.gpt import GPT

Array = TypeVar("Array", bound=Any)  # NumPy's or torch's

OUTER_NAMES = {"embedding": "embed_tokens", "last_norm": "norm"}
# Where a weight of ours has several names here, it is those matrices stacked in this order.
BLOCK_NAMES = {
    "attention_norm": ["input_layernorm"],
    "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "query_norm": ["self_attn.q_norm"],
    "key_norm": ["self_attn.k_norm"],
    "out": ["self_attn.o_proj"],
    "mlp_norm": ["post_attention_layernorm"],
    "gate_up": ["mlp.gate_proj", "mlp.up_proj"],
    "down": ["mlp.down_proj"],
}
SHAPE_NAMES = {
    "pieces": "vocab_size",
    "context": "max_position_embeddings",
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "hidden": "intermediate_size",
    "head_size": "head_dim",
}


def standard_names(name: str) -> list[str]:
    """Returns transformers' names for one of our weights. A fused matrix has several names.

    An unknown name, such as that of a weight that a user added, is returned unchanged.
    """
    match name.split("."):
        case [ours] if ours in OUTER_NAMES:
            return [f"model.{OUTER_NAMES[ours]}.weight"]
        case ["blocks", layer, ours] if ours in BLOCK_NAMES:
            return [f"model.layers.{layer}.{theirs}.weight" for theirs in BLOCK_NAMES[ours]]
        case _:
            return [name]


def standard_views(weights: Mapping[str, Array]) -> dict[str, Array]:
    """Returns our weights under transformers' names, with each fused matrix split into its parts.

    The results are views, so writing into one changes the original weight.
    """
    views = {}
    for ours, weight in weights.items():
        names = standard_names(ours)
        if len(names) == 1:
            views[names[0]] = weight
        else:
            parts = weight.reshape(len(names), -1, *weight.shape[1:])
            views |= dict(zip(names, parts, strict=True))
    return views


def standard_weights(network: "GPT") -> dict[str, "Tensor"]:
    return standard_views({name: weight.detach() for name, weight in network.named_parameters()})


def _network_config(shape: Shape) -> dict[str, Any]:
    return {
        "model_type": "qwen3",
        **{theirs: getattr(shape, ours) for ours, theirs in SHAPE_NAMES.items()},
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.heads,
        "hidden_act": "silu",
        "attention_bias": False,
        "rms_norm_eps": NORM_EPSILON,
        "rope_theta": ROTARY_BASE,
        "tie_word_embeddings": True,
    }


def config_of(shape: Shape, tokenizer: Tokenizer) -> dict[str, Any]:
    """Returns the content of config.json.

    It states every size, because transformers' defaults for qwen3 are those of a large model.
    """
    return {
        "architectures": ["Qwen3ForCausalLM"],
        **_network_config(shape),
        "bos_token_id": tokenizer.end_of_text,
        "eos_token_id": tokenizer.end_of_text,
        "pad_token_id": tokenizer.end_of_text,
        "dtype": "float32",
    }


def mismatched_key(config: dict[str, Any], shape: Shape) -> str | None:
    """Returns the first key in `config` whose value our GPT does not implement, or None.

    An edited `rope_theta` is an example: transformers would follow it, and we would not.
    """
    ours = _network_config(shape)
    rope = {"rope_theta": ours["rope_theta"], "rope_type": "default"}  # as transformers saves it
    ours |= {"rope_parameters": rope, "rope_scaling": None, "use_sliding_window": False}
    return next((key for key, value in ours.items() if config.get(key, value) != value), None)


def shape_of(config: dict[str, Any]) -> Shape:
    return Shape(**{ours: config[theirs] for ours, theirs in SHAPE_NAMES.items()})


def tokenizer_config_of(tokenizer: Tokenizer) -> dict[str, Any]:
    return {
        # Without this, AutoTokenizer applies Qwen's own splitting and gives other ids.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": tokenizer.end_token,
        "pad_token": tokenizer.end_token,
        "split_special_tokens": True,
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
