import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torch

import tokenwheel as tw
from support import COMMAND, ROOT, TINY, TINY_FLAGS, story
from tokenwheel.training import batches

NOISY = TINY | {"dropout": 0.2, "split_pieces": 0.1, "early_context": 16}
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
posix = pytest.mark.skipif(sys.platform != "linux", reason="sends POSIX signals")


class StopAt(tw.Progress):
    def __init__(self, fraction):
        self.fraction = fraction

    def advance(self, task, done, total, detail=""):
        if task == "Training" and done >= self.fraction:
            signal.raise_signal(signal.SIGINT)


def stopped_at(fraction, *data, **arguments):
    with pytest.raises(KeyboardInterrupt):
        tw.train(*data, out="m", progress=StopAt(fraction), **arguments)


def weights(folder):
    return safetensors.torch.load_file(f"{folder}/model.safetensors")


def wait_for(path, process):
    while not Path(path).exists():
        assert process.poll() is None
        time.sleep(0.01)


@pytest.mark.parametrize("kernels", ["0", "1"])
def test_a_resumed_run_ends_bit_for_bit_as_an_unbroken_one(corpus, kernels, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", kernels)
    tw.train(corpus, out="whole", steps=60, **NOISY)
    stopped_at(0.03, corpus, steps=60, **NOISY)
    assert tw.evaluate("m", corpus).bits_per_byte < 8
    stopped_at(0.75, corpus, resume=True, steps=60, **NOISY)
    assert tw.train(out="m", resume=True).steps == 60
    torch.testing.assert_close(weights("m"), weights("whole"), rtol=0, atol=0)
    assert not Path("m.private/resume.safetensors").exists()


def test_a_timed_run_resumes_with_the_time_that_was_left(corpus, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 10)  # each look at the clock
    stopped_at(0.5, corpus, minutes=1, max_passes=10**6, **TINY)
    started = time.monotonic()
    trained = tw.train(corpus, out="m", resume=True)
    assert time.monotonic() - started == pytest.approx(30, abs=3)
    assert trained.seconds == pytest.approx(60, abs=3)


def test_a_changed_recipe_or_corpus_is_refused_with_the_difference(corpus):
    stopped_at(0.1, corpus, steps=30, **TINY)
    with pytest.raises(tw.InputError, match="resume=True"):
        tw.train(corpus, out="m", steps=30)
    with pytest.raises(tw.InputError, match="steps was 30 and is now 40"):
        tw.train(corpus, out="m", resume=True, steps=40)
    size = len(story().encode())  # on Windows the file is longer, by its line ends
    corpus.write_text(story() + "More.\n", "utf-8")
    with pytest.raises(tw.InputError, match=f"bytes was {size} and is now {size + 6}"):
        tw.train(corpus, out="m", resume=True)


@pytest.mark.parametrize("pieces", [300, 290])
def test_another_models_tokenizer_is_refused(corpus, pieces):
    stopped_at(0.1, corpus, steps=30, **TINY)
    tw.train(out="other", steps=1, **TINY | {"pieces": pieces})
    shutil.copy("other/tokenizer.json", "m")
    with pytest.raises(tw.InputError, match=r"tokenizer\.json: not the tokenizer that this run"):
        tw.train(out="m", resume=True)


def test_a_stopped_replacement_leaves_the_old_model_until_it_is_resumed(corpus):
    tw.train(corpus, out="m", steps=2, **TINY | {"context": 16})
    stopped_at(0.5, corpus, overwrite=True, steps=20, **TINY)
    assert tw.load("m").network.context == 16
    tw.train(out="m", resume=True)
    assert tw.load("m").network.context == 32


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_a_command_that_resumes(corpus, number, cli):
    command = [*COMMAND, "train", str(corpus), "--out", "my model", "--steps", "600", *TINY_FLAGS]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    wait_for("my model/model.safetensors", process)
    process.send_signal(number)
    printed = process.communicate()[1]
    assert process.returncode == 128 + number and "Traceback" not in printed
    assert cli(*shlex.split(printed.splitlines()[-1])[1:], "--json").json["steps"] == 600


def test_accumulating_changes_nothing(corpus):
    for parts in (1, 3):
        tw.train(corpus, out=str(parts), steps=8, accumulate=parts, **NOISY)
    torch.testing.assert_close(weights("3"), weights("1"), rtol=0, atol=2e-4)


def launch(corpus, launcher, *more, script=ROOT / "train.py", **options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = options.pop("port", probe.getsockname()[1])
    meeting = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    flags = ["--out", "m", "--json", "--dropout", "0.2", *TINY_FLAGS, *more]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | options
    command = [*TORCHRUN, *launcher, *meeting, str(script), str(corpus), *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, env=environment), port


AS_IF_LARGE = """
import sys
from tokenwheel.cli.main import run
from tokenwheel.tokens import token_file

token_file.CACHED_FROM = 0
sys.exit(run(["train", *sys.argv[1:]]))
"""


@posix
def test_two_machines_match_one_process_with_the_same_batch(corpus, tmp_path):
    tw.train(corpus, out="one", steps=8, dropout=0.2, **TINY)
    flags = "--steps", "8", "--accumulate", "2"
    Path("large.py").write_text(AS_IF_LARGE)
    leader, port = launch(corpus, ["--nnodes=2", "--node-rank=0"], *flags, script="large.py")
    # The second has neither the corpus nor the cache, and no compiler.
    apart = {"TOKENWHEEL_CACHE": str(tmp_path / "other"), "TOKENWHEEL_KERNELS": "0"}
    other, _ = launch("absent.txt", ["--nnodes=2", "--node-rank=1"], *flags, port=port, **apart)
    assert json.loads(leader.communicate(timeout=120)[0])["steps"] == 8
    assert other.communicate(timeout=120)[0] == b""
    assert len(list(tmp_path.glob("other/tokens/*.uint16"))) == 1
    assert (leader.returncode, other.returncode) == (0, 0)
    torch.testing.assert_close(weights("m"), weights("one"), rtol=0, atol=2e-4)


@posix
def test_a_run_resumes_after_a_rank_is_killed(corpus):
    launcher, _ = launch(corpus, ["--nproc-per-node=2"], "--steps", "400")
    wait_for("m/model.safetensors", launcher)
    workers = psutil.Process(launcher.pid).children()
    next(worker for worker in workers if worker.environ()["RANK"] == "1").kill()
    launcher.communicate(timeout=120)
    assert launcher.returncode != 0
    assert tw.load("m").parameters > 0
    again, _ = launch(corpus, ["--nproc-per-node=2"], "--resume")
    assert json.loads(again.communicate(timeout=120)[0])["steps"] == 400


LIST_THREADS = f"""
import os, pathlib, signal, sys
import tokenwheel as tw

def note_threads(moment):
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    pathlib.Path(moment + os.environ["RANK"]).write_text("".join(names))

class Watch(tw.Progress):
    def advance(self, task, done, total, detail=""):
        if task == "Training":
            note_threads("during")
            if os.environ["ENDING"] == "stopped":
                signal.raise_signal(signal.SIGINT)

try:
    tw.train(sys.argv[1], out="m", steps=8, progress=Watch(), **{TINY})
    note_threads("finished")
except KeyboardInterrupt:
    note_threads("stopped")
"""


@posix
@pytest.mark.parametrize("ending", ["finished", "stopped"])
def test_no_thread_of_the_team_outlives_a_run(corpus, ending):
    """One that is still there while Python exits aborts the process, now and then."""
    Path("threads.py").write_text(LIST_THREADS)
    launcher, _ = launch(corpus, ["--nproc-per-node=2"], script="threads.py", ENDING=ending)
    launcher.communicate(timeout=120)
    assert "gloo" in Path("during0").read_text()
    assert "gloo" not in Path(f"{ending}0").read_text() + Path(f"{ending}1").read_text()


def test_an_old_run_goes_on_with_todays_text_but_without_its_held_out_text(monkeypatch):
    """The first release began `run` on 'corpus/*', whose markup it read as text."""
    shutil.copytree(ROOT / "tests/formats/1-markup", ".", dirs_exist_ok=True)
    Path("corpus/headless.csv").unlink()
    held_out = tw.load("run").held_out
    assert held_out[0] in Path("corpus/book.txt").read_text("utf-8")
    Path("other.txt").write_text(story(), "utf-8")
    with pytest.raises(tw.InputError, match="corpus has changed"):
        tw.train("other.txt", out="run", resume=True)
    read = []
    windows = batches.windows
    monkeypatch.setattr(batches, "windows", lambda *a: read.append(a[0]) or windows(*a))
    trained = tw.train(out="run", resume=True)
    assert trained.steps == 8 and "other text" in trained.warnings[0]
    model = tw.load("run")
    text = model.text_of(read[0])
    assert model.held_out == held_out
    assert "On day 8 " in text and "Good morning" in text
    assert not any(line in text for line in held_out[0].splitlines())
