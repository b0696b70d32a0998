import json
from dataclasses import dataclass

import hypothesis
import pytest

import tokenwheel as tw
from support import story
from tokenwheel.cli.main import run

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


@pytest.fixture(scope="session")
def folder(_own_cache, tmp_path_factory):
    """A small model of the built-in corpus."""
    out = tmp_path_factory.mktemp("models") / "manual"
    tw.train(out=out, steps=250, layers=2, width=64, context=64, batch=16, seed=1)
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
