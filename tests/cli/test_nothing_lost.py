"""Pipes that close, outputs in the wrong place, and flags given twice."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tokenwheel as tw
from support import COMMAND, TINY, TINY_FLAGS, Notices, story

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and a terminal")


def with_nobody_reading(*arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        return subprocess.run(
            [*COMMAND, *map(str, arguments)], stdout=closed, stderr=closed
        ).returncode


def test_work_is_finished_or_fails_when_its_reader_leaves(corpus):
    assert with_nobody_reading("train", corpus, "--out", "m", "--steps", 5, *TINY_FLAGS) == 0
    assert with_nobody_reading("compare", "m", "--report", "r.html", "--csv", "r.csv") == 0
    assert Path("r.html").exists() and Path("r.csv").exists()
    assert with_nobody_reading("demo") == 141


@pytest.mark.parametrize(
    "command",
    [
        "export m --gguf m/model.safetensors",
        "compare m --report m/config.json",
        "compare m --csv link/tokenizer.json",
        "reinforce m --report m.private/validation.jsonl",
        "compare m --strategy custom=mine.py:f --csv mine.py",
        "train mine.py --report mine.py",
        "train --steps 1 --report mine.py",
        "loops --report mine.py m.private/validation.jsonl",
        "compare m --csv mine.py",
        "export m --gguf mine.py",
        "train m.private/validation.jsonl --out m --overwrite",
    ],
)
def test_no_output_replaces_an_input_or_a_file_of_another_kind(cli, folder, command):
    shutil.copytree(folder, "m")
    shutil.copytree(f"{folder}.private", "m.private")
    shutil.copytree(folder, "link")
    Path("mine.py").write_text("def f(scores, ids):\n    return scores\n")
    before = {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}
    outcome = cli(*command.split())
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()} == before


def test_an_earlier_report_or_an_empty_file_is_replaced(cli, corpus):
    for name, content in {"old.HTML": "earlier", "temporary": ""}.items():
        Path(name).write_text(content)
        assert cli("loops", corpus, "--report", name).status == 0
        assert "<html" in Path(name).read_text("utf-8")


def test_a_flag_given_twice_is_refused_where_it_would_drop_data(cli):
    twice = cli("train", "a.csv", "--text-column", "a", "--text-column=b")
    assert twice.status == 2 and "--text-column is given twice, as 'a' and 'b'" in twice.err
    overridden = cli("wheel", "a=1", "--top-k", 1, "--top-k", 2, "--json")
    assert overridden.json["settings"]["top_k"] == 2 and "The last one counts" in overridden.err


@pytest.mark.parametrize("pasted", ["Once upon a time " * 30, "Once upon\na time"])
def test_a_pasted_paragraph_as_model(cli, pasted):
    outcome = cli("generate", pasted)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1) and "this is text" in outcome.err


@linux
def test_a_full_disk_is_one_line(folder):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "generate", folder], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and b"No space left" in done.stderr.splitlines()[-1]


@linux
def test_waiting_on_a_terminal_gives_a_hint(folder):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b"The\n\x04\x04")
    command = [*COMMAND, "generate", folder, "--prompt-file", "-"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, timeout=60)
    assert done.returncode == 0 and b"Ctrl-D" in done.stderr


def test_bare_scores_get_a_hint(cli):
    assert "Give each score a name" in cli("wheel", 3, 2, -1).err


def test_in_python_messages_name_arguments(folder, corpus):
    with pytest.raises(tw.InputError, match="Give overwrite=True to replace it, or another out=…"):
        tw.train(corpus, out=folder)
    Path("latin.txt").write_bytes("café ".encode("latin-1") * 200)
    with pytest.raises(tw.InputError, match="give encoding=… with its encoding"):
        tw.train("latin.txt")


@pytest.mark.parametrize(
    "command",
    [
        "train {0}/a.txt --steps 1 --layers 1 --width 32 --remove 07700900123",
        "loops {0}/a.txt {0}/m/../a.txt --remove=07700900123",
        "compare --texts {0}/a.txt --remove 07700900123",
        "calibrate {0}/m --text={0}/a.txt",
        "reinforce {0}/m --copies 2",
    ],
)
def test_a_report_holds_no_folder_and_no_removed_text(cli, folder, tmp_path_factory, command):
    place = tmp_path_factory.mktemp("whereabouts")
    (place / "a.txt").write_text(story(40) + "Call 07700900123.\n" + "Go round. " * 60, "utf-8")
    shutil.copytree(folder, place / "m")
    outcome = cli(*(word.format(place) for word in command.split()), "--report", "r.html")
    assert outcome.status == 0, outcome.err
    assert not re.search("whereabouts|07700900123", Path("r.html").read_text("utf-8"))


def test_the_private_folder_of_a_model_that_has_gone_is_set_aside(cli, corpus):
    tw.train(corpus, out="runs/m", steps=1, **TINY)
    held_out = tw.load("runs/m").held_out
    Path("runs/m").rename("moved")
    notices = Notices()
    tw.train(corpus, out="runs/m", steps=1, progress=notices, **TINY)
    (kept,) = Path("runs").glob("m.*.private")
    assert kept.name in notices.text
    kept.rename("moved.private")
    assert tw.load("moved").held_out == held_out


def test_a_glob_does_not_reach_into_a_models_folders(corpus):
    tw.train(corpus, out="runs/m", steps=1, **TINY)
    assert tw.train("**/*.*", preview=True).bytes == tw.train(corpus, preview=True).bytes
