"""compare --endpoint: against llama.cpp's server, our own, and a stand-in that misbehaves."""

import contextlib
import json
import shlex
import shutil
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import tokenwheel as tw
from tokenwheel.comparison.backends import endpoint
from tokenwheel.comparison.backends.engines import to_paste, translate

KEY = "sk-not-a-real-key"
SMALL = {"max_prompts": 20, "max_new_tokens": 30, "seed": 1}


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"data": [{"owned_by": self.server.owner}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append((time.monotonic(), self.headers["authorization"], body))
        self.answer(*self.server.reply(body))

    def answer(self, status, content, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        with contextlib.suppress(ConnectionError):  # a client that has timed out
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


def fine(_body):
    return 200, {"choices": [{"text": " a b c d e"}], "usage": {"completion_tokens": 5}}


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_API_KEY", KEY)
    monkeypatch.setattr(endpoint, "RETRIES", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.owner, server.reply, server.seen = "someone", fine, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_llama_servers_rows_agree_with_the_local_ones(llama_server, folder):
    exact = ["greedy", "greedy,repetition_penalty=1.3", "greedy,dry_multiplier=0.8"]
    sampled = ["temperature=1", "temperature=1.5,min_p=0.1"]
    local, served = (
        tw.compare(folder, strategy=exact + sampled, endpoint=url, **SMALL)
        for url in (None, llama_server)
    )
    for name in exact:
        assert sum(map(str.__eq__, local.row(name).texts, served.row(name).texts)) >= 19
        assert served.row(name).perplexity == pytest.approx(local.row(name).perplexity, rel=0.03)
    for name in sampled:  # its own top-k 40 and min-p 0.05 would halve the first one's perplexity
        assert served.row(name).perplexity == pytest.approx(local.row(name).perplexity, rel=0.3)
    assert served.row("human").perplexity is served.row("temperature=1").entropy is None


def test_half_characters_from_llama_server_are_measured_too(llama_server, folder):
    result = tw.compare(folder, strategy="temperature=50", endpoint=llama_server, **SMALL)
    assert sum("\ufffd" in text for text in result.rows[1].texts) > 10


def test_llama_server_answers_a_chat(llama_server):
    result = tw.compare(
        "any",
        endpoint=llama_server + "/v1/",
        chat=True,
        prompts=["Hi"],
        strategy="greedy",
        max_new_tokens=5,
    )
    assert result.rows[0].mean_tokens == 5 and result.rows[0].perplexity > 1


@pytest.mark.parametrize(
    "named", [{"temperature": 1.4, "top_p": 0.9, "min_p": 0.05}, {"top_k": 7}, {}], ids=str
)
def test_what_to_paste_gives_the_same_wheel(llama_server, folder, model, named):
    sampling, ids = tw.Sampling(**named), model.encode("The value of")
    ours = next(tw.stream(model, ids, sampling)).shares
    request = {"prompt": ids, "n_predict": 1, "n_probs": 1024, "post_sampling_probs": True}
    answer = httpx.post(
        f"{llama_server}/completion", json=request | translate(sampling, "llama.cpp").fields
    )
    entries = answer.json()["completion_probabilities"][0]["top_probs"]
    np.testing.assert_allclose(
        [e["prob"] for e in entries], ours[[e["id"] for e in entries]], atol=1e-4
    )

    network = AutoModelForCausalLM.from_pretrained(folder)
    network.generation_config.update(
        do_sample=True, temperature=0.2, top_p=0.3
    )  # a model's defaults
    inputs = {
        "inputs": torch.tensor([ids]),
        "max_new_tokens": 1,
        "output_scores": True,
        "return_dict_in_generate": True,
    }
    made = eval(to_paste(sampling)["transformers"], {"model": network, "inputs": inputs})
    np.testing.assert_allclose(made.scores[0].softmax(-1)[0], ours, atol=1e-4)


@pytest.mark.skipif(not shutil.which("llama-completion"), reason="llama.cpp is not on PATH")
def test_llama_cpp_takes_the_pasted_flags(cli, folder, model):
    sampling = tw.Sampling(
        temperature=0, repetition_penalty=1.2, dry_multiplier=1, logit_bias={9: -100}
    )
    cli("export", folder, "--gguf", "m.gguf")
    exact = "llama-completion -m m.gguf -p The -n 30 -no-cnv -t 1 -ctk f32 -ctv f32 -fa off "
    command = shlex.split(exact + to_paste(sampling)["llama.cpp"])
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    (ours,) = tw.generate(model, "The", sampling, max_new_tokens=25)
    assert done.stdout.startswith("The" + ours.text)


def test_a_wheel_that_an_engine_cannot_spin_says_why():
    texts = to_paste(tw.Sampling(top_p=0.9, min_p=0.1))
    assert (
        "applies min_p before top_p" in texts["vllm"] and "min_p cannot be sent" in texts["openai"]
    )
    assert json.loads(to_paste(tw.Sampling(top_k=5, min_p=0.1))["vllm"])["top_p"] == 1


def test_our_own_server_gives_the_local_rows(address, folder):
    local, served = (
        tw.compare(folder, strategy="typical_p=0.8", endpoint=url, **SMALL)
        for url in (None, address)
    )
    for ours, theirs in zip(local.rows, served.rows, strict=True):
        assert theirs.texts == ours.texts
        assert theirs.perplexity == pytest.approx(ours.perplexity, rel=0.02)


def test_an_unknown_engine_gets_only_openais_settings_and_a_flag(cli, stand_in):
    result = cli("compare", "big", "--endpoint", stand_in.url, "--max-prompts", 2, "--json").json
    assert "top_k=40" not in [row["name"] for row in result["rows"]]
    assert any("engine is not known" in notice for notice in result["notices"])
    row = result["rows"][1]
    assert (row["rep_4"], row["mean_tokens"], row["perplexity"], row["loop_rate"]) == (
        0,
        5,
        None,
        None,
    )
    stand_in.seen.clear()
    refused = cli("compare", "big", "--endpoint", stand_in.url, "--strategy", "top_k=3")
    assert refused.status == 2 and "top_k cannot be sent" in refused.err and not stand_in.seen


def test_vllm_gets_its_own_names_and_its_defaults_turned_off(stand_in):
    stand_in.owner = "vllm"
    tw.compare("big", endpoint=stand_in.url, prompts=["a"], strategy="min_new_tokens=3")
    sent = stand_in.seen[0][2]
    assert (sent["min_tokens"], sent["top_k"], sent["top_p"], sent["temperature"]) == (3, -1, 1, 1)


def test_retry_after_is_honoured_and_requests_stay_within_the_bound(stand_in):
    running, most = [], []

    def busy_once(body):
        if len(stand_in.seen) == 1:
            return 429, {}, [("Retry-After", "1")]
        running.append(1)
        most.append(len(running))
        time.sleep(0.05)
        running.pop()
        return fine(body)

    stand_in.reply = busy_once
    tw.compare(
        "big", endpoint=stand_in.url, prompts=list("abcdefghij"), strategy="greedy", concurrency=3
    )
    first, again = (at for at, _, body in stand_in.seen if body == stand_in.seen[0][2])
    assert again - first >= 1 and 1 < max(most) <= 3


def test_finished_rows_survive_a_failure_and_the_key_is_never_shown(cli, stand_in):
    stand_in.reply = lambda body: (
        (500, {"error": {"message": f"bad {KEY}"}}) if body["temperature"] else fine(body)
    )
    flags = "--strategy", "greedy", "--strategy", "top_p=0.5", "--max-prompts", 2
    outcome = cli(
        "compare", "big", "--endpoint", stand_in.url, *flags, "--json", "--report", "r.html"
    )
    result = json.loads(outcome.out)
    assert outcome.status == 2 and "status 500" in outcome.err.splitlines()[-1]
    assert ([row["name"] for row in result["rows"]], result["unfinished"]) == (
        ["human", "greedy"],
        ["top_p=0.5"],
    )
    assert {header for _, header, _ in stand_in.seen} == {f"Bearer {KEY}"}
    assert KEY not in outcome.out + outcome.err + Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda body: (200, {"hello": 1}), "not in OpenAI's form"),
        (lambda body: (time.sleep(0.5), fine(body))[1], "Raise timeout"),
    ],
)
def test_a_strange_or_silent_server_is_one_line(stand_in, reply, words):
    stand_in.reply = reply
    with pytest.raises(tw.InputError, match=words):
        tw.compare("big", endpoint=stand_in.url, prompts=["a"], strategy="greedy", timeout=0.2)
