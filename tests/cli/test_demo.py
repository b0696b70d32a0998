import json
import shutil
from pathlib import Path

import pytest

from support import ROOT, shell_words
from tokenwheel.cli.commands import demo
from tokenwheel.comparison.rows import Row
from tokenwheel.views import terminal
from tokenwheel.views.demo import conclusion


@pytest.fixture(autouse=True)
def _short(monkeypatch):
    monkeypatch.setattr(demo, "MINUTES", 0.05)
    monkeypatch.setattr("tokenwheel.views.demo.TOKENS", 100)
    monkeypatch.setattr(terminal, "PIPE_WIDTH", 80)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).iterdir()}


def test_it_fits_a_screen_and_trains_once_beside_an_older_demo(cli):
    shutil.copytree(ROOT / "tests" / "formats" / "2" / "model", "runs/demo")
    older = contents("runs/demo")
    first, second = cli("demo"), cli("demo")
    assert contents("runs/demo") == older
    assert "runs/demo-2" in first.out and "trained already" in second.out
    assert json.loads(Path("runs/demo-2/tokenwheel.json").read_text())["model_written"]
    recipe = json.loads(Path("runs/demo-2/tokenwheel.json").read_text())["recipe"]
    assert not recipe["copying"] and "must write 100 tokens" in first.out
    assert first.out.partition("2. It")[2] == second.out.partition("2. It")[2]
    lines = (first.out + first.err).splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= 80
    assert "corpus (model-written" in first.out and "human" not in first.out
    assert cli(*shell_words(lines[-3])[1:]).status == 0


def test_a_named_folder_that_holds_another_model_is_refused(cli, folder):
    before = contents(folder)
    outcome = cli("demo", "--out", folder)
    assert outcome.status == 2 and "another --out" in outcome.err
    assert contents(folder) == before


def test_the_conclusion_weighs_loops_and_real_words_together():
    figures = {"cold": (0.6, 1.0), "mild": (0.01, 0.99), "hot": (0.0, 0.86)}
    rows = [
        Row.model_construct(name=name, stuck=stuck, real_words=real)
        for name, (stuck, real) in figures.items()
    ]
    assert conclusion(rows) == (
        "Cold loops in 60% of its texts, and hot makes up 14.0% of its words. "
        "Adding up both faults, none beats mild."
    )
