"""An edit to a file that a learner reads shows in what the product does."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import tokenwheel as tw
from support import COMMAND, ROOT, random_network
from tokenwheel import textbook
from tokenwheel.network.shape import Shape
from tokenwheel.training import step
from tokenwheel.training.gpt import objective


def test_the_digests_are_up_to_date():
    """Copy the new digest to textbook.TESTED. The other tests then check the fast stand-ins."""
    assert {name: textbook.digest_of(name) for name in textbook.TESTED} == textbook.TESTED


@pytest.mark.parametrize(
    ("name", "function"), [("samplers", "top_p"), ("draw", "draw"), ("generate", "generate")]
)
def test_an_edited_decoder_is_the_one_that_runs(name, function, tmp_path):
    package = Path(shutil.copytree(Path(tw.__file__).parent, tmp_path / "tokenwheel"))
    with open(package / "decoding" / f"{name}.py", "a", encoding="utf-8") as source:
        source.write(f"\n\ndef {function}(*_):\n    raise SystemExit(42)\n")
    command = [*COMMAND, "generate", ROOT / "tests/formats/1/model", "--top-p", "0.9"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 42


def test_an_edited_loss_is_the_one_that_trains(monkeypatch, caplog):
    network = random_network(Shape(61, 8, 1, 32, 32))
    assert objective.Objective(network).kernel is not None
    monkeypatch.setattr(objective, "next_token_losses", lambda *x: step.next_token_losses(*x) ** 2)
    assert objective.Objective(network).kernel is None
    assert "step.py's loss has been changed" in caplog.text
