import hashlib
import http.server
import threading
from pathlib import Path

import pytest

import tokenwheel as tw
from support import SHARED, TINY, needs_shared, story
from tokenwheel.corpus.builtin import downloads, manual


@pytest.fixture
def host(monkeypatch, tmp_path):
    """Puts a local server in a download's place. It gives each answer once; the last is right."""
    waiting = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if not waiting:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(waiting.pop(0))

    def offer(name, *answers):
        waiting.extend(answers)
        url = f"http://127.0.0.1:{server.server_port}/"
        right = answers[-1]
        download = downloads.Download(url, len(right), hashlib.sha256(right).hexdigest())
        monkeypatch.setattr(downloads, name, download)

    monkeypatch.setenv("TOKENWHEEL_CACHE", str(tmp_path / "cache"))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield offer
        server.shutdown()


def test_a_download_is_checked_and_fetched_once(host, tmp_path):
    host("SHAKESPEARE", b"a captive portal", b"To be.\n")
    with pytest.raises(tw.InputError, match="shakespeare: the download has the wrong checksum"):
        tw.train("shakespeare", preview=True)
    assert downloads.shakespeare() == "To be.\n"
    assert tw.train("shakespeare", preview=True).documents == 1
    Path(tmp_path, "cache/corpora/shakespeare.txt").write_text("damaged")
    with pytest.raises(tw.InputError, match="no download"):
        tw.train("shakespeare", preview=True)


@needs_shared
def test_the_size_and_checksum_are_tiny_shakespeares():
    content = (SHARED / "tinyshakespeare.txt").read_bytes()
    assert len(content) == downloads.SHAKESPEARE.size
    assert downloads.SHAKESPEARE.matches(content)


def test_tinystories_loses_its_broken_start_and_counts_as_model_written(host):
    stories = f"{story(20)}<|endoftext|>\n" * 5
    host("TINYSTORIES", f"u don't have to be scared.\n<|endoftext|>\n{stories}".encode())
    assert downloads.tinystories() == stories
    tw.train("tinystories", steps=1, **TINY)
    assert tw.load("runs/tinystories").model_written


def test_a_users_file_comes_before_a_built_in_name():
    Path("tinystories").write_text(story(), "utf-8")
    tw.train("tinystories", steps=1, **TINY)
    assert not tw.load("runs/tinystories").model_written


@pytest.mark.parametrize("name", ["stories", "manual"])
def test_the_encoding_of_the_users_files_does_not_apply_to_a_built_in_corpus(name):
    assert tw.train(name, encoding="utf-16le", preview=True) == tw.train(name, preview=True)


def test_the_manual_is_unwrapped_prose_without_repeats():
    lines = manual.prose().splitlines()
    assert len(lines) == len(set(lines)) > 1000
    assert not [line for line in lines if "::=" in line or ">>>" in line or "+--" in line]
    assert any(
        line.startswith("Assignment statements are used") and line.endswith("objects:")
        for line in lines
    )
