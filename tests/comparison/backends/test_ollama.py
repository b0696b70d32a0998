"""compare against a real Ollama."""

from types import SimpleNamespace

import httpx
import pytest

import tokenwheel as tw
from tokenwheel.comparison.backends.engines import to_paste

PROMPTS = ["The value of", "If the", "A class", "When a", "This is", "For example"]
SMALL = {"prompts": PROMPTS, "max_new_tokens": 30, "seed": 1}
PENALTIES = ["repetition_penalty=1.5", "presence_penalty=1", "frequency_penalty=1"]


def test_a_plain_prompt_gets_no_template_and_no_default_cut(ollama, folder):
    specs = ["greedy", "temperature=1.5"]
    local = tw.compare(folder, strategy=specs, samples=24, **SMALL)
    served = tw.compare("manual", endpoint=ollama.url, strategy=specs, samples=24, **SMALL)
    # Its cache has half the precision, so a text may part from ours.
    assert sum(map(str.__eq__, local.rows[0].texts, served.rows[0].texts)) >= 96
    assert served.rows[0].perplexity == pytest.approx(local.rows[0].perplexity, rel=0.05)
    # Its own top-k of 40 would leave less than half of this.
    assert served.rows[1].perplexity == pytest.approx(local.rows[1].perplexity, rel=0.3)


@pytest.mark.parametrize("name", ["manual", "llama"])
def test_a_penalty_is_measured_only_where_it_acts(ollama, name):
    """Ollama 0.24 ignores all three for our own export, and obeys them for a Llama."""

    def text(**options):
        options |= {"temperature": 0, "num_predict": 40}
        body = {"model": name, "prompt": "The value of", "raw": True, "stream": False}
        answer = httpx.post(
            f"{ollama.url}/api/generate", json=body | {"options": options}, timeout=60
        )
        return answer.json()["response"]

    specs = ["greedy", *(f"greedy,{penalty}" for penalty in PENALTIES)]
    result = tw.compare(name, endpoint=ollama.url, strategy=specs, **SMALL)
    greedy, *penalised = result.rows
    if text(repeat_penalty=1) != text(repeat_penalty=2):
        assert [row.texts != greedy.texts for row in penalised] == [True] * 3
    else:
        assert penalised == []
        for penalty in PENALTIES:
            assert f"refuses {penalty.partition('=')[0]}" in " ".join(result.notices)


@pytest.mark.parametrize("name", ["manual", "llama"])
def test_top_p_and_temperature_act_in_the_order_that_the_row_names(ollama, name):
    """Ollama 0.24 has transformers' order for our own export, and llama.cpp's for a Llama."""
    measured = {}
    for order in ("transformers", "llama.cpp"):
        specs = ["greedy", f"temperature=30,top_p=0.02,order={order}"]
        try:
            greedy, row = tw.compare(name, endpoint=ollama.url, strategy=specs, **SMALL).rows
            measured[order] = sum(map(str.__eq__, row.texts, greedy.texts)) >= 4
        except tw.InputError as error:
            if "measures that one" not in str(error):
                raise
    assert measured in ({"transformers": False}, {"llama.cpp": True})


def test_the_pasted_lines_give_the_rows_own_texts(ollama):
    named = {"temperature": 0.7, "top_k": 20, "repetition_penalty": 1.3, "frequency_penalty": 0.5}
    sampling = tw.Sampling(**named)
    lines = to_paste(sampling, SimpleNamespace(length=30))["ollama"]
    ollama.create("someone/cured", "llama.gguf", lines)
    pasted = tw.compare("someone/cured", endpoint=ollama.url, strategy="served", **SMALL)
    before, row = tw.compare(
        "llama", endpoint=ollama.url + "/api/chat", strategy=["served", sampling], **SMALL
    ).rows
    assert pasted.rows[0].texts == row.texts != before.texts


def test_an_answer_that_ollama_cuts_is_stuck(ollama):
    prompts = ["7. What says the cow", "7. What says the cat"]
    (row,) = tw.compare(
        "thinker", endpoint=ollama.url, prompts=prompts, chat=True, strategy="greedy"
    ).rows
    assert row.texts[0].startswith("It says moo moo")
    assert (row.stuck, row.cut_off) == (0.5, 0)


@pytest.mark.parametrize(
    ("name", "prompt", "words"), [("absent", "The", "not found"), ("manual", "", "empty prompt")]
)
def test_what_ollama_cannot_do_is_one_line(ollama, name, prompt, words):
    with pytest.raises(tw.InputError, match=words):
        tw.compare(name, endpoint=ollama.url, prompts=[prompt, "If"], strategy="greedy")


def test_a_local_model_has_no_served_settings(folder):
    with pytest.raises(tw.InputError, match="a server's own setting"):
        tw.compare(folder, strategy="served")


def test_a_cure_pasted_into_a_modelfile_gives_the_measured_texts(ollama):
    asked = {"endpoint": ollama.url, "max_new_tokens": 200, "seed": 1, "concurrency": 1}
    asked["prompts"] = [f"{prompt} {word}" for prompt in PROMPTS for word in ("name", "type")]
    cured = tw.compare("manual", cure="greedy", **asked)
    ollama.create("cured", "manual.gguf", cured.recommendation.engines["ollama"])
    before, after = tw.compare("cured", strategy=["greedy", "served"], **asked).rows
    measured = tw.compare("manual", strategy=f"served,{cured.recommendation.name}", **asked)
    assert sum(map(str.__eq__, after.texts, measured.rows[0].texts)) >= len(after.texts) - 2
    assert after.stuck < before.stuck  # Twelve sampled texts cannot say by how much.


def test_a_penalty_that_was_seen_to_act_is_pasted_without_a_doubt(ollama):
    asked = {"endpoint": ollama.url, "max_new_tokens": 200, "seed": 1, "concurrency": 1}
    asked["prompts"] = [f"{prompt} {word}" for prompt in PROMPTS for word in ("name", "type")]
    result = tw.compare("llama", cure="greedy,repetition_penalty=1.01", **asked)
    lines = result.recommendation.engines["ollama"]
    assert "PARAMETER repeat_penalty" in lines and "ignore penalties" not in lines
