"""The user's own sampler, and what a lab needs of a model."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import tokenwheel as tw
from support import ROOT

TRIPWIRE = "open('ran', 'w')\ndef f(scores, ids):\n    return scores\n"


def keep_two(scores, ids):
    scores[scores < np.sort(scores)[-2]] = -np.inf
    return scores


def test_it_runs_after_the_rules_on_copies_with_the_ids_so_far(model):
    seen = []

    def watch(scores, ids):
        seen.append((np.isfinite(scores).sum(), list(ids)))
        ids.clear()
        return keep_two(scores, ids)

    made = list(
        tw.stream(model, "The", tw.Sampling(top_k=7, custom=watch), seed=1, max_new_tokens=9)
    )
    ids = [step.token_id for step in made]
    assert seen == [(7, model.encode("The") + ids[:count]) for count in range(9)]
    assert (
        ids
        == tw.generate(model, "The", tw.Sampling(top_k=2), seed=1, max_new_tokens=9)[0].token_ids
    )
    assert np.isfinite(made[0].scores).all()


def test_greedy_takes_the_favourite_of_what_it_leaves(model):
    def no_favourite(scores, ids):
        return np.where(scores == scores.max(), -np.inf, scores)

    step = next(tw.stream(model, "The", tw.Sampling(temperature=0, custom=no_favourite)))
    assert step.token_id == np.argsort(step.scores)[-2]


def test_a_bare_function_names_its_row(model):
    strategies = [keep_two, "top_k=2", lambda scores, ids: scores, lambda scores, ids: scores / 2]
    result = tw.compare(model, strategy=strategies, max_prompts=3, max_new_tokens=20, seed=1)
    assert [row.name for row in result.rows[1:]] == [
        "keep_two",
        "top_k=2",
        "<lambda>",
        "<lambda> (2)",
    ]
    assert result.row("keep_two").texts == result.row("top_k=2").texts
    assert tw.compare(model, strategy=keep_two, max_prompts=1).rows[1].name == "keep_two"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda scores: scores[:5], r"shape \(5,\)"),
        (lambda scores: scores[None], r"shape \(1, 1024\)"),
        (lambda scores: np.exp(scores) / np.exp(scores).sum(), "shares"),
        (lambda scores: None, "nothing"),
        (lambda scores: scores > 0, "bool"),
        (lambda scores: scores * np.nan, "NaN"),
        (lambda scores: scores - np.inf, "cut every piece"),
        (lambda scores: 1 / 0, r"ZeroDivisionError: division by zero \(test_custom.py, line"),
    ],
)
def test_a_fault_names_the_function(model, body, words):
    def mine(scores, ids):
        return body(scores)

    with pytest.raises(tw.InputError, match=f"mine .*{words}"):
        tw.generate(model, "The", tw.Sampling(custom=mine))


def test_the_docs_example_runs_on_the_command_line(cli, folder):
    page = (ROOT / "docs/code/extending.md").read_text("utf-8")
    Path("mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    name = re.search(r"custom=(mine.py:\w+)", page)[1]
    shown = cli("generate", folder, "--custom", name, "--trace", "--max-new-tokens", 1)
    assert f"by custom {name}" in shown.out and f"--custom {name}" in shown.err
    rows = cli("compare", folder, "--strategy", f"custom={name}", "--max-prompts", 2, "--json")
    assert rows.json["rows"][1]["name"] == f"custom={name}"
    assert "there is no function nope" in cli("generate", folder, "--custom", "mine.py:nope").err


def test_no_file_of_settings_or_saved_result_runs_code(cli, folder):
    Path("mine.py").write_text(TRIPWIRE)
    flags = "--max-prompts", 1, "--json"
    saved = cli("compare", folder, "--strategy", "custom=mine.py:f", *flags).json
    settings = cli("generate", folder, "--custom", "mine.py:f", "--json").json["settings"]
    Path("ran").unlink()
    Path("saved.json").write_text(json.dumps(saved))
    Path("set.toml").write_text('strategies = ["custom=mine.py:f"]')
    assert cli("compare", "--from-json", "saved.json").status == 0
    assert "may not run code" in cli("compare", folder, "--config", "set.toml").err
    with pytest.raises(tw.InputError, match="Give a function"):
        tw.Sampling(**settings)
    assert not Path("ran").exists()


def test_a_model_encodes_decodes_and_scores(model):
    text = "Größe of the 🎡"
    ids = model.encode(text)
    step = next(tw.stream(model, text))
    assert model.decode(ids) == model.decode(np.array(ids)) == text
    assert isinstance(model, tw.Model) and isinstance(step, tw.Step)
    np.testing.assert_array_equal(model.scores(text), step.scores)
    np.testing.assert_array_equal(model.scores(ids * 20), next(tw.stream(model, ids * 20)).scores)
    assert tw.generate(model, np.array(ids), seed=1) == tw.generate(model, text, seed=1)
    with pytest.raises(tw.InputError, match="no piece -1"):
        model.scores([-1])
