"""transformers and llama.cpp open our models, and agree with us."""

import json
import shutil
import subprocess

import httpx
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import tokenwheel as tw
from support import TINY

GREEDY = tw.Sampling(temperature=0)
TEXTS = [
    "The value of",
    "Größe, Привет, 你好 🎡",
    "def f(x):\n\treturn  x # it's 12345\n\n ",
    "a<|endoftext|>b",
    "Ring 4155550199 in 2024, or 1000000.",
]
needs_llama = pytest.mark.skipif(
    not shutil.which("llama-completion"), reason="llama.cpp is not on PATH"
)


def test_transformers_gives_the_same_ids_scores_and_greedy_text(folder, model):
    tokenizer, network = (
        AutoTokenizer.from_pretrained(folder),
        AutoModelForCausalLM.from_pretrained(folder),
    )
    for text in TEXTS:
        inputs = tokenizer(text, return_tensors="pt")
        ids = inputs.input_ids
        assert ids[0].tolist() == model.tokenizer.encode(text)
        with torch.no_grad():
            np.testing.assert_allclose(
                model.network.all_scores(ids.numpy()), network(ids).logits, atol=1e-4
            )
        theirs = network.generate(**inputs, do_sample=False, max_new_tokens=24)[0, ids.shape[1] :]
        assert tw.generate(model, text, GREEDY, max_new_tokens=24)[0].text == tokenizer.decode(
            theirs
        )


def llama(program, *arguments):
    command = [f"llama-{program}", "-m", "model.gguf", *arguments]
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return done.stdout.decode(errors="replace")


def llama_ids(text):
    return json.loads(llama("tokenize", "-p", text, "--ids", "--no-parse-special", "--no-escape"))


@needs_llama
def test_llama_cpp_gives_the_same_ids_and_greedy_text(cli, folder, model, llama_server):
    assert cli("export", folder, "--gguf", "model.gguf").status == 0
    for text in TEXTS:
        assert llama_ids(text) == model.tokenizer.encode(text)
    # The server is asked, since on a busy machine llama-completion loses the end of its output.
    asked = {"prompt": TEXTS[0], "n_predict": 40, "temperature": 0, "cache_prompt": False}
    theirs = httpx.post(f"{llama_server}/completion", json=asked, timeout=60).json()["content"]
    ours = tw.generate(model, TEXTS[0], GREEDY, max_new_tokens=40)[0].text
    assert theirs == ours


@needs_llama
def test_llama_cpp_opens_a_model_of_bytes(cli, corpus):
    tw.train(corpus, out="m", steps=2, tokenizer="bytes", **TINY | {"pieces": None})
    assert cli("export", "m", "--gguf", "model.gguf").status == 0
    assert llama_ids(TEXTS[1]) == tw.load("m").tokenizer.encode(TEXTS[1])
