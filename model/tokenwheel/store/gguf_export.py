"""Exports our GPT as a GGUF file, for llama.cpp and the programs built on it."""

import os
from pathlib import Path

from tokenwheel import backend
from tokenwheel.atomic import check_writable, replacing
from tokenwheel.errors import InputError, needs_extra
from tokenwheel.network.shape import NORM_EPSILON, ROTARY_BASE
from tokenwheel.store import qwen3, reading


def export_gguf(folder: Path, path: Path) -> None:
    if backend.is_edited(backend.NETWORK):
        raise InputError(
            "gpt.py has been edited, and llama.cpp would still compute the released network. "
            "Export with the released gpt.py."
        )
    with needs_extra("gguf", "Exporting"):
        import gguf
    reading.require_model(folder)
    shape = reading.read_shape(folder)
    tokenizer = reading.read_tokenizer(folder)
    weights = reading.read_weights(folder, shape, tokenizer)
    if not tokenizer.splits_like_gpt2:
        raise InputError(
            f"{folder}: its tokenizer does not split text as GPT-2's does. "
            "Use llama.cpp's own convert_hf_to_gguf.py on the folder."
        )
    check_writable(path)
    with replacing(path) as partial:
        writer = gguf.GGUFWriter(partial, "qwen3")
        writer.add_name(os.fsencode(folder.resolve().name).decode(errors="replace"))
        writer.add_file_type(gguf.LlamaFileType.ALL_F32)
        writer.add_context_length(shape.context)
        writer.add_block_count(shape.layers)
        writer.add_embedding_length(shape.width)
        writer.add_feed_forward_length(shape.hidden)
        writer.add_head_count(shape.heads)
        writer.add_head_count_kv(shape.heads)
        writer.add_key_length(shape.head_size)
        writer.add_value_length(shape.head_size)
        writer.add_layer_norm_rms_eps(NORM_EPSILON)
        writer.add_rope_freq_base(ROTARY_BASE)

        tokens = sorted(tokenizer.vocabulary, key=tokenizer.vocabulary.__getitem__)
        kinds = [gguf.TokenType.NORMAL] * len(tokens)
        kinds[tokenizer.end_of_text] = gguf.TokenType.CONTROL
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("gpt-2")
        writer.add_token_list(tokens)
        writer.add_token_types(kinds)
        # llama.cpp requires at least one merge. A merge whose result is not a token has no effect.
        writer.add_token_merges([" ".join(pair) for pair in tokenizer.merges or [("Ā", "Ā")]])
        writer.add_bos_token_id(tokenizer.end_of_text)
        writer.add_eos_token_id(tokenizer.end_of_text)
        writer.add_add_bos_token(reading.has_short_documents(folder))

        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, shape.layers)
        for name, weight in qwen3.standard_views(weights).items():
            writer.add_tensor(str(names.get_name(name, [".weight"])), weight)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
