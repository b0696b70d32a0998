"""--from-json. Each file in saved/ was written by the release of that commit."""

import csv
import html
import json
from pathlib import Path

import pytest

from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.saved import read_saved
from tokenwheel.views.comparison import plots
from tokenwheel.views.comparison.terminal import show_comparison
from tokenwheel.views.escaping import safe
from tokenwheel.views.terminal import new_console

SAVED = Path(__file__).parent / "saved"
NEWEST = SAVED / "c4c20be.json"


@pytest.mark.parametrize("release", ["aa11b0d", "c4c20be", "53a33c9"])
def test_a_releases_result_opens_in_every_way(cli, release):
    path = SAVED / f"{release}.json"
    saved = json.loads(path.read_text("utf-8"))
    outputs = "--report", "r.html", "--quote-corpus", "--csv", "r.csv", "--all-measures"
    shown = cli("compare", "--from-json", path, *outputs)
    again = cli("compare", "--from-json", path, "--json").json
    page = html.unescape(Path("r.html").read_text("utf-8"))
    with open("r.csv", encoding="utf-8-sig", newline="") as file:
        records = list(csv.DictReader(file))
    assert shown.status == 0 and saved["recommendation"]["flags"] in shown.out
    assert saved["command"] in page
    assert (again["model"], again["models"]) == (saved["model"], [saved["model"]])
    for number, row in enumerate(saved["rows"]):
        for key in ("rep_4", "loop_rate", "perplexity"):
            in_csv = json.loads(records[number][key] or "null")
            assert again["rows"][number][key] == in_csv == row[key]
        assert f"{row['perplexity']:.1f}" in shown.out
        assert again["rows"][number]["texts"] == row["texts"]
        assert all(safe(text) in page for text in row["texts"])


def test_an_earlier_result_gains_stuck_from_its_texts(cli):
    saved = json.loads(NEWEST.read_text("utf-8"))
    saved["rows"][1]["texts"][0] = "The cat sat on the mat. " * 30
    Path("s.json").write_text(json.dumps(saved))
    rows = cli("compare", "--from-json", "s.json", "--json").json["rows"]
    assert rows[1]["stuck"] == 1 / len(rows[1]["texts"])


def test_a_row_whose_texts_were_taken_out_keeps_its_figures(cli):
    saved = json.loads(NEWEST.read_text("utf-8"))
    saved["rows"][1]["texts"] = []
    Path("s.json").write_text(json.dumps(saved))
    outputs = "--report", "r.html", "--csv", "r.csv", "--all-measures"
    shown = cli("compare", "--from-json", "s.json", *outputs)
    assert shown.status == 0 and f"{saved['rows'][1]['perplexity']:.1f}" in shown.out


def test_no_emptied_list_ends_in_a_traceback(capsys):
    whole = read_saved(NEWEST, "utf-8").model_dump_json()
    saved = json.loads(whole)
    for place in (lambda each: each, lambda each: each["rows"][0], lambda each: each["rows"][1]):
        for key, value in place(saved).items():
            if isinstance(value, list | dict) and key != "recommendation":
                edited = json.loads(whole)
                place(edited)[key].clear()
                result = Comparison.model_validate(edited)
                show_comparison(new_console(), result)
                show_comparison(new_console(), result, all_measures=True)
                assert "95% interval" in capsys.readouterr().out
                assert len(result.records()) >= len(result.rows)


def test_in_a_plot_every_row_looks_different_and_one_has_the_star(monkeypatch):
    monkeypatch.setattr(plots, "as_image", lambda axes: axes)
    result = read_saved(SAVED / "aa11b0d.json", "utf-8")
    for row in result.rows:
        row.rep_by_position = [(4, 0), (5, 0.5)]
    lines = plots.repetition_against_position(result).get_lines()
    assert len({(line.get_color(), line.get_marker()) for line in lines}) == len(result.rows)
    assert all(any(row.name in line.get_label() for line in lines) for row in result.rows)
    (starred,) = (line for line in lines if line.get_marker() == "*")
    assert "recommended" in starred.get_label()
    assert starred.get_markerfacecolor() == "none"
    assert all(line.get_zorder() > starred.get_zorder() for line in lines if line is not starred)
