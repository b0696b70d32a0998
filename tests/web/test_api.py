import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import numpy as np
import openai
import pytest
import torch

import tokenwheel as tw
from support import table_model
from tokenwheel.listening import Callers, address_of, listen
from tokenwheel.web import bodies, limits, server


@pytest.fixture(scope="module")
def client(address):
    return openai.OpenAI(base_url=address + "v1", api_key="unused", max_retries=0)


def test_models(client):
    assert [card.id for card in client.models.list()] == [client.models.retrieve("manual").id]
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other")


def test_a_seed_gives_the_command_lines_text_streamed_or_not(client, cli, folder):
    flags = (
        "--temperature 0.9 --top-p 0.95 --top-k 50 --min-p 0.01 --frequency-penalty 0.5 --seed 5"
    )
    expected = cli(
        "generate",
        folder,
        "--prompt",
        "The",
        *flags.split(),
        "--samples",
        3,
        "--stop",
        ".\n",
        "--json",
    )
    samples = expected.json["samples"]
    request = {
        "model": "manual",
        "prompt": "The",
        "temperature": 0.9,
        "top_p": 0.95,
        "seed": 5,
        "n": 3,
    }
    request |= {"frequency_penalty": 0.5, "stop": ".\n", "max_tokens": 256}
    request |= {"extra_body": {"top_k": 50, "min_p": 0.01}}
    answer = client.completions.create(**request)
    assert [(c.text, c.finish_reason) for c in answer.choices] == [
        (s["text"], s["finish_reason"]) for s in samples
    ]
    assert answer.usage.completion_tokens == sum(len(sample["token_ids"]) for sample in samples)
    *chunks, last = client.completions.create(
        **request, stream=True, stream_options={"include_usage": True}
    )
    for index, sample in enumerate(samples):
        assert (
            "".join(c.choices[0].text for c in chunks if c.choices[0].index == index)
            == sample["text"]
        )
    assert last.usage == answer.usage


def test_echo_and_logprobs_are_of_the_plain_distribution(client, model):
    (choice,) = client.completions.create(
        model="m", prompt="The value of", echo=True, logprobs=2, temperature=0, max_tokens=5
    ).choices
    found = choice.logprobs
    (greedy,) = tw.generate(model, "The value of", tw.Sampling(temperature=0), max_new_tokens=5)
    ids = model.encode("The value of") + greedy.token_ids
    logs = torch.tensor(model.network.all_scores(np.array([ids])))[0].log_softmax(-1)
    assert found.token_logprobs[0] is None
    assert found.token_logprobs[1:] == pytest.approx(
        logs[range(len(ids) - 1), ids[1:]].tolist(), abs=1e-4
    )
    assert list(found.top_logprobs[-1].values()) == pytest.approx(
        logs[-2].topk(2).values.tolist(), abs=1e-4
    )
    assert "".join(found.tokens) == choice.text
    assert all(
        choice.text.startswith(t, at) for t, at in zip(found.tokens, found.text_offset, strict=True)
    )


def test_prompts_may_be_lists_or_ids(client, model):
    prompts = ["The value", "A class"]
    by_text, by_ids = (
        [c.text for c in client.completions.create(model="m", prompt=given, seed=1, n=2).choices]
        for given in (prompts, [model.tokenizer.encode(prompt) for prompt in prompts])
    )
    expected = [
        s.text
        for prompt in prompts
        for s in tw.generate(model, prompt, seed=1, samples=2, max_new_tokens=16)
    ]
    assert by_text == by_ids == expected


@pytest.mark.parametrize(
    "wrong",
    [
        {"suffix": "x"},
        {"logit_bias": {"the": 5}},
        {"logit_bias": {"99999": 5}},
        {"custom": "mine.py:sampler"},
        {"dry_base": 2},
        {"best_of": 3},
        {"tools": []},
        {"temperature": -1},
        {"top_p": 2},
        {"top_k": 1.5},
        {"max_tokens": -1},
        {"n": 33},
        {"logprobs": 21},
        {"seed": 2**64},
        {"stop": list("abcdefghijklmnopq")},
        {"stop": ""},
        {"prompt": [10**6]},
        {"prompt": []},
    ],
    ids=str,
)
def test_what_is_wrong_or_unsupported_is_refused_by_name(client, wrong):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.completions.create(model="m", prompt="a", extra_body=wrong)
    assert (refusal.value.param, refusal.value.type) == (*wrong, "invalid_request_error")


