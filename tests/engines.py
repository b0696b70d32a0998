"""Real engines on loopback with tiny models of ours, and a stand-in that can misbehave."""

import contextlib
import itertools
import json
import os
import shlex
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import gguf
import httpx
import pytest

import tokenwheel as tw
from tokenwheel.cli.main import run
from tokenwheel.guard import retries

ANSWERS = {
    "cat": "<think>\nA cat purrs.\n</think>\nIt says meow.",
    "hen": "<think>\nIs it cluck?" + " Perhaps something else." * 24,  # it never answers
    "cow": "<think>\nA cow lows.\n</think>\nIt says" + " moo" * 60,
}
# Each engine learns from its template that the model thinks, and between which tags.
JINJA_TEMPLATE = """
{%- for m in messages -%}
  {%- set thought = "<think>\\n" + m.reasoning_content + "\\n</think>\\n"
      if m.reasoning_content else "" -%}
  {{- m.role + ": " + thought + m.content + "\\n" -}}
{%- endfor -%}
{{- "assistant:" if add_generation_prompt -}}
"""
GO_TEMPLATE = (
    "{{ range .Messages }}{{ .Role }}: "
    "{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}\n"
    "{{ end }}assistant:"
)
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture(scope="session")
def thinker(_own_cache, tmp_path_factory):
    """A model that thinks about "7. What says the cat", or the hen, or the cow."""
    place = tmp_path_factory.mktemp("thinker")
    records = [
        json.dumps({"text": f"user: {number}. What says the {animal}\nassistant: {answer}"})
        for number in range(100)
        for animal, answer in ANSWERS.items()
    ]
    (place / "a.jsonl").write_text("\n".join(records), "utf-8")
    sizes = {"layers": 1, "width": 64, "context": 128, "batch": 8, "pieces": 340}
    tw.train(place / "a.jsonl", out=place / "m", steps=250, seed=1, **sizes)
    return place / "m"


@pytest.fixture(scope="session")
def ggufs(folder, thinker, tmp_path_factory):
    """A folder with manual.gguf, thinker.gguf and llama.gguf."""
    place = tmp_path_factory.mktemp("ggufs")
    assert run(["export", str(folder), "--gguf", str(place / "manual.gguf")]) == 0
    assert run(["export", str(thinker), "--gguf", str(place / "thinker.gguf")]) == 0
    write_as_llama(place / "manual.gguf", place / "llama.gguf")
    (place / "thinker.jinja").write_text(JINJA_TEMPLATE, "utf-8")
    return place


def write_as_llama(source, target):
    """Without two norms ours is a Llama, though a worse one. Ollama has another runner for it."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, "llama")
    for key, field in reader.fields.items():
        if key.startswith(("qwen3.", "tokenizer.")):
            writer.add_key_value(key.replace("qwen3.", "llama."), field.contents(), *field.types)
    for tensor in reader.tensors:
        if "_q_norm" not in tensor.name and "_k_norm" not in tensor.name:
            writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, health, **options):
    with subprocess.Popen(command, **QUIET, **options) as process:
        try:
            while not answers(health):
                assert process.poll() is None, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            process.terminate()  # so that Ollama stops its runners


def answers(url):
    try:
        return httpx.get(url).status_code == 200
    except httpx.TransportError:
        return False


@pytest.fixture
def llama_with(request):
    """Starts llama-server with these flags, and gives its address."""
    if not shutil.which("llama-server"):
        pytest.skip("llama.cpp is not on PATH")
    place = request.getfixturevalue("ggufs")
    with contextlib.ExitStack() as servers:

        def start(flags):
            port = free_port()
            url = f"http://127.0.0.1:{port}"
            command = shlex.split(f"llama-server --host 127.0.0.1 --port {port} -t 1 {flags}")
            servers.enter_context(running(command, f"{url}/health", cwd=place))
            return url

        yield start


class Ollama:
    def __init__(self, place):
        self.place = place
        self.url = f"http://127.0.0.1:{free_port()}"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(place),
            "OLLAMA_MODELS": str(place / "models"),
            "OLLAMA_HOST": self.url,
            "OLLAMA_NO_CLOUD": "1",
        }

    def create(self, name, file, lines=""):
        modelfile = f"FROM ./{file}\nPARAMETER num_thread 1\n{lines}\n"
        (self.place / "Modelfile").write_text(modelfile, "utf-8")
        command = ["ollama", "create", name]
        subprocess.run(command, cwd=self.place, env=self.environment, check=True, **QUIET)


@pytest.fixture(scope="session")
def ollama(request):
    """Ollama, with the models manual, llama and thinker."""
    if not shutil.which("ollama"):
        pytest.skip("Ollama is not on PATH")
    server = Ollama(request.getfixturevalue("ggufs"))
    # These models count as very fast even on a busy machine, so that the guard cannot hang Ollama.
    patient = mock.patch.multiple(retries, FAST_CHUNKS_A_SECOND=0, SECONDS_TO_END=60)
    with patient, running(["ollama", "serve"], server.url, env=server.environment):
        server.create("manual", "manual.gguf", 'TEMPLATE "Question: {{ .Prompt }} Answer:"')
        server.create("llama", "llama.gguf")
        server.create("thinker", "thinker.gguf", f'TEMPLATE """{GO_TEMPLATE}"""')
        yield server


class StandIn(BaseHTTPRequestHandler):
    """Answers with `server.reply(body)`: a status, a body, and perhaps headers.

    The body is JSON, bytes, or an iterator of the chunks of a stream.
    """

    def do_GET(self):
        self.answer(200, {"data": [{"owned_by": self.server.owner}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.keys.add(self.headers["authorization"])
        self.server.seen.append(body)
        self.server.paths.append(self.path)
        self.answer(*self.server.reply(body))

    def answer(self, status, content, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        with contextlib.suppress(ConnectionError):  # a client that has left
            if isinstance(content, Iterator):
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                for chunk in itertools.chain(content, [b""]):
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                return
            self.end_headers()
            self.wfile.write(content if type(content) is bytes else json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.delenv("TOKENWHEEL_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.owner = "someone"
        server.seen = []
        server.paths = []
        server.keys = set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
