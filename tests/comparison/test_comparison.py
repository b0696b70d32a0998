import json
from pathlib import Path

import numpy as np
import pytest

import tokenwheel as tw
from support import ROOT, Notices, table_model
from tokenwheel.comparison.strategies import parse_strategies, read_strategy_set
from tokenwheel.decoding.rules.specs import spec_of


def test_sweeps_include_both_ends_and_multiply():
    swept = parse_strategies(["temperature=0.2:1.6:0.2"])
    assert [s.temperature for s in swept.values()] == [0.2, 0.4, 0.6, 0.8, 1, 1.2, 1.4, 1.6]
    assert list(parse_strategies(["top_k=10:20:10,top_p=0.9"])) == [
        "top_k=10,top_p=0.9",
        "top_k=20,top_p=0.9",
    ]


@pytest.mark.parametrize(
    "spec", ["greedy", "greedy,repetition_penalty=1.2", "temperature=0.8,top_k=40", "temperature=1"]
)
def test_a_spec_is_its_rows_name_and_comes_back_from_its_settings(spec):
    assert spec_of(parse_strategies([spec])[spec]) == spec


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("configs/strategies/*.toml")), ids=lambda path: path.stem
)
def test_the_strategy_sets_parse(path):
    assert len(parse_strategies(read_strategy_set(path, "utf-8"))) > 2


def test_greedy_repeats_and_sampling_varies(model):
    result = tw.compare(model, max_new_tokens=64, seed=1)
    greedy, plain, nucleus = map(result.row, ("greedy", "temperature=1", "top_p=0.9"))
    assert len(result.prompts) == 100 and result.rows[0].name == "human"
    assert greedy.rep_4 > max(0.15, 10 * nucleus.rep_4)
    assert plain.distinct_2 > 3 * greedy.distinct_2
    assert greedy.perplexity < nucleus.perplexity < plain.perplexity


def test_rows_hold_what_generate_gives_and_what_really_followed(model):
    result = tw.compare(
        model, strategy=["greedy", "top_k=9"], max_prompts=5, samples=3, max_new_tokens=40, seed=1
    )
    sampled = result.row("top_k=9")
    for number, seed, text in zip(
        sampled.prompt_numbers, sampled.seeds, sampled.texts, strict=True
    ):
        assert (
            tw.generate(
                model, result.prompts[number], tw.Sampling(top_k=9), seed=seed, max_new_tokens=40
            )[0].text
            == text
        )
    for prompt, human in zip(result.prompts, result.row("human").texts, strict=True):
        assert any(prompt + human.rstrip("\ufffd") in document for document in model.held_out)
    assert result.row("greedy").distinct_samples == pytest.approx(1 / 3)
    assert (sampled.distinct_samples, result.row("greedy").shared_tokens) == (1, 40)


def test_human_continuations_never_overlap():
    words = [f" {number}" for number in range(400)]
    model, notices = table_model(words, np.zeros((401, 401)), held_out=["".join(words)]), Notices()
    human = tw.compare(model, strategy="greedy", max_new_tokens=50, progress=notices).row("human")
    assert human.distinct_2 == 1 and human.mean_tokens == 50
    assert f"room for {len(human.texts)} prompts" in notices.text


def test_prompt_files(model):
    Path("p.txt").write_bytes("\ufeffThe value\r\n\r\nA class".encode())
    Path("p.jsonl").write_text(
        '{"prompt": "The value", "continuation": " of it is lost."}\n{"prompt": "A class"}\n'
    )
    lines, records = (
        tw.compare(model, prompts=name, strategy="greedy", seed=1) for name in ("p.txt", "p.jsonl")
    )
    assert lines.rows == records.rows[1:] and lines.prompts == ["The value", "A class"]
    assert records.row("human").texts == [" of it is lost."]
    Path("p.jsonl").write_text('{"prompt": "a"}\n{"promt": "b"}\n')
    with pytest.raises(tw.InputError, match="line 2"):
        tw.compare(model, prompts="p.jsonl")


def test_other_systems_texts_need_no_model(cli, folder):
    Path("a.txt").write_text("go on go on go on go on\n")
    Path("b.jsonl").write_text(json.dumps({"text": "all of these words differ"}))
    rows = cli("compare", "--texts", "a.txt", "b.jsonl", "--json").json["rows"]
    assert [(r["name"], r["rep_4"], r["loop_rate"]) for r in rows] == [
        ("a.txt", 0.6, None),
        ("b.jsonl", 0, None),
    ]
    assert cli("compare", folder, "--texts", "a.txt", "--json").json["rows"][0]["loop_rate"] == 1


def test_recommend_finds_the_settings_that_wrote_the_human_text():
    rng, words = np.random.default_rng(0), [f" w{number}" for number in range(60)]
    table = np.hstack([rng.normal(0, 2, (61, 60)), np.full((61, 1), -99)])
    written = tw.generate(
        table_model(words, table),
        " w0",
        tw.Sampling(temperature=0.7),
        seed=1,
        samples=40,
        max_new_tokens=60,
    )
    model = table_model(words, table, held_out=[sample.text for sample in written])
    result = tw.compare(model, recommend=True, strategy="temperature=1", max_new_tokens=50, seed=2)
    human, chosen, plain = result.rows
    assert chosen.name == result.recommendation.name and result.recommendation.confirmed
    assert chosen.perplexity == pytest.approx(human.perplexity, rel=0.15)
    assert plain.perplexity > 1.5 * human.perplexity
    assert len(result.prompts) == result.recommendation.search_prompts == 20
