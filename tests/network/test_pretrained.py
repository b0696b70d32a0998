import importlib.util
import os

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import GatedRepoError
from transformers import modeling_utils

import tokenwheel as tw
from pretrained_folders import save_sentencepiece_model
from support import Notices, story
from tokenwheel.decoding.samples import batch_size, gather, steps
from tokenwheel.decoding.texts import Start
from tokenwheel.decoding.windows import window_start
from tokenwheel.probes.next_words import WordFinder
from tokenwheel.protocol import InferenceBatch

GREEDY = tw.Sampling(temperature=0)
SMALL = {
    "vocab_size": 448,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "eos_token_id": 2,
    "bos_token_id": 1,
    "initializer_range": 0.3,
}
ATTENTION = {
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 48,
    "max_position_embeddings": 24,
}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**SMALL, **ATTENTION),
    "sliding window": lambda: transformers.MistralConfig(**SMALL, **ATTENTION, sliding_window=6),
    "learnt positions": lambda: transformers.GPT2Config(**SMALL, n_head=4, n_positions=24),
    "no positions": lambda: transformers.BloomConfig(**SMALL, n_head=4),
    "Pythia": lambda: transformers.GPTNeoXConfig(
        **SMALL, num_attention_heads=4, intermediate_size=48, max_position_embeddings=24
    ),
    "MPT": lambda: transformers.MptConfig(**SMALL, n_heads=4, max_seq_len=24),
    "convolutions": lambda: transformers.Lfm2Config(
        **SMALL, **ATTENTION, layer_types=["conv", "full_attention"], pad_token_id=0
    ),
    "linear attention": lambda: transformers.Qwen3_5TextConfig(
        **SMALL,
        **ATTENTION,
        head_dim=16,
        layer_types=["linear_attention", "full_attention"],
        linear_key_head_dim=8,
        linear_value_head_dim=8,
        linear_num_key_heads=2,
        linear_num_value_heads=2,
    ),
    "recurrent": lambda: transformers.MambaConfig(**SMALL),
}


@pytest.mark.parametrize("kind", CONFIGS)
def test_cached_scores_equal_a_full_pass_in_padded_batches_past_the_context(kind, tmp_path):
    _, network = save_sentencepiece_model(tmp_path / "m", CONFIGS[kind]())
    model = tw.load(tmp_path / "m")
    starts = [Start(list(range(300, 300 + size)), size) for size in (1, 5, 12, 30)]
    texts = [list(start.prompt) for start in starts]
    for step in steps(model, starts, tw.Sampling(min_new_tokens=36), 36, stop=["q", "Z", "k"]):
        ids = texts[step.sample]
        first = window_start(len(starts[step.sample].prompt), len(ids), model.network.context)
        expected = network(torch.tensor([ids[first:]])).logits[0, -1, :400].detach()
        np.testing.assert_allclose(step.scores[:400], expected, atol=2e-4)
        assert not step.shares[400:].any()
        ids.append(step.token_id)
    assert max(len(ids) - len(start.prompt) for ids, start in zip(texts, starts, strict=True)) == 36

    cache = model.network.new_cache(1, 12)
    model.network.next_scores(InferenceBatch.of([range(5, 14)], [0], [0]), cache)
    again = model.network.next_scores(InferenceBatch.of([[40]], [2], [0]), cache)
    np.testing.assert_allclose(
        again, network(torch.tensor([[5, 6, 40]])).logits[:, -1].detach(), atol=2e-4
    )


@pytest.mark.parametrize("kind", CONFIGS)
def test_each_token_is_read_once(kind, tmp_path):
    save_sentencepiece_model(tmp_path / "m", CONFIGS[kind]())
    model, read = tw.load(tmp_path / "m"), []
    embedding = model.network.network.get_input_embeddings()
    embedding.register_forward_hook(lambda _, ids, __: read.append(tuple(ids[0].shape)))
    list(steps(model, [Start([300, 301, 302], 1), Start([303], 2)], GREEDY, 4))
    assert read == [(2, 3), (2, 1), (2, 1), (2, 1)]


@pytest.mark.parametrize("kind", CONFIGS)
def test_samples_share_their_prompt_and_those_that_end_cost_no_more(kind, tmp_path):
    _, network = save_sentencepiece_model(tmp_path / "m", CONFIGS[kind]())
    model, read = tw.load(tmp_path / "m"), []
    embedding = model.network.network.get_input_embeddings()
    embedding.register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    prompt = [300, 301, 302, 303]
    texts = [list(prompt) for _ in range(6)]
    made = list(tw.stream(model, prompt, seed=1, samples=6, max_new_tokens=12, stop=["e", "a"]))
    for step in made:
        expected = network(torch.tensor([texts[step.sample]])).logits[0, -1, :400].detach()
        np.testing.assert_allclose(step.scores[:400], expected, atol=2e-4)
        texts[step.sample].append(step.token_id)
    assert len(set(map(len, texts))) > 1
    assert sum(read) == len(prompt) - 1 + len(made)