@pytest.mark.parametrize(
    "route",
    ["v1/completions", "v1/chat/completions", "api/wheel", "api/text", "api/words", "api/softmax"],
)
def test_bad_bodies(address, route):
    for content in (
        b"",
        b"{",
        b"[]",
        b"\xff",
        b'{"prompt": "\\ud800"}',
        b"[" * 9999,
        b'{"written": [-1]}',
    ):
        answer = httpx.post(address + route, content=content)
        assert answer.status_code == 400 and answer.json()["error"]["message"]
    assert httpx.post(address + route, content=b" " * 300_000).status_code == 413
    assert httpx.post(address + route, content=iter([b" " * 100_000] * 3)).status_code == 413


def test_a_body_that_never_arrives_gets_408_and_no_traceback(serve, monkeypatch, capfd):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.2)
    place = "127.0.0.1", urlsplit(serve(table_model("a", [[0, -99]] * 2))).port
    half = b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{"
    with socket.create_connection(place) as leaving:
        leaving.sendall(half)
    with socket.create_connection(place) as waiting:
        waiting.sendall(half)
        assert waiting.recv(12) == b"HTTP/1.1 408"
    assert "Traceback" not in capfd.readouterr().err


def test_other_routes_are_refused_by_name(address):
    answer = httpx.post(address + "v1/embeddings", json={})
    assert answer.status_code == 404 and "/v1/embeddings" in answer.json()["error"]["message"]


def test_foreign_hosts_and_origins_are_refused(address, serve, model):
    def status(url, **headers):
        return httpx.get(url + "v1/models", headers=headers).status_code

    assert status(address, host="localhost:1") == status(address, origin=address.rstrip("/")) == 200
    for host in ("other.example", "localhost.other.example", "192.0.2.1"):
        assert status(address, host=host) == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert status(address, origin=origin) == 403
    shared = serve(model, Callers("0.0.0.0", ["class.example"]))  # only the gate is told so
    assert status(shared, host="192.0.2.1:8000") == status(shared, host="class.example") == 200
    assert status(shared, host="other.example") == 403


def test_thirty_clients_each_get_what_they_would_alone(client, model):
    def settings(seed):
        return {"temperature": 0.5 + seed / 30, "top_p": 1 - seed / 100}

    def ask(seed):
        return client.completions.create(
            model="m", prompt=f"Rule {seed}", seed=seed, max_tokens=150, **settings(seed)
        )

    with ThreadPoolExecutor(30) as pool:
        for seed, answer in enumerate(pool.map(ask, range(30))):
            alone = tw.generate(
                model, f"Rule {seed}", tw.Sampling(**settings(seed)), seed=seed, max_new_tokens=150
            )
            assert answer.choices[0].text == alone[0].text


@pytest.mark.parametrize("more", [{}, {"stream": True}, {"num_beams": 2}], ids=str)
def test_a_long_answer_blocks_nobody_and_stops_when_its_client_leaves(serve, more, monkeypatch):
    model, calls = table_model("ab", [[0, 0, -99]] * 3), []
    scores = model.network.next_scores
    model.network.next_scores = lambda *batch: (calls.append(time.sleep(0.02)), scores(*batch))[1]
    address, body = serve(model), json.dumps({"max_tokens": 2048} | more)
    with socket.create_connection(("127.0.0.1", urlsplit(address).port)) as leaving:
        head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        leaving.sendall(f"{head}\r\n\r\n{body}".encode())
        while not calls:
            time.sleep(0.01)
        assert httpx.post(address + "api/wheel", json={}).status_code == 200
        assert httpx.post(address + "v1/completions", json={"max_tokens": 2}).status_code == 200
        monkeypatch.setattr(limits, "WAITING_REQUESTS", 1)
        assert httpx.post(address + "v1/completions", json={}).status_code == 429
    while httpx.post(address + "api/text", json={}).status_code == 429:
        time.sleep(0.02)
    done = len(calls)
    time.sleep(0.2)
    assert len(calls) <= done + 1 < 1000


def test_beams_that_would_not_fit_in_memory_are_refused(serve):
    model = table_model("ab", [[0, 0, -99]] * 3, cache_bytes_per_token=4_000_000)
    url = serve(model) + "v1/completions"
    assert httpx.post(url, json={"num_beams": 10}).is_success
    assert httpx.post(url, json={"num_beams": 11}).json()["error"]["param"] == "num_beams"


def test_a_request_that_outlasts_the_server_gets_503_and_no_traceback(capfd):
    model = table_model("a", [[0, -99]] * 2)
    released = threading.Event()
    scores = model.network.next_scores
    running = server.configured(server.create_app(model))

    def stop_the_server_meanwhile(*arguments):
        running.should_exit = True
        released.wait(60)
        return scores(*arguments)

    model.network.next_scores = stop_the_server_meanwhile
    with listen("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as pool:
        url = address_of(listener) + "api/wheel"
        asked = pool.submit(httpx.post, url, json={}, timeout=60)
        running.run([listener])
        released.set()
        assert asked.result().status_code == 503
    assert "Traceback" not in capfd.readouterr().err
