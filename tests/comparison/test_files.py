"""Prompts and texts are read as `train` reads them, and reports leave out their folders."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pytest

import tokenwheel as tw
from support import shell_words, table_model
from tokenwheel.cli.options import command_line
from tokenwheel.comparison.prompt_files import read_prompts
from tokenwheel.comparison.prompts import encode_prompts
from tokenwheel.comparison.result import Cure, Harm
from tokenwheel.corpus.reading import Reading
from tokenwheel.corpus.sources import documents_of
from tokenwheel.progress import SILENT

FILM = "1\n00:00:01,000 --> 00:00:02,000\nWho is there?\n\n2\n00:00:03,000 --> 00:00:04,000\nMe.\n"
TALK = [
    {"from": "human", "value": "Who sold it?"},
    {"from": "gpt", "value": ""},
    {"from": "gpt", "value": "The value of it."},
]


def written(name, *records):
    Path(name).write_text("\n".join(map(json.dumps, records)), "utf-8")
    return name


def texts(source, **reading):
    return tw.compare(texts=source, **reading).rows[0].texts


def test_subtitles_give_their_words():
    Path("film.srt").write_text(FILM)
    assert texts("film.srt") == ["Who is there?", "Me."]
    assert [each.text for each in read_prompts("film.srt", Reading(), None)] == texts("film.srt")
    assert texts("film.srt", raw=True)[0] == "1"


def test_the_reading_flags_choose_the_texts(cli):
    Path("a.txt").write_text("one\ntwo\n\nthree [sic]\n")
    flags = "--separator", r"\n\n", "--remove", r" \[sic\]", "--json"
    assert cli("compare", "--texts", "a.txt", *flags).json["rows"][0]["texts"] == [
        "one\ntwo",
        "three",
    ]
    written("a.jsonl", {"text": "no", "reply": {"body": "yes"}, "answer": 4})
    assert texts("a.jsonl", text_column="reply.body") == ["yes"]
    (prompt,) = read_prompts("a.jsonl", Reading(template="Q: {reply.body}"), None)
    assert (prompt.text, prompt.answers) == ("Q: yes", ("4",))


def test_each_file_of_a_folder_is_one_text(cli):
    Path("out").mkdir()
    for name in "ab":
        Path(f"out/{name}.txt").write_text(f"{name}\nand more\n")
    rows = cli("compare", "--texts", "out", "--json").json["rows"]
    assert rows[0]["texts"] == ["a\nand more", "b\nand more"]
    assert "also reads" in cli("compare", "--texts", "out", "--csv", "out/a.txt").err


def test_logs_give_what_the_model_wrote():
    assert texts(written("chat.jsonl", {"conversations": TALK})) == ["The value of it."]
    thought = {"role": "assistant", "content": None, "reasoning_content": "Hm. " * 200}
    choices = [
        {"message": {"role": "assistant", "content": "Rome."}, "finish_reason": "stop"},
        {"message": thought, "finish_reason": "length"},
    ]
    (row,) = tw.compare(texts=written("log.jsonl", {"choices": choices})).rows
    assert (row.texts, row.cut_off, row.loops[1].part) == (["Rome.", ""], 0.5, "thinking")


def test_a_conversation_has_the_ids_that_train_gives_it(model):
    name = written("chat.jsonl", {"system": "Be brief.", "conversations": TALK})
    (document,) = documents_of(name, Reading(), 1000)
    (prompt,) = encode_prompts(model, read_prompts(name, Reading(), None), 100, SILENT)
    assert document == "system: Be brief.\nuser: Who sold it?\nassistant: The value of it."
    assert [*prompt.ids, *prompt.human_ids] == model.encode(document)


def test_an_answer_under_a_chat_template_keeps_the_templates_space():
    pieces = ["U", "A", "q", "a", " a"]

    def chat_ids(messages):
        turns = ([0, 2] if each["role"] == "user" else [1, 4, 5] for each in messages)
        return [*(id_ for turn in turns for id_ in turn), 1]

    model = table_model(pieces, np.zeros((6, 6)), chat_ids=chat_ids)
    talk = [{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}]
    result = tw.compare(model, prompts=[talk], strategy="greedy", max_new_tokens=5)
    assert result.row("human").texts == [" a"]


@pytest.mark.parametrize("with_model", [False, True])
def test_a_report_names_files_without_their_folders(cli, tmp_path, folder, with_model):
    files = [tmp_path / "secret client" / part / "out.txt" for part in ("old", "new")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text("one two three four five six\n")
    more = [folder, "--prompts", files[0], "--max-new-tokens", 9] if with_model else []
    saved = cli("compare", *more, "--texts", *files, "--report", tmp_path / "r.html", "--json")
    Path("s.json").write_text(saved.out)
    cli("compare", "--from-json", "s.json", "--report", "again.html")
    for name in ("r.html", "again.html"):
        page = Path(name).read_text("utf-8")
        page += "".join(base64.b64decode(c).decode() for c in re.findall('base64,([^"]+)', page))
        assert str(Path("old/out.txt")) in page and str(Path("new/out.txt")) in page
        for private in ("secret", tmp_path.name, str(folder.parent)):
            assert private not in page


@pytest.mark.parametrize("name", ["secret", "secret [2024]"])
def test_a_report_names_the_files_of_a_pattern_without_their_folder(tmp_path, name):
    (tmp_path / name).mkdir()
    (tmp_path / name / "out.txt").write_text("one two three\n")
    tw.compare(texts=str(tmp_path / name / "*.txt")).write_report("r.html")
    page = Path("r.html").read_text("utf-8")
    assert "out.txt" in page and "secret" not in page


def test_a_report_names_a_samplers_file_without_its_folder(cli, tmp_path):
    file = tmp_path / "secret" / "mine.py"
    file.parent.mkdir()
    file.write_text("def f(scores, ids):\n    return scores\n")
    flags = "--max-prompts", 2, "--max-new-tokens", 9, "--seed", 1, "--report", "r.html"
    cli("compare", "storyteller", "--strategy", f"custom={file}:f", *flags)
    page = Path("r.html").read_text("utf-8")
    assert "custom=mine.py:f" in page and tmp_path.name not in page


def test_a_report_from_python_hides_a_samplers_folder_too(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("def f(scores, ids):\n    return scores\n")
    spec = f"custom={file}:f"
    result = tw.compare("storyteller", strategy=spec, prompt="A", max_new_tokens=3)
    harm = Harm(name=spec, prompt="A", before="yes", after="no")
    result.cure = Cure(present=spec, most_requests=1, verdict="no cure", harmful=[harm])
    result.write_report("r.html")
    page = Path("r.html").read_text("utf-8")
    assert "became wrong: custom=mine.py:f" in page and tmp_path.name not in page


def test_typed_text_is_not_taken_for_a_path():
    words = ["loops", "--separator", "/*", "--template=/{a}", "--remove=x", "--remove", "--y=z"]
    assert shell_words(command_line(words))[2:] == [
        *words[1:4],
        "--remove=YOUR-PATTERN",
        "--remove",
        "YOUR-PATTERN",
    ]
