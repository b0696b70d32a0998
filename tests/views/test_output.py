"""Other people's text stays text in the terminal, the report and the spreadsheet."""

import csv
import html.parser
import re
from pathlib import Path

import pytest

import tokenwheel as tw
from support import reciting
from tokenwheel.api import loading

NASTY = ["\x1b[2J", "\x9b31m", "\r", "\x07", "\u202e", "[bold]", "<script>alert(1)</script>"]
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


class Tags(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("more", [[], ["--trace"], ["--samples", "2"], ["--json"]])
def test_a_models_control_characters_never_reach_the_terminal(cli, monkeypatch, more):
    monkeypatch.setattr(loading, "load", lambda *_, **__: reciting(NASTY))
    outcome = cli("generate", "fake", "--greedy", *more)
    assert "[bold]" in outcome.out and "[2J" in outcome.out
    assert not CONTROL.search(outcome.out + outcome.err)


def test_texts_and_file_names_stay_text_everywhere(cli):
    name = "=1+1 $x^$ <i>.txt"
    Path(name).write_text("@SUM(A1) " + " ".join(NASTY).replace("\r", "") * 30, "utf-8")
    outcome = cli("compare", "--texts", name, "--report", "r.html", "--csv", "r.csv")
    assert "[bold]" in outcome.out and not CONTROL.search(outcome.out)
    page = Tags("r.html")
    assert not {"script", "i"} & set(page.tags)
    assert NASTY[-1] in page.text and name in page.text and "mark" in page.tags
    (row,) = csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines())
    assert row["name"] == "'" + name and row["example"].startswith("'@SUM")
    assert float(row["rep_4"]) == tw.compare(texts=name).rows[0].rep_4


@pytest.mark.parametrize(
    "command",
    [
        ["compare", "--max-prompts", "5", "--seed", "1"],
        ["reinforce", "--copies", "3"],
        ["calibrate"],
    ],
)
def test_reports_are_self_contained_and_say_what_the_terminal_says(cli, folder, command):
    outcome = cli(*command, folder, "--report", "out/r.html")
    page = Tags("out/r.html")
    assert len(page.links) >= 2 and all(link.startswith("data:") for link in page.links)
    assert f"tokenwheel {command[0]}" in page.text
    assert " ".join(outcome.out.split()[-12:]) in " ".join(page.text.split())


def test_the_report_shows_where_samples_part(cli, folder):
    cli(
        "compare", folder, "--max-prompts", "2", "--samples", "3", "--seed", 1, "--report", "r.html"
    )
    text = Tags("r.html").text
    assert text.count("All 3 samples are the same.") == 2  # greedy, on both prompts
    assert text.count("Where its samples part") == 2 * 5