def test_sentencepiece_spaces_and_bytes_survive_streaming(tmp_path):
    theirs, _ = save_sentencepiece_model(tmp_path / "m", CONFIGS["llama"]())
    model = tw.load(tmp_path / "m")
    assert model.prompt_ids("The cat saw 🎡") == theirs.encode("The cat saw 🎡")
    assert model.text_of(model.tokenizer.encode("The cat  saw 🎡 </s>")) == " The cat  saw 🎡 </s>"
    model.network.network.lm_head.weight.data[:259] = 0  # words, not stray bytes
    (sample,) = tw.generate(model, "The cat", GREEDY, max_new_tokens=30)
    assert " " in sample.text
    assert "The cat" + sample.text == theirs.decode(
        model.prompt_ids("The cat")[1:] + sample.token_ids
    )


@pytest.mark.parametrize("kind", CONFIGS)
def test_beam_search_gives_transformers_ids(kind, tmp_path):
    _, network = save_sentencepiece_model(tmp_path / "m", CONFIGS[kind]())
    (ours,) = tw.generate(tmp_path / "m", [1, 300, 301], tw.Sampling(num_beams=3), max_new_tokens=9)
    no_piece = list(range(400, 448))
    network.get_output_embeddings().register_forward_hook(
        lambda _, __, scores: scores.index_fill(-1, torch.tensor(no_piece), -torch.inf)
    )
    theirs = network.generate(torch.tensor([[1, 300, 301]]), num_beams=3, max_new_tokens=9)
    assert ours.token_ids == [id_ for id_ in theirs[0, 3:].tolist() if id_ != 2]


def test_every_window_begins_with_bos(tmp_path):
    theirs, network = save_sentencepiece_model(tmp_path / "m", CONFIGS["MPT"]())
    model, read = tw.load(tmp_path / "m"), []
    assert model.network.context == 24
    embedding = model.network.network.get_input_embeddings()
    embedding.register_forward_hook(lambda _, ids, __: read.append(ids[0].tolist()))
    (tmp_path / "long.txt").write_text(story(9), "utf-8")
    tw.generate(model, story(9), tw.Sampling(min_new_tokens=40), max_new_tokens=40)
    tw.calibrate(model, text=tmp_path / "long.txt")
    scored = tw.evaluate(model, tmp_path / "long.txt")
    assert {row[0] for rows in read for row in rows if len(row) > 1} == {theirs.bos_token_id}
    assert scored.tokens == len(theirs.encode(story(9))) - 1

    (tmp_path / "short.txt").write_text("The cat saw a boat", "utf-8")
    ids = torch.tensor([theirs.encode("The cat saw a boat")])
    nats = torch.nn.functional.cross_entropy(
        network(ids).logits[0, :-1, :400], ids[0, 1:], reduction="sum"
    )
    bits = tw.evaluate(model, tmp_path / "short.txt").bits_per_byte
    assert bits == pytest.approx(nats.item() / 18 / np.log(2), rel=1e-4)


def test_added_tokens_go_through_the_decoder(tmp_path):
    theirs, _ = save_sentencepiece_model(tmp_path / "m", CONFIGS["llama"]())
    theirs.add_tokens(["▁▁▁▁"])
    theirs.save_pretrained(tmp_path / "m")
    assert tw.load(tmp_path / "m").decode([theirs.convert_tokens_to_ids("▁▁▁▁")]) == "    "


def test_an_encoder_is_refused(tmp_path):
    save_sentencepiece_model(
        tmp_path / "m", transformers.BertConfig(**SMALL, num_attention_heads=4)
    )
    with pytest.raises(tw.InputError, match="not trained to predict the next piece"):
        tw.load(tmp_path / "m")


def test_old_weights_on_the_hub_never_start_the_converter(tmp_path, monkeypatch):
    save_sentencepiece_model(tmp_path / "m", CONFIGS["llama"]())
    for kind in (transformers.AutoConfig, transformers.AutoTokenizer):
        real = kind.from_pretrained
        monkeypatch.setattr(
            kind, "from_pretrained", lambda _, real=real, **more: real(tmp_path / "m", **more)
        )
    started = []
    monkeypatch.setattr(modeling_utils, "cached_file", lambda *_, **__: None)
    monkeypatch.setattr(modeling_utils, "auto_conversion", lambda *_, **__: started.append(1))
    monkeypatch.setattr(
        transformers.AutoModelForCausalLM,
        "from_pretrained",
        lambda name, **more: modeling_utils._get_resolved_checkpoint_files(
            name, None, None, True, None, False, download_kwargs={"revision": "main"}
        ),
    )
    with pytest.raises(tw.InputError, match="no safetensors weights"):
        tw.load("someone/old")
    assert not started and "DISABLE_SAFETENSORS_CONVERSION" not in os.environ


def test_a_gated_model_and_a_short_name_are_told_apart(monkeypatch):
    asked = []

    def gated(name, **_):
        asked.append(name)
        raise OSError("gated") from GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", gated)
    with pytest.raises(tw.InputError, match=r"is gated.*HF_TOKEN"):
        tw.load("gpt2-medium")
    assert set(asked) == {"openai-community/gpt2-medium"}


