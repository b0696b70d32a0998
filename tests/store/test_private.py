"""A model's folder can be shared. What shows its text lies beside it, for its owner alone."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

import pytest

import tokenwheel as tw
from support import ROOT, TINY, story
from tokenwheel.store import layout
from tokenwheel.tokens import seen, token_file

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has other permissions")


def trained(data, out="m", **more):
    return tw.train(data, out=out, steps=2, **TINY | more)


def test_the_folder_shows_no_text_number_or_path():
    text = story() + "Ring Ermintrude on 4155550199.\n" * 12
    Path("diary.txt").write_text(text, "utf-8", newline="")
    trained(Path("diary.txt").absolute(), pieces=1024)
    shared = b"".join(path.read_bytes() for path in Path("m").iterdir())
    lines = tw.load("m").held_out[0].splitlines()
    digest = hashlib.sha256(f"{text}\0".encode()).hexdigest()
    assert digest in Path("m.private", layout.PRIVATE_MANIFEST).read_text()
    for secret in [*lines, "5550199", "diary", digest]:
        assert secret.encode() not in shared


@posix
def test_the_private_folder_is_its_owners_alone(corpus):
    for overwrite in (False, True):
        trained(corpus, overwrite=overwrite)
        private = Path("m.private")
        assert {path.name for path in private.iterdir()} == set(layout.PRIVATE_FILES[:-1])
        assert not any(path.stat().st_mode & 0o077 for path in (private, *private.iterdir()))


def test_a_model_works_without_it(folder, model, cli):
    shutil.copytree(folder, "shared")
    texts = [tw.generate(each, "The", seed=1)[0].text for each in ("shared", model)]
    assert texts[0] == texts[1]
    assert cli("compare", "shared", "--max-prompts", 2, "--max-new-tokens", 8).status == 0
    with pytest.raises(tw.InputError, match=r"shared\.private is missing"):
        tw.train(out="shared", resume=True)


@posix
def test_it_is_found_however_the_model_is_named(folder, model, monkeypatch):
    Path("latest").symlink_to(folder)
    assert tw.load("latest").held_out == model.held_out != []
    monkeypatch.chdir(folder)
    assert tw.load(".").held_out == model.held_out


def test_another_models_is_ignored(corpus, folder):
    trained(corpus)
    shutil.rmtree("m")
    shutil.copytree(folder, "m")
    assert not tw.load("m").held_out and tw.load("m").seen is None


def test_a_folder_of_the_users_own_by_that_name_is_left_alone(corpus):
    Path("m.private").mkdir()
    Path("m.private/validation.jsonl").write_text("mine")
    with pytest.raises(tw.InputError, match="did not write"):
        trained(corpus, overwrite=True)
    assert Path("m.private/validation.jsonl").read_text() == "mine"


def test_replacing_an_older_folder_takes_its_private_files_out(corpus):
    shutil.copytree(ROOT / "tests/formats/2/model", "m")
    trained(corpus, overwrite=True)
    assert set(os.listdir("m")) < set(layout.PUBLIC_FILES)
    assert tw.load("m").held_out[0] in story()


def test_no_run_reads_or_replaces_it_unasked(corpus):
    before = tw.train(".", preview=True).bytes
    trained(".", out="runs/m")
    assert tw.train(".", preview=True).bytes == before
    with pytest.raises(tw.InputError, match="would replace it"):
        trained("runs/m.private/validation.jsonl", out="runs/m", overwrite=True)


@posix
def test_the_cache_keeps_only_a_large_corpus_and_for_its_owner_alone(corpus, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_CACHE", "cache")
    Path("cache/tokens").mkdir(0o755, parents=True)
    trained(corpus, out="small")
    assert not os.listdir("cache/tokens")
    monkeypatch.setattr(token_file, "CACHED_FROM", 1000)
    trained(corpus, out="large")
    (cached,) = Path("cache/tokens").iterdir()
    assert not (cached.stat().st_mode | cached.parent.stat().st_mode) & 0o077
    assert Path("small", layout.WEIGHTS).read_bytes() == Path("large", layout.WEIGHTS).read_bytes()


@pytest.mark.parametrize(
    ("limit", "warning"),
    [("MAX_WINDOWS", "passages under"), ("MAX_DOCUMENTS", "20 doc"), ("MAX_WORDS", "20 different")],
)
def test_a_full_record_is_reported(corpus, monkeypatch, limit, warning):
    monkeypatch.setattr(seen, limit, 20)
    assert warning in " ".join(trained(corpus, lines=True).warnings)
