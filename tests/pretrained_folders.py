"""Tiny pretrained models, saved as Hugging Face has them."""

import tokenizers
import torch
import transformers

from support import story


def save_sentencepiece_model(path, config):
    """A tokenizer in Llama's style, and a network with more score rows than it has pieces."""
    inner = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", byte_fallback=True))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    parts = tokenizers.decoders
    inner.decoder = parts.Sequence(
        [parts.Replace("▁", " "), parts.ByteFallback(), parts.Fuse(), parts.Strip(" ", 1)]
    )
    first = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    inner.train_from_iterator(
        [story()], tokenizers.trainers.BpeTrainer(vocab_size=400, special_tokens=first)
    )
    plain = tokenizers.Tokenizer(inner.model)
    plain.pre_tokenizer, plain.decoder = inner.pre_tokenizer, inner.decoder
    plain.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", special_tokens=[("<s>", 1)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=plain, bos_token="<s>", eos_token="</s>", unk_token="<unk>"
    )
    tokenizer.chat_template = "<s>user {{ messages[0].content }}</s><s>assistant"
    tokenizer.save_pretrained(path)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = transformers.AutoModelForCausalLM.from_config(config).eval()
    network.save_pretrained(path)
    return tokenizer, network
