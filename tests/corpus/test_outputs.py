"""No output replaces a file that the command reads."""

import os
import sys
from pathlib import Path

import pytest

import tokenwheel as tw
from support import story
from tokenwheel.store.outputs import check_output

PAGE = Path("site/pages/index.html")


@pytest.fixture(autouse=True)
def _site(save):
    save(PAGE, story())


@pytest.mark.parametrize(
    "name",
    ["site", ".", "site/*", "site/**/*.html", "s*/pages/../pages", "hf:site", "hf:site:default:a"],
)
def test_a_file_of_the_corpus_is_kept_however_it_is_named(name):
    with pytest.raises(tw.InputError, match="also reads"):
        check_output(PAGE, None, name)


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_in_the_corpus_leads_to_the_file(link):
    os.mkdir("chosen")
    link(PAGE.absolute(), "chosen/a.html")
    for output, name in [(PAGE, "chosen"), (Path("chosen/a.html"), "site")]:
        with pytest.raises(tw.InputError, match="also reads"):
            check_output(output, name)


def test_standard_input_may_be_the_file(monkeypatch):
    with PAGE.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(tw.InputError, match="also reads"):
            check_output(PAGE, "-")


def test_a_file_that_is_not_read_may_be_written():
    check_output(Path("site/report.html"), "site")
    check_output(PAGE, "site/**/*.txt", "shakespeare", "hf:org/set", "-")
    assert os.listdir("site") == ["pages"]


def test_train_refuses_before_it_trains(cli):
    told = cli("train", "site", "--steps", 1, "--report", PAGE).err
    assert "also reads" in told
    assert PAGE.read_text("utf-8") == story()
    assert not list(Path().glob("runs/*"))
