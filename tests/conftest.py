import json
import random
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import httpx
import hypothesis
import pytest

import tokenwheel as tw
from support import TINY, story
from tokenwheel.cli.main import run
from tokenwheel.decoding import seeds
from tokenwheel.listening import address_of, listen
from tokenwheel.web import server

pytest_plugins = ["engines"]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKENWHEEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _repeatable_seeds(monkeypatch):
    """A call with no seed still draws a new one, but the same ones in every run of a test."""
    monkeypatch.setattr(seeds, "secrets", SimpleNamespace(randbits=random.Random(0).getrandbits))


@pytest.fixture(scope="session")
def folder(_own_cache, tmp_path_factory):
    """A small model of Python's manual."""
    out = tmp_path_factory.mktemp("models") / "manual"
    tw.train("manual", out=out, steps=250, layers=2, width=64, context=64, batch=16, seed=1)
    return out


@pytest.fixture(scope="session")
def model(folder):
    return tw.load(folder)


@pytest.fixture(scope="session")
def distilgpt2():
    try:
        return tw.load("distilbert/distilgpt2")
    except tw.InputError as error:
        if "Hugging Face gave no model" not in str(error):
            raise
        pytest.skip("distilgpt2 cannot be downloaded")


@pytest.fixture
def corpus(tmp_path):
    path = tmp_path / "story.txt"
    path.write_text(story(), "utf-8")
    return path


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def llama_server(folder, tmp_path_factory):
    """The address of llama.cpp's server, with our small model."""
    if not shutil.which("llama-server"):
        pytest.skip("llama.cpp is not on PATH")
    gguf = tmp_path_factory.mktemp("gguf") / "model.gguf"
    assert run(["export", str(folder), "--gguf", str(gguf)]) == 0
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -t 1 -np 2 -c 512 -ctk f32 -ctv f32 -fa off".split()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["llama-server", "-m", gguf, *flags], **quiet) as process:
        address = f"http://127.0.0.1:{port}"
        try:
            while not _is_ready(address):
                assert process.poll() is None
                time.sleep(0.05)
            yield address
        finally:
            process.kill()


def _is_ready(address):
    try:
        return httpx.get(f"{address}/health").status_code == 200
    except httpx.TransportError:
        return False


@contextmanager
def serving(model, *options):
    with listen("127.0.0.1", 0) as listener:
        running = server.configured(server.create_app(model, *options))
        thread = threading.Thread(target=running.run, args=([listener],))
        address = address_of(listener)
        thread.start()
        try:
            yield address
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def address(model):
    with serving(model) as url:
        yield url


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(serving(*arguments))


@pytest.fixture(scope="session")
def lines(_own_cache, tmp_path_factory):
    """A small model of short documents."""
    place = tmp_path_factory.mktemp("lines")
    (place / "a.txt").write_text(story(600), "utf-8")
    tw.train(place / "a.txt", out=place / "m", lines=True, steps=150, **TINY | {"context": 64})
    return place / "m"
