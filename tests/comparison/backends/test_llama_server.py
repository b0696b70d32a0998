"""compare against llama.cpp's real server, and our own."""

import pytest

import tokenwheel as tw

SMALL = {"max_prompts": 20, "max_new_tokens": 30, "seed": 1}


def test_llama_servers_rows_agree_with_the_local_ones(llama_server, folder):
    exact = ["greedy", "greedy,repetition_penalty=1.3", "greedy,dry_multiplier=0.8"]
    sampled = ["temperature=1", "temperature=1.5,min_p=0.1"]
    # With one sample a prompt, the two perplexities differ by up to 30 % by chance.
    local, served = (
        tw.compare(folder, strategy=exact + sampled, endpoint=url, samples=8, **SMALL)
        for url in (None, llama_server)
    )
    for name in exact:
        same = list(map(str.__eq__, local.row(name).texts, served.row(name).texts))
        assert sum(same) >= 0.95 * len(same) >= 19
        assert served.row(name).perplexity == pytest.approx(local.row(name).perplexity, rel=0.03)
    for name in sampled:  # its own top-k 40 and min-p 0.05 would halve the first one's perplexity
        assert served.row(name).perplexity == pytest.approx(local.row(name).perplexity, rel=0.3)
    assert served.row("human").perplexity is served.row("temperature=1").entropy is None


def test_half_characters_from_llama_server_are_measured_too(llama_server, folder):
    result = tw.compare(folder, strategy="temperature=50", endpoint=llama_server, **SMALL)
    assert sum("\ufffd" in text for text in result.rows[1].texts) > 10


def test_llama_server_answers_a_chat(llama_server):
    result = tw.compare(
        "any",
        endpoint=llama_server + "/v1/",
        chat=True,
        prompts=["Hi"],
        strategy="greedy",
        max_new_tokens=5,
    )
    assert result.rows[0].mean_tokens == 5 and result.rows[0].perplexity > 1


def test_every_setting_that_llama_server_takes_is_found_to_act(llama_server, folder):
    specs = [
        "top_k=5,top_p=0.9,min_p=0.1,typical_p=0.9,top_n_sigma=2,xtc_probability=0.5",
        "repetition_penalty=1.1,presence_penalty=0.1,frequency_penalty=0.1,dry_multiplier=0.1",
        "mirostat_tau=3,logit_bias=#9=-1",
    ]
    result = tw.compare(folder, strategy=specs, endpoint=llama_server, **SMALL | {"max_prompts": 2})
    assert [row.name for row in result.rows] == ["human", *specs]
    assert not any("test" in notice for notice in result.notices)


def test_requests_that_overfill_the_shared_context_are_sent_fewer_at_once(llama_with):
    url = llama_with("-m thinker.gguf -c 256 -np 4 --kv-unified --ignore-eos")
    prompts = [f"user: {number}. What says the cow" for number in range(24)]
    result = tw.compare("m", endpoint=url, prompts=prompts, strategy="greedy", max_new_tokens=110)
    assert len(result.rows[0].texts) == 24
    assert any("at once" in notice for notice in result.notices)


def test_a_context_that_ends_texts_early_is_named(llama_server):
    result = tw.compare(
        "m", endpoint=llama_server, prompts=["The"], strategy="greedy", max_new_tokens=400
    )
    assert result.rows[0].mean_tokens < 400
    assert any("larger context" in notice for notice in result.notices)


def test_speculated_tokens_do_not_lower_the_perplexity(llama_with):
    sizes = "--spec-ngram-simple-size-n 2 --spec-ngram-simple-size-m 4"
    url = llama_with(f"-m manual.gguf --spec-type ngram-simple {sizes}")
    prompts = ["The value of the value of the value of the"]
    plain, speculating = (
        tw.compare("m", endpoint=each, prompts=prompts, strategy="greedy", max_new_tokens=50)
        for each in (llama_with("-m manual.gguf"), url)
    )
    if speculating.rows[0].perplexity is None:
        assert any("placeholders" in notice for notice in speculating.notices)
    else:  # a version that gives the real figures
        assert speculating.rows[0].perplexity == pytest.approx(plain.rows[0].perplexity, rel=0.02)


def test_our_own_server_gives_the_local_rows(address, folder):
    local, served = (
        tw.compare(folder, strategy="typical_p=0.8", endpoint=url, **SMALL)
        for url in (None, address)
    )
    for ours, theirs in zip(local.rows, served.rows, strict=True):
        assert theirs.texts == ours.texts
        assert theirs.perplexity == pytest.approx(ours.perplexity, rel=0.02)
