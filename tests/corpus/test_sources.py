import gzip
import io
import json
import socket
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

import tokenwheel as tw
from tokenwheel.corpus import files
from tokenwheel.corpus.names import corpus_name

CELLS = ["None", "NA", "007", 'Zoë said "hi", twice; bye']
QUOTED = '"Zoë said ""hi"", twice; bye"'


def saved(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.fixture(autouse=True, params=[3, 1 << 20], ids=["tiny chunks", "whole"])
def _chunk_size(request, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_BYTES", request.param)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Zoë\n你好\n"),
        ("a.md", "\ufeffZoë\n你好\n"),
        ("a.txt", "Zoë\r\n你好\r\n".encode("utf-16")),
        ("a.txt", "\ufeffZoë\r你好\r".encode("utf-16-be")),
        ("my notes [2024]/é a.TXT", "Zoë\n你好"),
        ("a.txt.GZ", gzip.compress("Zoë\n你好\n".encode())),
    ],
)
def test_text_as_people_save_it(read, name, content):
    assert read(saved(name, content)) == ["Zoë\n你好\n"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.jsonl",
            "\n\n".join(
                json.dumps({"text": c, "x": [float("nan"), "\ud800"]}) for c in [*CELLS, "", None]
            ),
        ),
        ("a.jsonl", "".join(f'{{"id": {"9" * 5000}, "body": {json.dumps(c)}}}\r\n' for c in CELLS)),
        ("a.JSON", json.dumps(CELLS)),
        ("a.json", json.dumps({"version": 1, "data": [{"Text": c} for c in CELLS]})),
        ("a.csv", f"text\nNone\nNA\n007\n{QUOTED}\n"),
        ("a.csv", f"\ufeffid;Text\r\n1;None\r\n;\r\n2;NA\r\n3;007\r\n4;{QUOTED}"),
        ("a.CSV", f"My stories, 2024\n\nid,story\n1,None\n2,NA\n3,007\n4,{QUOTED}\n5,\n"),
        ("a.csv", f"Stories;\n;\nid;story\n1;None\n2;NA\n3;007\n4;{QUOTED}\n"),
        ("a.csv", f"sep=,\ntext,title\nNone,a\nNA,b\n007,c\n{QUOTED},d\n"),
        ("a.tsv", f'note\ttext\n"open\tNone\nb\tNA\nshut"\t007\nd\t{CELLS[3]}\n'),
        ("a.tsv", f"id;text\n1;None\n2;NA\n3;007\n4;{QUOTED}\n"),
        ("a.tsv", f"id\ttext\n1\tNone\n2\tNA\n3\t007\n4\t{QUOTED}\n"),
        ("a.csv.gz", gzip.compress(f"text\nNone\nNA\n007\n{QUOTED}\n".encode())),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_records_as_people_save_them(read, name, content):
    assert read(saved(name, content)) == CELLS


