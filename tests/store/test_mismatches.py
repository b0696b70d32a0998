"""A folder's files belong together, and a model of short documents starts one with each prompt."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import safetensors.numpy
from transformers import AutoTokenizer

import tokenwheel as tw
from support import TINY, story
from tokenwheel.comparison.prompts import held_out_prompts
from tokenwheel.progress import SILENT


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def as_first_released(folder):
    copy = Path(shutil.copytree(folder, "old"))
    weights = safetensors.numpy.load((copy / "model.safetensors").read_bytes())
    (copy / "model.safetensors").write_bytes(safetensors.numpy.save(weights, {"format": "pt"}))
    edit(copy / "tokenizer.json", post_processor=None)
    return copy


def test_a_prompt_starts_a_short_document_everywhere(lines, folder, serve):
    model = tw.load(lines)
    expected = [model.tokenizer.end_of_text, *model.tokenizer.encode("The")]
    assert model.encode("The") == AutoTokenizer.from_pretrained(lines).encode("The") == expected
    assert tw.load(as_first_released(lines)).encode("The") == expected
    assert tw.load(folder).encode("") == []
    text = tw.generate(model, expected, seed=1, max_new_tokens=16)[0].text
    answer = httpx.post(serve(model) + "v1/completions", json={"prompt": "The", "seed": 1})
    assert answer.json()["choices"][0]["text"] == text
    assert tw.compare(
        model, prompts=["The"], strategy="temperature=1", max_new_tokens=16, seed=1
    ).rows[0].texts == [text]


def test_a_held_out_prompt_follows_end_of_text_only_at_its_documents_start(lines):
    model = tw.load(lines)
    prompts = held_out_prompts(model, 500, 2, SILENT)
    long = tw.Model("", model.network, model.tokenizer, [story(9)], short_documents=True)
    first, *later = held_out_prompts(long, 5, 30, SILENT)
    end = model.tokenizer.end_of_text
    assert first.ids[0] == prompts[0].ids[0] == end
    assert later and all(end not in prompt.ids for prompt in later)


def test_a_lent_tokenizer_does_not_bring_its_models_opening(lines, corpus):
    tw.train(corpus, out="m", tokenizer=lines, steps=2, **TINY | {"pieces": None})
    model = tw.load("m")
    assert AutoTokenizer.from_pretrained("m").encode("The") == model.encode("The")
    assert model.tokenizer.end_of_text not in model.encode("The")


@pytest.mark.skipif(not shutil.which("llama-tokenize"), reason="llama.cpp is not on PATH")
def test_llama_cpp_starts_a_short_document_too(cli, lines):
    assert cli("export", lines, "--gguf", "m.gguf").status == 0
    done = subprocess.run(
        ["llama-tokenize", "-m", "m.gguf", "-p", "The", "--ids"], capture_output=True
    )
    assert json.loads(done.stdout) == tw.load(lines).encode("The")


def test_another_models_tokenizer_of_the_same_size_is_refused(lines):
    Path("b.txt").write_text(story(400).upper(), "utf-8")
    tw.train("b.txt", out="other", steps=1, **TINY)
    copy = Path(shutil.copytree(lines, "new"))
    assert len(tw.load(copy).tokenizer.pieces) == len(tw.load("other").tokenizer.pieces)
    shutil.copy("other/tokenizer.json", copy)
    with pytest.raises(tw.InputError, match=r"tokenizer\.json: the weights were not trained"):
        tw.load(copy)


def test_weights_of_another_network_are_named_and_not_to_be_overwritten(lines):
    path = Path(shutil.copytree(lines, "m"), "model.safetensors")
    weights = safetensors.numpy.load(path.read_bytes())
    path.write_bytes(safetensors.numpy.save(weights | {"shift": weights["model.norm.weight"]}))
    with pytest.raises(tw.InputError, match=r"gpt\.py, as at 'shift'") as refusal:
        tw.load("m")
    assert "overwrite" not in str(refusal.value)


@pytest.mark.parametrize(
    "change",
    [
        {"rms_norm_eps": 0.1},
        {"hidden_act": "gelu"},
        {"rope_scaling": {"factor": 2}},
        {"rope_parameters": {"rope_theta": 5}},
    ],
    ids=str,
)
def test_a_config_that_describes_another_network_is_refused(lines, change):
    edit(Path(shutil.copytree(lines, "m"), "config.json"), **change)
    with pytest.raises(tw.InputError, match=f"its {next(iter(change))} does not fit"):
        tw.load("m")


def test_an_edited_rope_theta_is_not_ignored(lines):
    edit(Path(shutil.copytree(lines, "m"), "config.json"), rope_theta=50)
    with pytest.raises(tw.InputError, match="its rope_theta does not fit"):
        tw.load("m")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_folder_whose_name_is_not_utf_8(cli, lines):
    name = shutil.copytree(lines, os.fsdecode(b"caf\xe9"))
    assert tw.generate(name, seed=1) == tw.generate(lines, seed=1)
    assert cli("export", name, "--gguf", "m.gguf").status == 0
