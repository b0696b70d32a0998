import subprocess
import sys
import threading
from pathlib import Path

import pytest

import tokenwheel as tw
from tokenwheel import atomic


def test_the_next_write_removes_what_a_killed_one_left(tmp_path):
    killed = (
        "import os, pathlib, sys; from tokenwheel import atomic\n"
        "with atomic.replacing(pathlib.Path(sys.argv[1])) as partial:\n"
        "    partial.write_text('half'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", killed, tmp_path / "a.gguf"], check=False)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["half"]
    with atomic.replacing(tmp_path / "b.gguf") as under_way:
        under_way.write_text("whole")
        atomic.write_whole(tmp_path / "a.gguf", "whole")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["whole", "whole"]


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere an open file can be replaced")
def test_a_file_that_is_held_open_for_a_moment_is_replaced(tmp_path):
    path = tmp_path / "weights"
    path.write_text("old")
    with path.open() as held:
        threading.Timer(0.2, held.close).start()
        atomic.write_whole(path, "new")
    assert path.read_text() == "new"


@pytest.mark.parametrize(("refusals", "expected"), [(2, "new"), (3, "old")])
def test_a_refused_move_is_tried_again_but_not_for_ever(refusals, expected, tmp_path, monkeypatch):
    path = tmp_path / "weights"
    path.write_text("old")
    errors = [PermissionError(13, "Access is denied")] * refusals
    replace = Path.replace

    def reluctant(source, target):
        if errors:
            raise errors.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", reluctant)
    monkeypatch.setattr(atomic, "RETRY_SECONDS", (0, 0))
    if expected == "new":
        atomic.write_whole(path, "new")
    else:
        with pytest.raises(tw.InputError, match="Access is denied"):
            atomic.write_whole(path, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == [expected]