def test_parquet_and_data_set_folders_are_read_without_the_network(read, monkeypatch):
    reached = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: reached.append(address) or [])
    Path("set").mkdir()
    Path("notes [1]").mkdir()
    for name, cells in {
        "set/train": CELLS,
        "set/test": ["other"],
        "notes [1]/a": [*CELLS, None],
    }.items():
        table = pyarrow.table({"id": range(len(cells)), "body": cells})
        pyarrow.parquet.write_table(table, f"{name}.parquet")
    assert read("notes [1]/a.parquet") == read("hf:set") == CELLS
    assert read("hf:set:default:test") == ["other"]
    with pytest.raises(tw.InputError, match="hf:NAME:CONFIG:SPLIT"):
        read("hf:set:default:nothing")
    assert not reached


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"one\ntwo\ncaf\xe9 au lait\n", r"a.txt, line 3: byte 0xE9.*encoding=.*gb18030"),
        ("a.txt", b"PK\0\0\x03\x04\xff", "binary"),
        ("a.txt.gz", gzip.compress(b"text" * 99)[:20], "damaged gzip"),
        ("a.csv", "title,body\nA,B\n", "text_column=… with one of: title, body"),
        ("a.csv", "1,The cat sat on the mat\n2,A dog\n", "not a header"),
        ("a.jsonl", '{"text": true}', "does not hold plain text"),
        ("a.csv", "id,text\n1,a\n2,b, and c\n", "line 3: 3 cells"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "line 2: a quote"),
        ("a.csv", "text,text\na,b\n", "two columns"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": \n', "line 3: not valid JSON"),
        (
            "a.jsonl",
            '{"text": "a"}\n{"text": {"en": "b"}}\n',
            "line 2: 'text' holds a list.*text.en",
        ),
        ("a.jsonl", '{"text": "\\ud800"}\n', "line 1: character 1"),
        ("a.parquet", "not parquet", "Parquet"),
    ],
)
def test_what_cannot_be_read_names_the_cause(read, name, content, message):
    with pytest.raises(tw.InputError, match=message):
        read(saved(name, content))


def test_encoding_and_column_can_be_named(read):
    name = saved("a.csv", "title,body\nA,café\n".encode("cp1252"))
    assert read(name, encoding="windows-1252", text_column="body") == ["café"]


def test_only_line_ends_and_a_typed_end_of_text_split_documents(read):
    name = saved("a.txt", "a\u2028b\x0cc\n \n d <|end <|endoftext|>e\n")
    assert read(name) == ["a\u2028b\x0cc\n \n d <|end ", "e\n"]
    assert read(name, lines=True) == ["a\u2028b\x0cc", " d <|end ", "e"]


def test_folders_and_globs_skip_and_name_what_is_not_text(read, told):
    for name, content in {
        "b.txt": "b",
        "sub/a.md": "a",
        ".hidden": "h",
        "x.png": b"\0\x89PNG",
    }.items():
        saved(f"notes [2024]/{name}", content)
    assert read("notes [2024]") == ["b\n", "a\n"]
    assert told.text == (
        "Skipped notes [2024]/.hidden: hidden.\nSkipped notes [2024]/x.png: this is a binary "
        "file: a picture (PNG). Get its text with an OCR program.\n"
    )
    assert read("notes [2024]/**/*.md") == ["a\n"]


def test_standard_input(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\ufeffé\r\n".encode())))
    assert read("-") == ["é\n"]


def test_a_folder_is_named_after_its_corpus():
    data = ["books/My Tales.txt.gz", "shakespeare", "-", "hf:org/set", "poems/*.txt"]
    assert [corpus_name([name]) for name in data] == [
        "My-Tales",
        "shakespeare",
        "stdin",
        "set",
        "poems",
    ]


@pytest.mark.parametrize(
    ("typed", "label", "text"),
    [
        ("latin-1", "windows-1252", "café"),
        ("utf-8-sig", "utf-8", "café"),
        ("cp932", "shift_jis", "ふね①"),
        ("euc_kr", "euc-kr", "배"),
        ("utf_16_le", "utf-16le", "café"),
    ],
)
def test_pythons_name_for_an_encoding_gets_the_label_to_use(read, typed, label, text):
    Path("a.txt").write_bytes(f"{text}\n".encode(typed))
    with pytest.raises(tw.InputError, match=f"Give encoding='{label}'"):
        read("a.txt", encoding=typed)
    assert read("a.txt", encoding=label) == [f"{text}\n"]


def test_geminis_model_is_the_assistant(read):
    turns = [
        {"role": "user", "parts": [{"text": "Hi."}]},
        {"role": "model", "parts": [{"text": "Hello."}]},
        {"role": "model", "content": "Bye."},
    ]
    Path("a.jsonl").write_text(json.dumps({"contents": turns}))
    assert read("a.jsonl") == ["user: Hi.\nassistant: Hello.\nassistant: Bye."]