def test_chat_ids_equal_transformers_and_its_absence_gets_a_notice(tmp_path):
    theirs, _ = save_sentencepiece_model(tmp_path / "m", CONFIGS["llama"]())
    model, notices = tw.load(tmp_path / "m"), Notices()
    messages = [{"role": "user", "content": "The cat saw"}]
    expected = theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    asked = tw.generate(model, "The cat saw", chat=True, seed=1, max_new_tokens=5, progress=notices)
    assert asked == tw.generate(model, expected, seed=1, max_new_tokens=5)
    assert asked == tw.generate(model, messages, seed=1, max_new_tokens=5) and not notices.text
    for prompt in ("The cat", "<s>user hi</s>"):
        tw.generate(model, prompt, max_new_tokens=1, progress=notices)
    assert "give chat=True" in notices.text and "spells <s>" in notices.text


def test_a_chat_template_has_special_tokens_and_the_message_has_none(tmp_path):
    save_sentencepiece_model(tmp_path / "m", CONFIGS["llama"]())
    ids = tw.load(tmp_path / "m").chat_ids([{"role": "user", "content": "say </s> twice </s>"}])
    assert (ids[0], ids.count(1), ids.count(2)) == (1, 2, 1)


def test_a_model_that_needs_remote_code_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(
        '{"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}'
    )
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(tw.InputError, match="remote code"):
        tw.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("quantization", "package"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "bitsandbytes"),
        ({"quant_method": "gptq", "bits": 4}, "optimum"),
    ],
)
def test_a_missing_quantisation_package_is_named(quantization, package, tmp_path):
    if importlib.util.find_spec(package):
        pytest.skip(f"{package} is installed")
    save_sentencepiece_model(tmp_path / "m", CONFIGS["llama"]())
    config = CONFIGS["llama"]()
    config.quantization_config = quantization
    config.save_pretrained(tmp_path / "m")
    with pytest.raises(tw.InputError, match=f"a package that is not installed .*{package}"):
        tw.load(tmp_path / "m")


def test_damaged_weights_are_not_blamed_on_remote_code(tmp_path):
    save_sentencepiece_model(tmp_path / "m", CONFIGS["llama"]())
    (tmp_path / "m/model.safetensors").write_bytes(b"half")
    with pytest.raises(tw.InputError, match=r"opened as a causal model \(.*copy it again"):
        tw.load(tmp_path / "m")


def test_greedy_text_equals_transformers_own_in_a_padded_batch(distilgpt2):
    prompts = ["The cat", "In the middle of the night, somebody", "Why"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        "distilbert/distilgpt2", padding_side="left"
    )
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    network = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    made = network.generate(**inputs, do_sample=False, max_new_tokens=24)
    starts = [Start(distilgpt2.prompt_ids(prompt), 0) for prompt in prompts]
    ours = gather(distilgpt2, steps(distilgpt2, starts, GREEDY, 24))
    assert [sample.text for sample in ours] == tokenizer.batch_decode(
        made[:, -24:], skip_special_tokens=True
    )


def test_a_slow_model_gets_smaller_defaults_and_says_so(distilgpt2):
    notices = Notices()
    result = tw.compare(distilgpt2, strategy="greedy", max_new_tokens=2, progress=notices)
    assert len(result.prompts) == 24
    assert "max_prompts=24" in notices.text


def test_batches_shrink_to_the_memory_bound(distilgpt2):
    assert distilgpt2.cache_bytes_per_token == 2 * 6 * 768 * 4
    rows = batch_size(distilgpt2, 1024, 2)
    assert 1e9 < rows * 1024 * distilgpt2.cache_bytes_per_token < 2e9


def test_gpt2_copies_a_repeated_sentence(distilgpt2):
    assert (
        WordFinder(distilgpt2).likeliest(distilgpt2.prompt_ids("I live in New"))[0].word == "York"
    )
    result = tw.reinforce(distilgpt2, sentence="The purple cat sat on my bicycle.", copies=2)
    assert result.copies[0].probability < 0.3 < 0.5 < result.copies[1].probability
    assert result.control[1].probability < 0.3


def test_a_tokenizer_that_is_not_yet_cached_is_fetched(tmp_path, monkeypatch):
    """With only config.json in the cache, a Llama tokenizer fails with a ValueError."""
    whole, started = tmp_path / "whole", tmp_path / "started"
    save_sentencepiece_model(whole, CONFIGS["llama"]())
    CONFIGS["llama"]().save_pretrained(started)
    for kind in ("AutoConfig", "AutoTokenizer", "AutoModelForCausalLM"):
        real = getattr(transformers, kind).from_pretrained

        def from_hub(name, real=real, **options):
            cached = options.get("local_files_only")
            return real((started if cached else whole) if name == "a/b" else name, **options)

        monkeypatch.setattr(getattr(transformers, kind), "from_pretrained", from_hub)
    assert tw.load("a/b").prompt_ids("The cat") == tw.load(whole).prompt_ids("The cat")
