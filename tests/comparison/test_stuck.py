"""Loops, thinking and real words: in the rows, the marks and the conclusion."""

import base64
import html
import json
import re
from pathlib import Path

import numpy as np
import pytest

import tokenwheel as tw
from support import Notices, reciting, table_model
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import Row
from tokenwheel.views.comparison.findings import headlines

LUNA = "Here are some names:\n" + "".join(f"{number}. Luna\n" for number in range(1, 60))
FINE = "Mittens, Pepper and Biscuit would all suit a small grey cat."
ROUND = " Let me check that once more."


def test_stuck_and_cut_off_need_no_model(cli):
    texts = [(LUNA, "length"), (FINE, "stop"), (FINE, "stop"), ("", "length")]
    records = [json.dumps({"text": text, "finish_reason": reason}) for text, reason in texts]
    Path("a.jsonl").write_text("\n".join(records))
    (row,) = cli("compare", "--texts", "a.jsonl", "--json").json["rows"]
    assert (row["stuck"], row["cut_off"], row["rep_4"]) == (0.25, 0.5, 0)
    shown = cli("compare", "--texts", "a.jsonl", "--report", "r.html", "--csv", "r.csv").out
    assert "25% of texts get stuck" in shown and "exact" not in shown
    assert '"loop_rate"' in Path("r.csv").read_text("utf-8")
    page = Path("r.html").read_text("utf-8")
    (marked,) = re.findall('<p class="text">[^<]*<mark>(.*?)</mark>', page, re.S)
    assert marked.count("Luna") > 50 and "Here" not in marked


def test_the_result_says_which_part_loops_and_only_the_answer_is_judged():
    texts = [
        f"<think>It is 4.{ROUND * 30}",
        f"<think>Easy.</think>4.{ROUND * 30}",
        "<think>It might be 4.</think>5",
        "<think>It might be 5.</think>4",
    ]
    prompts = [{"prompt": "a", "answer": 4}] * 4
    result = tw.compare(reciting(list(set("\n".join(texts)))), prompts=prompts, texts={"r": texts},
                        strategy="greedy", max_new_tokens=1)  # fmt: skip
    row = result.row("r")
    assert [loop and loop.part for loop in row.loops] == ["thinking", "answer", None, None]
    assert row.right == [False, True, False, True] and row.empty == 0


def test_the_default_length_leaves_room_for_thinking():
    model = reciting(["q", "<think>", *(f" w{n}" for n in range(300)), "</think>", "4"])
    asked = {"prompts": [{"prompt": "q", "answer": 4}], "strategy": "greedy"}
    told = Notices()
    (row,) = tw.compare(model, **asked, progress=told).rows
    assert (row.accuracy, row.cut_off, row.texts) == (1, 0, ["4"]) and "thinks" in told.text
    short = tw.compare(model, **asked, max_new_tokens=100)
    assert (short.rows[0].accuracy, short.rows[0].cut_off) == (0, 1)
    assert re.search("while thinking.*Raise max_new_tokens", short.notices[-1])


def row(name, rep_4, stuck, perplexity, real_words):
    figures = {"rep_4": rep_4, "stuck": stuck, "perplexity": perplexity, "real_words": real_words}
    return Row(name=name, texts=["a"], **figures)


HUMAN = row("human", 0.005, 0, 21, 0.97)
GREEDY = row("greedy", 0.86, 1, 1.3, 1)
HOT = row("temperature=1", 0.005, 0, 21, 6 / 7)


def test_a_row_of_made_up_words_is_never_the_best():
    rows = [HUMAN, GREEDY, HOT, row("top_k=40", 0.058, 0.04, 8.3, 0.95)]
    (conclusion,) = headlines(Comparison(rows=rows))
    assert "4% with top_k=40" in conclusion and "human text is top_k=40" in conclusion
    assert "With temperature=1, only 85.7% of words are real" in conclusion
    assert "Every strategy either" in headlines(Comparison(rows=rows[:3]))[0]


def test_new_words_are_no_fault_where_the_reference_has_them_too():
    names = [row("human", 0, 0, 21, 0.1), GREEDY, row("temperature=1", 0, 0, 21, 0.2)]
    assert "is temperature=1" in headlines(Comparison(rows=names))[0]


class KnowsTen:
    """A record of training text that has only the ten likeliest words."""

    def has_word(self, word):
        return word in "abcdefghij"

    def recited(self, text):
        return []

    def is_document(self, text):
        return False


def test_recommend_keeps_to_real_words_although_heat_is_nearer_in_perplexity():
    words = [f" {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    shares = np.array([*np.geomspace(0.25, 0.01, 10), *[0.012] * 16, 1e-30])
    rng = np.random.default_rng(0)
    held_out = ["".join(rng.choice(words[:10], 70)) for _ in range(16)]
    model = table_model(words, [np.log(shares)] * 27, held_out=held_out, read_seen=KnowsTen)
    result = tw.compare(model, recommend=True, strategy="temperature=1", max_new_tokens=50, seed=1)
    human, chosen, plain = result.rows
    assert plain.real_words < 6 / 7 and chosen.real_words > 0.9
    assert chosen.perplexity < plain.perplexity < human.perplexity


@pytest.mark.parametrize("recommend", [False, True])
def test_a_model_written_reference_is_the_corpus_everywhere_but_in_json(cli, recommend):
    words = [f" w{number}" for number in range(60)]
    held_out = ["".join(words)] * 4
    model = table_model(words, np.zeros((61, 61)), held_out=held_out, model_written=True)
    result = tw.compare(model, recommend=recommend, max_new_tokens=20, seed=1)
    Path("s.json").write_text(result.model_dump_json())
    shown = cli("compare", "--from-json", "s.json", "--report", "r.html", "--csv", "r.csv").out
    page = Path("r.html").read_text("utf-8")
    plots = [base64.b64decode(code).decode() for code in re.findall('base64,([^"]+)', page)]
    assert result.rows[0].name == "human" and plots
    for text in (shown, html.unescape(page), Path("r.csv").read_text("utf-8"), *plots):
        assert "corpus" in text and "human" not in text
    own = tw.compare(model, prompts=[{"prompt": " w1", "continuation": " w2"}], max_new_tokens=2)
    assert own.reference == "human"
