import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tokenwheel as tw
from support import TINY, story
from tokenwheel.corpus.corpus import spool
from tokenwheel.progress import SILENT
from tokenwheel.tokens.token_file import open_tokens, token_file

LINES = story(60).splitlines()
PAIRS = [{"ask": {"q": f"Day {n}? #tag"}, "a": line} for n, line in enumerate(LINES)]
READING = {"template": "{ask.q}\n--\n{a}", "separator": "\n--", "remove": r" #\w+", "records": "a"}
FLAGS = ["--template", r"{ask.q}\n--\n{a}", "--separator", r"\n--", "--remove", r" #\w+"]
EXPECTED = [text for n, line in enumerate(LINES) for text in (f"Day {n}?", line)]


class StopHalfway(tw.Progress):
    def advance(self, task, done, total, detail=""):
        if task == "Training" and done >= 0.5:
            signal.raise_signal(signal.SIGINT)


def corpus_of(folder):
    return json.loads(Path(folder, "tokenwheel.json").read_text())["corpus"]


def test_preview_shows_the_text_and_writes_nothing(cli, save):
    save("a.json", PAIRS)
    assert cli("train", "a.json", *FLAGS, "--preview", "--json").json == {
        "documents": 120,
        "bytes": len("".join(EXPECTED).encode()),
        "first": EXPECTED[:5],
    }
    shown = cli("train", save("a.txt", "Red \x1b[31m alert\n"), "--preview").out
    assert "Red \\x1b[31m alert" in shown and "1 document" in shown
    assert sorted(os.listdir()) == ["a.json", "a.txt"]


def test_preview_uses_the_chat_template_of_the_model_to_start_from(folder, save):
    save("a.jsonl", [{"conversations": [{"from": "human", "value": "Hi"}]}])
    assert tw.train("a.jsonl", from_model=folder, preview=True).first == ["user: Hi"]
    shutil.copytree(folder, "chat", ignore=shutil.ignore_patterns("tokenwheel.json"))
    save("chat/chat_template.jinja", "{% for m in messages %}<{{m.role}}>{{m.content}}{% endfor %}")
    assert tw.train("a.jsonl", from_model="chat", preview=True).first == ["<user>Hi"]


def test_preview_loads_no_heavy_library(save):
    code = "import sys, tokenwheel as t; t.train('a.txt', preview=True); print(*sys.modules)"
    save("a.txt", "Words.")
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "lxml", "pyarrow", "datasets", "regex"} & set(loaded)


def test_notices_are_told_when_max_bytes_ends_the_reading(save, told):
    save("d/a.png", b"\0")
    save("d/b.txt", story())
    assert tw.train("d", preview=True, max_bytes=100, progress=told).bytes == 100
    assert "Skipped d/a.png" in told.text


def test_eval_reads_as_train_does(cli, folder, save):
    save("a.zip", {"a.json": json.dumps(PAIRS)})
    plain = cli("eval", folder, save("plain.jsonl", EXPECTED), "--json").json
    assert cli("eval", folder, "a.zip", *FLAGS, "--json").json == plain
    save("a.json", {"a": PAIRS, "b": PAIRS[::-1]})
    assert tw.evaluate(folder, "a.json", **READING).bits_per_byte == plain["bits_per_byte"]


def test_a_run_stores_how_it_read_and_resumes_without_the_flags(save):
    save("a.json", {"a": PAIRS, "b": PAIRS[::-1]})
    save("held.json", {"a": PAIRS[:2]})
    arguments = {"out": "m", "validation": "held.json", "steps": 6} | READING | TINY
    with pytest.raises(KeyboardInterrupt):
        tw.train("a.json", progress=StopHalfway(), **arguments)
    with pytest.raises(tw.InputError, match="corpus has changed"):
        tw.train(out="m", resume=True, text_column="a")
    assert tw.train(out="m", resume=True).steps == 6
    assert list(tw.load("m").held_out) == EXPECTED[:4]
    shown = tw.train("a.json", preview=True, **READING)
    assert (corpus_of("m")["documents"], corpus_of("m")["bytes"]) == (120, shown.bytes)


@pytest.mark.parametrize(
    "damage",
    [lambda ids: b"", lambda ids: ids[:400], lambda ids: ids[:-1], lambda ids: ids[::-1]],
    ids=["empty", "cut", "odd", "same size"],
)
def test_a_damaged_token_file_is_rebuilt(model, damage):
    with open("spool", "w+b") as file:
        corpus = spool([story(), "\0"], file, None, SILENT)
        path = token_file(corpus, model.tokenizer, SILENT)
        path.write_bytes(damage(path.read_bytes()))
        ids = open_tokens(token_file(corpus, model.tokenizer, SILENT))
    end = model.tokenizer.end_of_text
    assert np.array_equal(ids, [end, *model.tokenizer.encode(story()), end])


@pytest.mark.parametrize(
    "text", ["Once upon a time there was a mill. " * 200, "Who? " * 99, "a\0b", "长" * 300]
)
def test_pasted_text_is_not_a_path(text):
    for call in (tw.train, lambda data: tw.train(data, preview=True)):
        with pytest.raises(tw.InputError, match="text, not a path") as refusal:
            call(text)
        assert len(str(refusal.value)) < 200
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    "value", ["[" * 2000 + "]" * 2000, "[" * 200 + "]" * 200, "9" * 5000, "9" * 400, "one"], ids=len
)
def test_a_recipe_with_an_absurd_value_is_refused(save, value):
    with pytest.raises(tw.InputError, match=r"a\.toml"):
        tw.train(save("a.txt", story()), config=save("a.toml", f"minutes = {value}"))


@pytest.mark.parametrize(
    ("call", "refused", "data"),
    [("listdir", "d/sub", "d"), ("stat", "d/sub/", "d"), ("stat", "d/sub/", "d/sub/a.txt")],
)
def test_a_folder_that_may_not_be_read(read, save, monkeypatch, call, refused, data):
    """Simulated, since permissions do not bind root."""
    save("d/sub/a.txt", "Words.")

    def refusing(real):
        def call(path, *more, **named):
            if str(path).startswith(refused):
                raise PermissionError(errno.EACCES, "Permission denied")
            return real(path, *more, **named)

        return call

    for name in ("stat", "lstat") if call == "stat" else ("listdir", "scandir"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    with pytest.raises(tw.InputError, match=r"d/sub.*Permission denied"):
        read(data)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow shorter paths")
def test_a_very_deep_folder(read):
    top = Path.cwd()
    try:
        for depth in range(2100):
            os.mkdir("d")
            os.chdir("d")
            if depth == 1200:
                Path("a.txt").write_text("Deep.\n")
                here = Path.cwd()
                os.chdir(top)
                assert read("d") == ["Deep.\n"]
                os.chdir(here)
        os.chdir(top)
        for data in ("d", "d/**/*.txt"):
            with pytest.raises(tw.InputError, match="nested"):
                read(data)
    finally:
        subprocess.run(["rm", "-rf", top / "d"], check=True)  # shutil would recurse too deeply


def test_a_pattern_that_matches_nothing_is_named(corpus, cli):
    told = cli("train", corpus, "--remove", "day ", "--remove", "zzzz", "--preview").err
    assert "--remove zzzz matched nothing" in told
    assert told.count("matched nothing") == 1
