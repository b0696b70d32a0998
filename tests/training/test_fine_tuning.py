"""`--from` a pretrained model. Tiny ones with random weights stand in for real ones."""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

import tokenwheel as tw
from support import TINY, TINY_FLAGS, Notices, story
from tokenwheel.store import layout, writing
from tokenwheel.training import machine

QUICK = {"steps": 12, "context": 32, "learning_rate": 0.02, "seed": 1}
TEMPLATE = "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}\n{% endfor %}"


def config_of(family, sizes):
    if family == "gpt2":
        return transformers.GPT2Config(n_layer=1, n_embd=32, n_head=2, n_positions=64, **sizes)
    layers = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    layers["num_hidden_layers"] = 1
    text = sizes | layers | {"max_position_embeddings": 64}
    if family != "gpt_neox":
        text |= {"num_key_value_heads": 2, "head_dim": 16}
    if family == "gemma3":  # with an image encoder, which text never reaches
        images = layers | {"image_size": 28, "patch_size": 14}
        return transformers.Gemma3Config(
            text_config=text, vision_config=images, mm_tokens_per_image=4
        )
    if family == "mixtral":
        text["num_local_experts"] = 4
    return transformers.AutoConfig.for_model(family, **text)


@pytest.fixture
def base(folder, request):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|turn|>"]})
    tokenizer.chat_template = TEMPLATE
    end = tokenizer.eos_token_id
    sizes = {"vocab_size": len(tokenizer), "eos_token_id": end, "bos_token_id": end}
    config = config_of(getattr(request, "param", "gpt2"), sizes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained("base")
    tokenizer.save_pretrained("base")
    return "base"


def test_the_samples_in_a_report_do_not_begin_with_held_out_words(base, corpus):
    trained = tw.train(corpus, from_model=base, **QUICK)
    beginnings = tuple(text[:8] for text in tw.load(trained.folder).held_out)
    assert trained.samples
    assert not any(sample["text"].startswith(beginnings) for sample in trained.samples)


def weights(folder):
    return safetensors.torch.load_file(f"{folder}/model.safetensors")


class StopHalfWay(tw.Progress):
    def advance(self, task, done, total, detail=""):
        if task == "Training" and done >= 0.5:
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("base", ["gpt2", "llama", "gpt_neox", "mixtral", "gemma3"], indirect=True)
def test_the_result_is_a_standard_folder_that_scores_as_reported(base, corpus):
    rng_state = torch.get_rng_state()
    trained = tw.train(corpus, out="m", from_model=Path(base).absolute(), **QUICK)
    assert torch.equal(rng_state, torch.get_rng_state())
    before, after = (
        tw.evaluate(name, "m.private/validation.jsonl").bits_per_byte for name in (base, "m")
    )
    assert after == pytest.approx(trained.bits_per_byte, abs=1e-4) and after < before - 0.05
    shapes = [{name: x.shape for name, x in weights(each).items()} for each in ("m", base)]
    assert shapes[0] == shapes[1]
    assert not any(
        os.fsencode(Path.cwd().name) in path.read_bytes() for path in Path("m").iterdir()
    )
    model = tw.load("m")
    assert model.held_out and model.parameters == trained.parameters
    ids = transformers.AutoTokenizer.from_pretrained("m")("The cat", return_tensors="pt").input_ids
    theirs = transformers.AutoModelForCausalLM.from_pretrained("m")(ids).logits[0, -1]
    assert model.scores("The cat") == pytest.approx(theirs.detach().numpy(), abs=1e-4)


def test_it_resumes_bit_for_bit_and_only_on_the_same_model(base, corpus):
    tw.train(corpus, out="whole", from_model=base, dropout=0.1, **QUICK)
    with pytest.raises(KeyboardInterrupt):
        tw.train(corpus, out="m", from_model=base, dropout=0.1, progress=StopHalfWay(), **QUICK)
    assert tw.generate("m", "The", max_new_tokens=2)
    shutil.copytree("m", "other")
    shutil.copytree("m.private", "other.private")
    tw.train(out="m", resume=True)
    torch.testing.assert_close(weights("m"), weights("whole"), rtol=0, atol=0)
    shutil.copy("whole/model.safetensors", base)
    with pytest.raises(tw.InputError, match="has changed: sha256"):
        tw.train(out="other", resume=True)


def test_weights_worse_than_the_start_are_not_kept(folder):
    base = shutil.copytree(folder, "base", ignore=shutil.ignore_patterns(layout.MANIFEST))
    Path("other.txt").write_text("qzx " * 1000)
    held_out = layout.private_folder(folder) / layout.VALIDATION
    notices = Notices()
    tw.train("other.txt", out="m", from_model=base, validation=held_out, progress=notices, **QUICK)
    torch.testing.assert_close(weights("m"), weights(base), rtol=0, atol=0)
    assert "weights that the run began with" in notices.text


def test_conversations_are_written_with_the_models_template(base):
    def write(*texts):
        chats = [{"messages": [{"role": "user", "content": text}]} for text in texts]
        Path("chats.jsonl").write_text("\n".join(map(json.dumps, chats)))

    write(*story(100).splitlines())
    tw.train("chats.jsonl", out="m", from_model=base, **QUICK | {"steps": 40})
    model = tw.load("m")
    assert all(text.startswith("<|turn|>user\n") for text in model.held_out)
    tokenizer = transformers.AutoTokenizer.from_pretrained("m")
    assert tokenizer.chat_template == TEMPLATE
    turn = tokenizer.convert_tokens_to_ids("<|turn|>")
    end = [tokenizer.eos_token_id]
    assert model.scores(end)[turn] > tw.load(base).scores(end)[turn]
    again = tw.train("chats.jsonl", out="v", from_model=base, validation="chats.jsonl", **QUICK)
    for scored in ("chats.jsonl", "v.private/validation.jsonl"):
        figure = tw.evaluate("v", scored).bits_per_byte
        assert figure == pytest.approx(again.bits_per_byte, abs=1e-4)
    write(*story(100).splitlines(), "<|turn|>assistant")
    with pytest.raises(tw.InputError, match="spells its special token"):
        tw.train("chats.jsonl", out="n", from_model=base, **QUICK)


def test_either_kind_of_model_replaces_the_other_whole(base, corpus, monkeypatch):
    monkeypatch.setattr(writing, "LARGE_BYTES", 0)
    tw.train(corpus, out="m", steps=2, **TINY)
    own_files = set(os.listdir("m"))
    tw.train(corpus, out="m", from_model=base, overwrite=True, **QUICK)
    assert set(os.listdir("m")) == own_files | {layout.GENERATION_CONFIG}
    assert len({path.stat().st_mode for path in Path("m").iterdir()}) == 1
    tw.train(corpus, out="m", from_model="m", overwrite=True, **QUICK)
    tw.train(corpus, out="m", steps=2, overwrite=True, **TINY)
    assert set(os.listdir("m")) == own_files


def test_what_cannot_be_done_is_refused_by_name(base, corpus, cli, monkeypatch):
    for change, message in (({"layers": 2}, "layers"), ({"context": 65}, "at most 64")):
        with pytest.raises(tw.InputError, match=message):
            tw.train(corpus, out="m", from_model=base, **QUICK | change)
    with pytest.raises(tw.InputError, match="for a pretrained model"):
        tw.train(corpus, out="m", lora_rank=4, steps=1)
    tw.train(corpus, out="m", from_model=base, **QUICK)
    assert "fine-tuned pretrained model" in cli("export", "m", "--gguf", "m.gguf").err
    monkeypatch.setattr(machine, "free_memory", lambda _: 100_000)
    with pytest.raises(tw.InputError, match=r"of memory.*smaller model"):
        tw.train(corpus, out="n", from_model=base, **QUICK)


def test_another_tokenizer_is_refused(base, corpus, lines):
    tw.train(corpus, out="m", from_model=base, **QUICK)
    shutil.copy(lines / layout.TOKENIZER, "m")
    with pytest.raises(tw.InputError, match="not trained with it"):
        tw.load("m")


def pasted(line):
    return shlex.split(line)[1:]


def test_a_few_pages_get_a_command_that_fine_tunes_on_the_same_text(base, corpus, cli):
    reading = {"remove": "day ", "separator": "7.\n"}
    with pytest.raises(KeyboardInterrupt):
        tw.train(corpus, out="my m", steps=8, progress=StopHalfWay(), **reading | TINY)
    Path("my m-tuned").mkdir()
    printed = cli("train", "--resume", "--out", "my m").out
    assert "60 kB of training text" in printed
    command = pasted(printed.splitlines()[-1])
    command[command.index("--from") + 1] = base
    command[command.index("--minutes")] = "--steps"
    assert "too little" not in cli(*command).out
    assert tw.load("my m-tuned-2").held_out == tw.load("my m").held_out


def test_a_list_gets_a_command_that_reads_its_lines(cli):
    Path("names.txt").write_text(story().replace(" ", "\n"))
    flags = "--steps", 2, *TINY_FLAGS
    printed = cli("train", "names.txt", *flags).out
    assert "too little" not in printed
    again = cli(*pasted(printed.splitlines()[-1]), *flags, "--json").json
    assert not again["needs_lines"] and not again["too_little_text"]
    assert set(tw.load(again["folder"]).held_out) < set(story().split())
    plain = cli("train", "manual", "--json", *flags).json
    assert not plain["needs_lines"] and not plain["too_little_text"]


@pytest.mark.skipif(sys.platform != "linux", reason="starts processes on the loopback")
@pytest.mark.parametrize("base", ["gemma3"], indirect=True)
def test_two_processes_fine_tune_one_model(base, corpus):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        meeting = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *meeting]
    flags = ["--from", base, "--steps", "6", "--learning-rate", "0.02", "--out", "m"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    command = [*launcher, "-m", "tokenwheel", "train", corpus, *flags]
    subprocess.run(command, check=True, env=environment, timeout=120)
    assert tw.evaluate("m", corpus).bits_per_byte < tw.evaluate(base, corpus).bits_per_byte


def test_a_single_small_document_teaches_what_follows_an_empty_prompt(base):
    entries = [f"Monday\n{line}\n\n" for line in story(60).splitlines()]
    Path("diary.txt").write_text("".join(entries), "utf-8")
    tw.train("diary.txt", out="m", from_model=base, **QUICK | {"steps": 150, "batch": 2})
    model = tw.load("m")
    assert model.scores("").argmax() == model.tokenizer.encode("Monday")[0]
