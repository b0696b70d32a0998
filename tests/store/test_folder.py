import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors
import torch

import tokenwheel as tw
from support import COMMAND, ROOT, TINY, TINY_FLAGS
from tokenwheel.store import layout
from tokenwheel.store.reading import read_seen
from tokenwheel.store.writing import FolderWriter, claim

FORMATS = ROOT / "tests" / "formats"
FINISHED = set(layout.PUBLIC_FILES) - {layout.GENERATION_CONFIG}
NEEDED = sorted(FINISHED - {layout.MANIFEST})
posix = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and resource limits")


def test_a_finished_folder_holds_just_these_files_readable_by_the_umask(folder, tmp_path):
    assert {path.name for path in folder.iterdir()} == FINISHED
    (tmp_path / "any").touch()
    assert {path.stat().st_mode for path in folder.iterdir()} == {(tmp_path / "any").stat().st_mode}


@pytest.mark.parametrize("version", range(1, layout.FORMAT_VERSION + 1))
def test_every_released_format_opens_whole_and_resumes(version, tmp_path):
    shutil.copytree(FORMATS / str(version), tmp_path, dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    model = tw.load("model")
    assert (
        tw.generate(model, "The", tw.Sampling(temperature=0), max_new_tokens=12)[0].token_ids
        == expected["greedy"]
    )
    private = "model" if version < 3 else "model.private"
    assert tw.evaluate(model, f"{private}/validation.jsonl").bits_per_byte == pytest.approx(
        expected["bits_per_byte"], abs=1e-4
    )
    resumed = tw.train("story.txt", out="model", resume=True)
    assert not resumed.warnings and not Path(private, layout.RESUME).exists()
    assert resumed.steps == expected["steps"]
    assert resumed.bits_per_byte < expected["bits_per_byte"]
    seen = read_seen(Path("model"))
    if version == 1:
        assert seen is None
    else:
        first_lines = Path("story.txt").read_text("utf-8")[:120]
        assert seen.recited(first_lines)[0][1] > 110 and not seen.recited(first_lines[::-1])
        assert seen.has_word("Zoë") and not seen.has_word("zebra")


@pytest.mark.parametrize(
    ("name", "damage"),
    [(name, "cut short") for name in NEEDED] + [(name, "missing") for name in NEEDED],
)
def test_a_damaged_file_is_named(folder, name, damage):
    path = Path(shutil.copytree(folder, "copy"), name)
    path.unlink() if damage == "missing" else path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(tw.InputError, match=name):
        tw.load("copy")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (layout.MANIFEST, {"format_version": 99}, "format 99.*Upgrade"),
        (layout.CONFIG, {"hidden_size": 10**9}, "does not fit"),
        (layout.CONFIG, {"num_hidden_layers": 1}, "does not fit"),
        (layout.CONFIG, {"head_dim": "x"}, "config.json: damaged"),
    ],
)
def test_a_folder_that_does_not_add_up_is_refused(folder, name, change, message):
    path = Path(shutil.copytree(folder, "copy"), name)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(tw.InputError, match=message):
        tw.load("copy")


def test_a_model_is_replaced_only_when_asked_and_other_files_stay(corpus):
    tw.train(corpus, out="m", steps=2, **TINY)
    Path("m/notes.txt").write_text("mine")
    with pytest.raises(tw.InputError, match="overwrite=True"):
        tw.train(corpus, out="m", steps=2, **TINY)
    with pytest.raises(tw.InputError, match="no such file"):
        tw.train("missing.txt", out="m", overwrite=True)
    assert tw.load("m").network.context == 32
    tw.train(corpus, out="m", steps=2, overwrite=True, **TINY | {"context": 16})
    assert tw.load("m").network.context == 16
    assert set(os.listdir("m")) == {*FINISHED, "notes.txt"}


def test_another_programs_model_is_never_overwritten(corpus):
    Path("config.json").write_text("{}")
    with pytest.raises(tw.InputError, match="did not write"):
        tw.train(corpus, out=".", overwrite=True)
    assert Path("config.json").read_text() == "{}"


def test_two_runs_cannot_write_one_folder(corpus):
    with (
        claim(Path("m"), resume=False, overwrite=False),
        pytest.raises(tw.InputError, match="another run"),
    ):
        tw.train(corpus, out="m", steps=2)


