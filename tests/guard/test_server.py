"""The guard as a server: what it passes on, what it refuses, and how failures reach the client."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time

import httpx
import pytest

from engines import free_port
from support import COMMAND
from tokenwheel.guard import server, upstream

CHAT = "/v1/chat/completions"
ASKED = {"messages": [{"role": "user", "content": "Hi"}]}


def word(text):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}}]})}\n\n".encode()


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/embeddings", {"input": "a"}, 200),
        (CHAT, ASKED | {"n": 2}, 200),
        ("/v1/completions", {"prompt": ["a", "b"]}, 200),
        (CHAT, ["not an object"], 400),
        (CHAT, ASKED | {"stream": True}, 429),
        ("/api/chat", ASKED | {"stream": True}, 307),
    ],
)
def test_other_routes_and_errors_pass_through(stand_in, guard, path, body, status):
    headers = [("retry-after", "3"), ("location", "/elsewhere"), ("set-cookie", "a=1")]
    stand_in.reply = lambda _: (status, b"as it is", headers)
    url = guard(stand_in.url)
    answer = httpx.post(url + path, json=body)
    assert (answer.status_code, answer.content) == (status, b"as it is")
    assert all(answer.headers[name] == value for name, value in headers)
    assert (stand_in.seen, stand_in.paths) == ([body], [path])
    assert httpx.get(url + "/v1/models").json() == {"data": [{"owned_by": "someone"}]}


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([], "stopped before its answer was done"),
        ([b"<html>\n"], "not this API's"),
        ([b"data: [1]\n\n"], "not this API's"),
        ([b'data: {"choices": [{"delta": {"content": 5}}]}\n\n'], "not this API's"),
        ([b"x" * 3000], "a line of over 2,000 bytes"),
        ([b'data: {"error": {"message": "out of memory"}}\n\n'], "out of memory"),
    ],
)
def test_an_upstream_that_fails_gives_a_clear_error(stand_in, guard, monkeypatch, events, words):
    monkeypatch.setattr(upstream, "LONGEST_LINE", 2000)
    url = guard(stand_in.url) + CHAT
    stand_in.reply = lambda _: (200, iter([word("So"), word(" far"), *events]))
    whole = httpx.post(url, json=ASKED)
    assert whole.status_code == 502 and words in whole.json()["error"]["message"]
    streamed = httpx.post(url, json=ASKED | {"stream": True}).content
    assert streamed.startswith(word("So") + word(" far")) and b"[DONE]" not in streamed
    assert words in json.loads(streamed.split(b"data: ")[-1])["error"]["message"]


def test_a_server_that_will_not_stream_still_answers(stand_in, guard):
    whole = {"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}
    url = guard(stand_in.url)
    stand_in.reply = lambda body: (400, {"error": "no"}) if "stream" in body else (200, whole)
    assert httpx.post(url + CHAT, json=ASKED).json() == whole
    stand_in.reply = lambda _: (200, whole, [("content-type", "application/json")])
    assert httpx.post(url + CHAT, json=ASKED).json() == whole
    assert "unwatched_total 2.0" in httpx.get(url + "/metrics").text


def test_an_upstream_that_is_not_running_is_named_in_each_protocols_form(guard):
    url = guard(f"http://127.0.0.1:{free_port()}")
    answer = httpx.post(url + "/api/chat", json=ASKED)
    assert answer.status_code == 502 and "cannot reach its upstream" in answer.json()["error"]
    assert "cannot reach" in httpx.get(url + "/v1/models").json()["error"]["message"]
    assert "upstream_errors_total 2.0" in httpx.get(url + "/metrics").text


@pytest.mark.parametrize("streams", [False, True])
def test_a_client_that_leaves_stops_the_upstream(stand_in, guard, streams):
    begun = threading.Event()
    stopped = threading.Event()

    def slow():
        try:
            for number in range(2000):
                begun.set()
                yield word(f" w{number}x")
                time.sleep(0.005)
        except GeneratorExit:
            stopped.set()

    stand_in.reply = lambda _: (200, slow())
    body = json.dumps(ASKED | {"stream": streams})
    with socket.create_connection(("127.0.0.1", httpx.URL(guard(stand_in.url)).port)) as client:
        head = f"POST {CHAT} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n\r\n"
        client.sendall((head + body).encode())
        assert begun.wait(10)
    assert stopped.wait(10)


def test_other_sites_and_large_bodies_never_reach_the_upstream(stand_in, guard, monkeypatch):
    monkeypatch.setattr(server, "LARGEST_BODY", 1000)
    url = guard(stand_in.url) + CHAT
    for headers in {"host": "other.example"}, {"origin": "https://other.example"}:
        assert httpx.post(url, json=ASKED, headers=headers).status_code == 403
    large = httpx.post(url, json={"prompt": "a" * 1000})
    assert large.status_code == 413 and "1,000 bytes" in large.text
    assert stand_in.seen == []


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_the_command_imports_no_torch_logs_nothing_and_stops(stand_in):
    stand_in.reply = lambda _: (200, iter([word("A secret answer")]))
    command = [COMMAND[0], "-X", "importtime", *COMMAND[1:], "guard", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*command, "--upstream", stand_in.url], **pipes) as process:
        output = ""
        while not (found := re.search(r"clients (\S+)/v1", output)):
            output += process.stdout.readline()
            assert process.poll() is None
        request = {"messages": [{"role": "user", "content": "A secret prompt"}]}
        httpx.post(found[1] + CHAT, json=request, headers={"authorization": "Bearer secret key"})
        too_long = {"authorization": "Bearer secret key" + "s" * 9000}
        assert httpx.post(found[1] + CHAT, headers=too_long).status_code == 400
        process.send_signal(signal.SIGTERM)
        output += process.stdout.read()
    assert process.returncode == 128 + signal.SIGTERM and stand_in.keys == {"Bearer secret key"}
    assert not re.search(r"\| +torch\n|A secret|secret key|Traceback", output)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--upstream", "localhost:8080"], "--upstream is not an address"),
        (["--upstream", "http://a:b@localhost"], "each client's own key"),
        (["--upstream", "http://localhost:8100"], "cannot share port 8100"),
        (["--upstream", "http://localhost", "--engine", "mine"], "engine cannot be 'mine'"),
    ],
)
def test_a_bad_flag_is_one_line(cli, flags, words):
    outcome = cli("guard", *flags)
    assert outcome.status == 2 and words in outcome.err
