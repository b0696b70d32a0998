"""A report is made to be sent, so it does not quote the user's held-out text."""

import html
import json
from pathlib import Path

import numpy as np
import pytest

import tokenwheel as tw
from support import TINY, story, table_model

SHORT = "--max-prompts", 3, "--max-new-tokens", 30, "--seed", 1, "--strategy", "top_k=200"
SAVED = Path(__file__).parent.parent / "comparison" / "saved"


@pytest.fixture(scope="module")
def diary(_own_cache, tmp_path_factory):
    """So briefly trained that it writes nothing like its corpus."""
    place = tmp_path_factory.mktemp("diary")
    (place / "diary.txt").write_text(story(600), "utf-8")
    tw.train(place / "diary.txt", out=place / "m", steps=2, **TINY | {"context": 64})
    return place / "m"


def page():
    return html.unescape(Path("r.html").read_text("utf-8"))


def quoted(result):
    """For each prompt and each human text, whether the report has it."""
    return {text in page() for text in (*result["prompts"], *result["rows"][0]["texts"])}


def test_compare_quotes_the_users_corpus_only_when_asked(cli, diary):
    saved = cli("compare", diary, *SHORT, "--report", "r.html", "--json")
    assert quoted(saved.json) == {False} and "--quote-corpus" in page()
    Path("s.json").write_text(saved.out)
    cli("compare", "--from-json", "s.json", "--report", "r.html")
    assert quoted(saved.json) == {False}
    cli("compare", "--from-json", "s.json", "--report", "r.html", "--quote-corpus")
    assert quoted(saved.json) == {True}


@pytest.mark.parametrize("more", [["--recommend"], ["--cure", "greedy"], ["storyteller"]])
def test_nor_do_its_other_reports(cli, diary, more):
    short = "--max-prompts", 6, "--max-new-tokens", 30, "--seed", 1
    result = cli("compare", diary, *more, *short, "--report", "r.html", "--json").json
    assert result["prompts"] and not any(prompt in page() for prompt in result["prompts"])


def test_built_in_corpora_and_given_prompts_are_quoted(cli, diary, folder):
    for model in (folder, "storyteller"):
        assert quoted(cli("compare", model, *SHORT, "--report", "r.html", "--json").json) == {True}
    Path("p.jsonl").write_text(json.dumps({"prompt": "My own", "continuation": " words here"}))
    given = cli("compare", diary, *SHORT, "--prompts", "p.jsonl", "--report", "r.html", "--json")
    assert quoted(given.json) == {True}


def test_a_built_in_corpus_beside_the_users_text_is_private(corpus):
    tw.train([corpus, "stories"], out="m", steps=1, max_bytes=30_000, **TINY)
    assert tw.load("m").has_private_text


def test_a_model_that_repeats_its_prompt_does_not_give_it_away():
    words = [f" secret{number}" for number in range(8)]
    table = np.zeros((9, 9))
    table[range(8), [*range(1, 8), 0]] = 50
    model = table_model(words, table, held_out=["".join(words) * 2])
    result = tw.compare(model, strategy="greedy", max_new_tokens=80, seed=1)
    assert result.prompts[0] in result.rows[1].texts[0]
    result.write_report("r.html")
    assert "secret" not in page() and "<mark>" in page()
    result.write_report("r.html", quote_corpus=True)
    assert result.prompts[0] in page()


def test_nor_does_one_that_recites_what_really_followed():
    words = [f" secret{number}" for number in range(40)]
    model = table_model(words, 50 * np.roll(np.eye(41), 1, axis=1), held_out=["".join(words)])
    result = tw.compare(model, strategy="greedy", max_new_tokens=12, seed=1)
    assert result.rows[0].texts == result.rows[1].texts
    result.write_report("r.html")
    assert "secret" not in page()


@pytest.mark.parametrize(("release", "private"), [("c4c20be", False), ("53a33c9", True)])
def test_an_earlier_releases_result_is_private_unless_it_had_given_prompts(cli, release, private):
    cli("compare", "--from-json", SAVED / f"{release}.json", "--report", "r.html")
    assert ("human (target)</h3>" not in page()) == private


def test_reinforce_quotes_the_users_sentences_only_when_asked(cli, diary):
    words = "reinforce", diary, "--copies", 2, "--report", "r.html", "--json"
    sentences = [each.strip() for each in cli(*words).json["sentences"]]
    assert not any(each in page() for each in sentences)
    cli(*words, "--quote-corpus")
    assert all(each in page() for each in sentences)
    cli(*words, "--sentence", "My own words.")
    assert "<li>My own words." in page()
