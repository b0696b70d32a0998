"""--overwrite shows nothing of the new model until it ends, and deletes only the old model."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import pytest

import tokenwheel as tw
from support import ROOT, TINY, Notices, story
from tokenwheel.errors import Interrupted
from tokenwheel.store import layout, overwriting, writing

FORMATS = ROOT / "tests" / "formats"


class StopHalfway(tw.Progress):
    def advance(self, task, done, total, detail=""):
        if task == "Training" and done >= 0.5:
            signal.raise_signal(signal.SIGINT)


def trained(data, out="m", **more):
    return tw.train(data, out=out, steps=8, **TINY | more)


def stopped_replacement(data, **more):
    """Returns where the model so far is said to be."""
    with pytest.raises(Interrupted) as stop:
        trained(data, overwrite=True, progress=StopHalfway(), **more)
    return stop.value.saved


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_stopped_replacement_leaves_the_shared_folder_as_it_was(corpus):
    trained(corpus, context=16)
    before = contents("m")
    so_far = tw.load(stopped_replacement(corpus))
    assert contents("m") == before and set(os.listdir("m")) == before.keys()
    assert so_far.network.context == 32 and so_far.held_out
    tw.train(out="m", resume=True)
    assert tw.load("m").network.context == 32
    assert set(os.listdir("m.private")) == set(layout.PRIVATE_FILES) - {layout.RESUME}


def test_a_replacement_that_the_third_release_stopped_resumes():
    shutil.copytree(FORMATS / "3-replacing", ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_text())
    assert tw.load("model").network.context == 16
    held_out = tw.load("model/.staged").held_out
    with pytest.raises(tw.InputError, match="unfinished run"):
        trained("story.txt", out="model")
    assert set(os.listdir("model")) == layout.EVERY_MODELS_FILES
    resumed = tw.train(out="model", resume=True)
    assert resumed.steps == expected["steps"] and not resumed.warnings
    assert resumed.bits_per_byte == pytest.approx(expected["bits_per_byte"], abs=1e-3)
    assert tw.load("model").network.context == 32
    assert tw.load("model").held_out == held_out != []


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_replacement_that_an_older_release_stopped_resumes(version):
    shutil.copytree(FORMATS / version, ".", dirs_exist_ok=True)
    shutil.copytree(FORMATS / version / "model", "model/.staged")
    Path("model", layout.RESUME).unlink()
    assert tw.train("story.txt", out="model", resume=True).steps == 50
    assert tw.load("model").held_out and not list(Path().rglob(layout.STAGED))


def test_a_run_of_the_third_release_goes_on_if_its_files_now_give_other_text():
    shutil.copytree(FORMATS / "3", ".", dirs_exist_ok=True)
    Path("story.txt").write_bytes(Path("story.txt").read_bytes() + b"More.\n")
    assert "other text" in tw.train(out="model", resume=True).warnings[0]


def test_the_model_may_be_on_another_disk_than_its_private_folder(corpus, monkeypatch):
    def move(source, target):
        if ("m.private" in source.parts) != ("m.private" in target.parts):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        return source.replace(target)

    monkeypatch.setattr(overwriting, "move", move)
    trained(corpus, context=16)
    trained(corpus, overwrite=True)
    assert tw.load("m").network.context == 32 and tw.load("m").held_out
    assert set(os.listdir("m")) == layout.EVERY_MODELS_FILES


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("moved_to", ["kept", "far/kept"])
def test_the_private_folder_of_a_model_that_was_moved_is_kept(corpus, moved_to, overwrite):
    trained(corpus, lines=True)
    before = contents("m.private")
    os.renames("m", moved_to)
    notices = Notices()
    trained(corpus, overwrite=overwrite, progress=notices)
    (kept,) = Path().glob("m.*.private")
    assert contents(kept) == before and kept.name in notices.text


def test_it_is_kept_when_a_third_model_has_taken_the_name(corpus, folder):
    trained(corpus)
    before = contents("m.private")
    os.rename("m", "kept")
    shutil.copytree(folder, "m")
    trained(corpus, overwrite=True)
    assert [contents(path) for path in Path().glob("m.*.private")] == [before]


@pytest.mark.parametrize("name_is_taken", [False, True])
def test_a_stopped_replacement_replaces_no_other_model(corpus, folder, name_is_taken):
    trained(corpus)
    stopped_replacement(corpus)
    before = contents("m.private")
    os.rename("m", "kept")
    if name_is_taken:
        shutil.copytree(folder, "m")
    with pytest.raises(tw.InputError, match="the model that it was to replace is gone"):
        tw.train(out="m", resume=True)
    assert contents("m.private") == before
    os.rename("m.private", "kept.private")
    assert tw.train(out="kept", resume=True).steps == 8


def test_a_file_put_beside_a_staged_model_stays_private(corpus):
    trained(corpus)
    stopped_replacement(corpus)
    (layout.staged_model(Path("m")) / "diary.txt").write_text("Mine.")
    tw.train(out="m", resume=True)
    assert set(os.listdir("m")) == layout.EVERY_MODELS_FILES
    assert [path.read_text() for path in Path("m.private").rglob("diary.txt")] == ["Mine."]


def test_files_that_the_user_added_stay_whatever_their_names(corpus):
    trained(corpus)
    public = [*layout.PRIVATE_FILES, layout.GENERATION_CONFIG, ".download.partial"]
    mine = [Path("m", name) for name in public]
    mine += [Path("m.private", name) for name in (*layout.PUBLIC_FILES, "notes.txt")]
    for path in mine:
        path.write_text("mine")
    Path(stopped_replacement(corpus), "so-far.gguf").write_text("mine too")
    trained(corpus, overwrite=True)
    assert [path.read_text() for path in mine] == ["mine"] * len(mine)
    assert [path.read_text() for path in Path().rglob("so-far.gguf")] == ["mine too"]
    assert tw.load("m").held_out[0] in story()


def test_a_generation_config_is_replaced_only_if_training_wrote_it(corpus):
    trained(corpus)
    config = Path("m", layout.GENERATION_CONFIG)
    config.write_text("mine")
    with (
        writing.claim(Path("m"), resume=False, overwrite=True) as writer,
        pytest.raises(tw.InputError, match=r"generation_config\.json: in the way"),
    ):
        writer.describe({}, {layout.GENERATION_CONFIG: "{}"}, [], None)
    manifest = Path("m", layout.MANIFEST)
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"base_model": {}}))
    trained(corpus, overwrite=True)
    assert not config.exists()


def test_a_model_with_a_damaged_manifest_can_be_replaced(corpus):
    trained(corpus)
    Path("m", layout.MANIFEST).write_text("{")
    trained(corpus, overwrite=True)
    assert tw.load("m").held_out
