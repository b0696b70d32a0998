"""`tokenwheel loops`, as a command. tests/loops/test_logs.py has the shapes of records."""

import csv
import gzip
import html
import itertools
import json
import re
import zipfile
from pathlib import Path

import pytest

PHRASE = "I am sorry for that. "
STUCK = PHRASE * 15
FINE = "The capital of Peru is Lima."


def write(name, *records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def verdicts(cli, *arguments):
    texts = cli("loops", *arguments, "--json").json["texts"]
    return [(text["id"], text["stuck"]) for text in texts]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def response(id_, *contents):
    return {"id": id_, "choices": [{"message": said("assistant", each)} for each in contents]}


def test_it_lists_the_stuck_answers_and_then_the_rate(cli):
    write("a.jsonl", {"id": "good", "text": FINE}, {"id": "bad", "text": "Well. " + STUCK})
    listed, rate = cli("loops", "a.jsonl").out.splitlines()
    quotation = f'"{2 * PHRASE}I am sorry for"…'
    assert listed.split(maxsplit=4) == ["bad", "from", "character", "27", quotation]
    assert rate == "Stuck: 1 of 2 texts, 50.0% (95% interval 9.5% to 90.5%)."


def test_json_has_every_text_and_numbers_those_without_an_id(cli):
    result = cli("loops", write("a.jsonl", {"text": FINE}, {"text": ""}, {"text": STUCK}), "--json")
    assert result.json["stuck"] == 0.5
    assert [(t["id"], t["stuck"], t["start"], t["phrase"]) for t in result.json["texts"]] == [
        (1, False, None, None),
        (3, True, len(PHRASE), PHRASE),
    ]
    assert "Left out 1 record (a.jsonl, line 2)" in result.err


def test_saved_responses_keep_their_ids(cli):
    write("one.json", response("a", STUCK))
    write("list.json", [response("b", FINE), response("c", STUCK)])
    write("batch.log", *[{"id": "no", "custom_id": "d", "body": response("no", STUCK)}] * 2)
    assert verdicts(cli, "one.json", "list.json", "batch.log") == [
        ("a", True),
        ("b", False),
        ("c", True),
        ("d", True),
        ("d", True),
    ]


def test_the_reading_flags_are_those_of_train(cli):
    with open("a.csv", "w", newline="") as file:
        csv.writer(file).writerows([["ID", "old", "new"], ["a", STUCK, FINE]])
    assert verdicts(cli, "a.csv", "--text-column", "old") == [("a", True)]
    assert verdicts(cli, "a.csv", "--template", "{new}") == [("a", False)]
    assert verdicts(cli, "a.csv", "--template", "{old}{new}", "--remove", PHRASE) == [("a", False)]
    Path("a.txt").write_text(f"{FINE}\n{STUCK}\n")
    assert verdicts(cli, "a.txt") == [(1, True)]
    assert verdicts(cli, "a.txt", "--lines") == [(1, False), (2, True)]


def test_a_folder_with_archives_and_a_picture(cli):
    Path("logs").mkdir()
    Path("logs/a.jsonl.gz").write_bytes(gzip.compress(json.dumps(response("a", STUCK)).encode()))
    with zipfile.ZipFile("logs/b.zip", "w") as archive:
        archive.writestr("b.jsonl", json.dumps(response("b", FINE)))
    Path("logs/c.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    assert verdicts(cli, "logs") == [("a", True), ("b", False)]
    assert cli("loops", "logs").out.startswith(str(Path("logs/a.jsonl.gz: a ")))


def test_it_leaves_out_what_train_leaves_out(cli):
    Path("logs").mkdir()
    marker = "*** {} OF THE PROJECT GUTENBERG EBOOK PERU ***\n"
    Path("logs/a.txt").write_text(f"{marker.format('START')}{FINE}\n{marker.format('END')}{STUCK}")
    Path("logs/b.zip").write_bytes(b"PK\x03\x04 cut short")
    with zipfile.ZipFile("logs/c.zip", "w") as archive:
        archive.writestr("c.txt", b"caf\xe9")
        archive.writestr("d.txt", STUCK)
    assert verdicts(cli, "logs") == [(1, False), (1, True)]


def test_a_text_that_is_read_in_parts(cli, monkeypatch):
    monkeypatch.setattr("tokenwheel.corpus.files.CHUNK_BYTES", 50)
    Path("a.txt").write_text(f"{FINE} {STUCK}The end.")
    result = cli("loops", "a.txt", "--json", "--report", "r.html").json
    assert result["texts"][0]["start"] == len(f"{FINE} {PHRASE}")
    assert f"{FINE} {PHRASE}<mark>{PHRASE}" in Path("r.html").read_text("utf-8")


def test_markup_and_escapes_stay_text(cli):
    write("a.jsonl", {"id": "<i>\x1b[2J", "text": "<script>\x1b[31m" * 99})
    assert "\x1b" not in cli("loops", "a.jsonl", "--report", "r.html").out
    page = Path("r.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<i>" not in page


@pytest.mark.parametrize(
    ("content", "flags", "told"),
    [
        ("", [], "found no answers"),
        ('{"id": "first"}', [], "found no answers"),
        (json.dumps({"messages": [said("user", STUCK)]}), [], "found no answers"),
        ('{"text": "a"}\n' * 200 + '{"text": "a", "output": "b"}', ["--json"], "line 201"),
        ('{"text": "a"}', ["--fail-above", "2"], "For 2%, give 0.02"),
        ('{"text": "a"}', ["--text-column", "txet"], "no column 'txet'"),
        ('{"text": "a"}', ["--report", "a.jsonl"], "a.jsonl"),
    ],
    ids=["empty", "ids", "no assistant", "late rival", "percent", "misspelt", "over the log"],
)
def test_bad_input_gets_one_line_and_no_result(cli, content, flags, told):
    Path("a.jsonl").write_text(content)
    outcome = cli("loops", "a.jsonl", *flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert told in outcome.err.splitlines()[-1]
    assert Path("a.jsonl").read_text() == content


@pytest.mark.parametrize(("share", "status"), [("0", 1), ("0.24", 1), ("0.25", 0), ("0.9", 0)])
def test_the_gate_fails_only_above_the_share(cli, share, status):
    write("a.jsonl", {"text": STUCK}, *[{"text": FINE}] * 3)
    outcome = cli("loops", "a.jsonl", "--fail-above", share, "--json", "--report", "r.html")
    assert (outcome.status, json.loads(outcome.out)["stuck"]) == (status, 0.25)
    assert Path("r.html").exists()


def test_each_output_says_what_was_judged_and_what_was_not(cli, tmp_path):
    logs = tmp_path / "private"
    logs.mkdir()
    records = {"output": STUCK}, {"output": None, "error": "timeout"}, {"output": "a\0"}
    write(logs / "a.jsonl", *records, 7)
    (logs / "b.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    result = cli("loops", logs, "--json").json
    assert result["judged"] == {"the field 'output'": 2}
    assert sorted((note["unit"], note["count"], note["places"]) for note in result["left_out"]) == [
        ("file", 1, [str(logs / "b.png")]),
        ("record", 1, [f"{logs / 'a.jsonl'}, line 2"]),
        ("record", 1, [f"{logs / 'a.jsonl'}, line 4"]),
    ]
    assert [note["places"] for note in result["mended"]] == [[f"{logs / 'a.jsonl'}, line 3"]]
    outcome = cli("loops", logs, "--report", "r.html")
    assert outcome.out.endswith("Left out: 2 records, 1 file.\n")
    page = html.unescape(Path("r.html").read_text("utf-8"))
    for told in (outcome.err, page):
        assert "Judged 2 texts from the field 'output' (" in told
        assert "line 2): the request failed." in told
    assert str(tmp_path) not in page


LOOPS = {
    "counting": "Names:\n" + "".join(f"{number}. Luna\n" for number in range(1, 60)),
    "slow": "Data:\n" + "".join(f'{{"id": {n}, "name": "x", "ok": true}},\n' for n in range(300)),
    "late": " ".join(map("".join, itertools.permutations("abcdef", 4))) + ". " + STUCK,
    "tall": "a\n" * 3000,
    "cut in a word": (STUCK * 3)[:-8],
}


def card(cli, text):
    """Returns the terminal's line, and the card's sentences, mark and text."""
    line = cli("loops", write("a.jsonl", {"text": text}), "--report", "r.html").out.splitlines()[0]
    page = html.unescape(Path("r.html").read_text("utf-8"))
    facts, shown = re.findall("<p .*?>(.*?)</p>", page.split("<article>")[1], re.S)[:2]
    return line, facts, re.search("<mark>(.*)</mark>", shown, re.S)[1], shown


@pytest.mark.parametrize("text", LOOPS.values(), ids=LOOPS)
def test_what_is_quoted_stands_at_the_character_that_is_named(cli, text):
    line, facts, mark, shown = card(cli, text)
    place, quotation = re.search(r"from character ([\d,]+) +.(.*).…$", line).groups()
    rest = text[int(place.replace(",", "")) :]
    assert rest.startswith(quotation.replace("\\n", "\n")) and len(quotation) > 30
    assert rest.startswith(mark.replace("↵", "\n")) and f"from character {place}." in facts
    assert f"{len(text):,} characters" in facts and "No new word" in facts
    assert shown.endswith(text[-100:].replace("\n", "↵")) and "\n" not in shown


def test_a_card_says_when_new_words_follow_the_loop(cli):
    _, facts, _, shown = card(cli, STUCK * 3 + "Lima is the capital, and I am sorry.")
    assert "5 new words, so it may have recovered" in facts and "Lima is the capital" in shown


def test_a_loop_of_white_space_is_short_and_visible(cli):
    line, facts, mark, shown = card(cli, "Here:" + " \n" * 3000)
    assert "6,005 characters" in facts and "␣↵␣↵" in mark and "(white space)" in line
    assert len(shown) < 200


def test_removed_text_is_in_no_part_of_the_report(cli):
    call = {"function": {"name": "dial", "arguments": "07700900123"}}
    turns = [said("assistant", None, tool_calls=[call])] * 8
    thought = said("assistant", "", reasoning="07700900123 " + STUCK)
    write("a.jsonl", {"messages": turns}, {"messages": [thought]})
    assert "Stuck: 4 of 9" in cli("loops", "a.jsonl", "--remove", r"\d+", "--report", "r.html").out
    assert "07700900123" not in Path("r.html").read_text("utf-8")


def test_a_card_says_that_the_model_left_its_stuck_thinking_and_answered(cli):
    write("a.jsonl", said("assistant", FINE, reasoning=STUCK))
    cli("loops", "a.jsonl", "--report", "loops.html")
    page = Path("loops.html").read_text("utf-8")
    assert f"It then left that part, and wrote {len(FINE)} characters" in page
    assert "No new word" not in page