@posix
def test_a_save_that_fails_keeps_the_old_model(corpus):
    tw.train(corpus, out="m", steps=2, **TINY)
    before = tw.generate("m", seed=1)
    limited = ["bash", "-c", 'ulimit -f 60; exec "$@"', "-", *COMMAND]
    arguments = ["train", str(corpus), "--out", "m", "--overwrite", "--steps", "20", *TINY_FLAGS]
    done = subprocess.run([*limited, *arguments], capture_output=True, text=True)
    assert done.returncode == 2
    assert "safetensors: cannot be written (File too large)" in done.stderr.splitlines()[-1]
    assert tw.generate("m", seed=1) == before
    assert not list(Path().rglob("*.partial"))


@posix
def test_killed_at_any_moment_the_folder_is_whole_or_has_no_model_yet(corpus):
    script = Path(__file__).with_name("kill_runs.py")
    environment = os.environ | {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    subprocess.run([sys.executable, script, corpus, json.dumps(TINY)], check=True, env=environment)
    old, new = (tw.generate(name, seed=1, max_new_tokens=20) for name in ("old", "unbroken"))
    held_out = {"old": tw.load("old").held_out, "new": tw.load("unbroken").held_out}
    assert [] != held_out["old"] != held_out["new"]
    outcomes = []
    refusals = set()
    for killed in sorted(Path().glob("killed-*[0-9]")):
        replacing = "replacing" in killed.name
        try:
            text = tw.generate(killed, seed=1, max_new_tokens=20)
            outcomes.append("old" if text == old else "new" if text == new else "partly trained")
            assert tw.load(killed).held_out == held_out.get(outcomes[-1], held_out["new"])
        except tw.InputError as error:
            outcomes.append("none" if "no model yet" in str(error) else str(error))
        if outcomes[-1] == "old":  # then the folder shows nothing of the new model
            assert set(os.listdir(killed)) - {layout.LOCK} == FINISHED
        assert outcomes[-1] in (("old", "new") if replacing else ("none", "partly trained", "new"))
        try:
            tw.train(out=killed, resume=True)
        except tw.InputError as error:
            refusals.add((outcomes[-1], str(error).split("; ")[1].split(",")[0].split(".")[0]))
            if outcomes[-1] != "new":
                tw.train(corpus, out=killed, overwrite=True, steps=10, **TINY)
        assert tw.generate(killed, seed=1, max_new_tokens=20) == new
        for place in (killed, f"{killed}.private"):
            assert not {layout.STAGED, layout.READY, layout.RESUME} & set(os.listdir(place))
        assert tw.load(killed).held_out == held_out["new"]
    assert ("old", "it holds the old model") in refusals
    assert "partly trained" not in {outcome for outcome, _ in refusals}
    assert len(outcomes) >= 50
    assert set(outcomes) == {"old", "new", "none", "partly trained"}


def test_a_replacement_that_fails_at_the_last_moment_resumes(corpus, monkeypatch):
    def refuse(*_):
        raise PermissionError

    tw.train(corpus, out="m", steps=2, **TINY | {"context": 16})
    with monkeypatch.context() as patch:
        patch.setattr("tokenwheel.store.overwriting.move", refuse)
        with pytest.raises(tw.InputError, match="cannot be written"):
            tw.train(corpus, out="m", steps=20, overwrite=True, **TINY)
    assert tw.load("m").network.context == 16
    assert tw.train(out="m", resume=True).steps == 20
    assert tw.load("m").network.context == 32


def test_the_same_weights_give_the_same_file(model):
    writer = FolderWriter(Path(), Path(), Path())
    files = set()
    for _ in range(12):
        writer.save_weights({"weight": torch.ones(2)}, model.tokenizer)
        files.add(Path(layout.WEIGHTS).read_bytes())
    assert len(files) == 1


def test_the_weights_name_their_tokenizer(folder, model):
    with safetensors.safe_open(folder / layout.WEIGHTS, "np") as file:
        stored = file.metadata()["tokenizer_sha256"]
    assert stored == hashlib.sha256(b"\0".join(model.tokenizer.pieces)).hexdigest()


def test_the_folder_knows_its_documents_after_the_corpus_is_gone(corpus):
    lines = corpus.read_text("utf-8").splitlines()
    tw.train(corpus, out="m", lines=True, steps=1, **TINY)
    corpus.unlink()
    seen = read_seen(Path("m"))
    assert all(map(seen.is_document, lines)) and not seen.is_document(lines[0][:-1])
    Path("m.private", layout.SEEN).write_bytes(Path("m.private", layout.SEEN).read_bytes()[:100])
    with pytest.raises(tw.InputError, match=r"seen\.npz: damaged"):
        read_seen(Path("m"))


def test_resuming_in_the_wrong_folder_says_how_to_name_the_right_one():
    with pytest.raises(tw.InputError, match=r"no run was saved there\. Name the run's folder with"):
        tw.train(out="m", resume=True)
