"""Chat, and what real clients send."""

import dataclasses
import threading

import httpx
import numpy as np
import openai
import pytest

import tokenwheel as tw
from support import reciting, table_model
from tokenwheel.listening import Callers
from tokenwheel.web import limits

TOOL = {"type": "function", "function": {"name": "now"}}
MESSAGES = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "What is a class?"}]},
]


@pytest.fixture(scope="module")
def client(address):
    return openai.OpenAI(base_url=address + "v1", api_key="unused", max_retries=0)


def test_chat_uses_the_plain_template_streamed_or_not(client, model):
    plain = "system: Be brief.\nuser: What is a class?\nassistant:"
    texts = [s.text for s in tw.generate(model, plain, seed=3, samples=2, max_new_tokens=20)]
    request = {"model": "m", "messages": MESSAGES, "seed": 3, "n": 2, "max_completion_tokens": 20}
    answer = client.chat.completions.create(**request, logprobs=True, top_logprobs=20)
    assert [choice.message.content for choice in answer.choices] == texts
    tokens = answer.choices[0].logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode(errors="replace") == texts[0]
    scores = model.scores(plain)
    assert tokens[0].top_logprobs[0].logprob == pytest.approx(
        scores.max() - np.log(np.exp(scores).sum()), abs=1e-4
    )
    assert len(tokens[0].top_logprobs) == 20

    options = {"include_usage": True, "include_obfuscation": False}
    with client.chat.completions.stream(**request, stream_options=options) as stream:
        final = stream.until_done().current_completion_snapshot
    assert [(c.message.role, c.message.content) for c in final.choices] == [
        ("assistant", text) for text in texts
    ]
    assert final.usage == answer.usage


def test_a_plain_answer_ends_where_the_next_turn_begins(serve):
    model = reciting(["user: hi\nassistant:", " Hello", "\nuser:", " more"])
    answer = httpx.post(
        serve(model) + "v1/chat/completions", json={"messages": [{"role": "user", "content": "hi"}]}
    )
    (choice,) = answer.json()["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == (" Hello", "stop")


@pytest.mark.parametrize(
    "wrong",
    [
        {"messages": []},
        {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
        {"tool_choice": "required", "tools": [TOOL]},
        {"tool_choice": TOOL, "tools": [TOOL]},
        {"function_call": {"name": "now"}},
        {"modalities": ["text", "audio"]},
        {"web_search_options": {}},
        {"repeat_penalty": 1.2},
        {"response_format": {"type": "json_object"}},
        {"top_logprobs": 3},
    ],
    ids=str,
)
def test_what_chat_cannot_do_is_refused_by_name(client, wrong):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.chat.completions.create(model="m", messages=MESSAGES, extra_body=wrong)
    assert refusal.value.param == next(iter(wrong))


def test_fields_that_change_no_answer_are_accepted(client):
    request = {"model": "m", "messages": MESSAGES, "seed": 3, "max_tokens": 9}
    answer = client.chat.completions.create(
        **request,
        tools=[TOOL],
        tool_choice="auto",
        parallel_tool_calls=True,
        metadata={"chat_id": "1"},
        service_tier="auto",
        prompt_cache_key="key",
        safety_identifier="someone",
        store=True,
        modalities=["text"],
        audio=None,
    )
    assert answer.choices == client.chat.completions.create(**request).choices


@pytest.mark.parametrize("seed", [-1, -(2**63), 2**32, 2**64 - 1])
def test_any_64_bit_seed_gives_a_text_that_generate_can_repeat(client, model, seed):
    answer = client.completions.create(
        model="m", prompt="The", seed=seed, stop=list("0123456789!@#$%^")
    )
    again = tw.generate(
        model, "The", seed=answer.seed, max_new_tokens=16, stop=list("0123456789!@#$%^")
    )
    assert answer.choices[0].text == again[0].text


def test_new_samplers_and_beams_over_http(client, model):
    for named in ({"logit_bias": {5: 9.0}, "typical_p": 0.8}, {"num_beams": 3}):
        answer = client.completions.create(model="m", prompt="The", seed=1, extra_body=named)
        expected = tw.generate(model, "The", tw.Sampling(**named), seed=1, max_new_tokens=16)
        assert answer.choices[0].text == expected[0].text


def test_with_echo_a_generated_end_of_text_has_its_entry(serve):
    """lm-evaluation-harness sums all entries after the context but the last."""
    model = table_model("ab", np.log([[0.25, 0.5, 0.25], [0.125, 0.125, 0.75], [0.5, 0.25, 0.25]]))
    request = {"prompt": [0, 0, 1], "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    logprobs = httpx.post(serve(model) + "v1/completions", json=request).json()["choices"][0][
        "logprobs"
    ]
    assert logprobs["tokens"] == ["a", "a", "b", "<|endoftext|>"]
    assert sum(logprobs["token_logprobs"][1:-1]) == pytest.approx(np.log(0.25 * 0.5))


def test_an_allowed_origin_passes_the_browsers_checks_and_no_other_does(serve, model):
    url = serve(model, Callers(origins=["http://localhost:3000"])) + "v1/completions"
    asking = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization",
    }
    for origin, allowed in (("http://localhost:3000", True), ("http://localhost:3001", False)):
        first = httpx.options(url, headers={"origin": origin, **asking})
        second = httpx.post(url, headers={"origin": origin}, json={})
        assert first.is_success == second.is_success == allowed
        assert second.headers.get("access-control-allow-origin") == (origin if allowed else None)


def test_a_device_that_allows_one_thread_gets_one(serve):
    model, threads = table_model("a", [[0, -99]] * 2), set()
    scores = model.network.next_scores
    model.network.next_scores = lambda *batch: (threads.add(threading.get_ident()), scores(*batch))[
        1
    ]
    address = serve(model, Callers(), True)
    for route in ("api/wheel", "v1/completions"):
        assert httpx.post(address + route, json={}).is_success
    assert len(threads) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("route", "asked", "written"),
    [
        ("completions", {"max_tokens": 32_000}, 40),
        ("completions", {"max_tokens": 32_000, "num_beams": 2}, 20),
        ("chat", {"max_tokens": 32_000}, 40),
        ("chat", {"max_completion_tokens": 10**30}, 40),
    ],
)
def test_a_large_max_tokens_writes_up_to_the_limit(
    serve, model, monkeypatch, route, asked, written, stream
):
    monkeypatch.setattr(limits, "MAX_TOKENS", 40)
    monkeypatch.setattr(limits, "BEAM_TOKENS", 40)
    client = openai.OpenAI(base_url=serve(model) + "v1", api_key="unused", max_retries=0)
    endless = {"logit_bias": {model.tokenizer.end_of_text: -100}, "seed": 1}
    request = {"model": "m", "stream": stream, "extra_body": asked | endless}
    if stream:
        request["stream_options"] = {"include_usage": True}
    if route == "chat":
        answer = client.chat.completions.create(messages=MESSAGES, **request)
    else:
        answer = client.completions.create(prompt="The", **request)
    last, totals = list(answer)[-2:] if stream else (answer, answer)
    assert (last.choices[0].finish_reason, totals.usage.completion_tokens) == ("length", written)


def test_no_route_sends_the_held_out_text(serve, model):
    secret = "Zebras Keep This One Secret from everyone"
    address = serve(dataclasses.replace(model, held_out=[secret]))
    answers = [httpx.get(address + route) for route in ("", "api/model", "v1/models")]
    questions = [(f"api/{name}", {}) for name in ("wheel", "text", "words", "attention")]
    questions += [("api/lesson", {"part": part}) for part in ("loop", "repeat", "truth")]
    questions += [("v1/completions", {}), ("v1/chat/completions", {"messages": MESSAGES})]
    answers += [httpx.post(address + route, json=body, timeout=60) for route, body in questions]
    assert all(answer.is_success and "Zebras" not in answer.text for answer in answers)
    example = answers[1].json()["example"]
    own = tw.generate(model, "", tw.Sampling(top_k=40), seed=0, samples=4, max_new_tokens=60)
    assert example and any(example in " ".join(sample.text.split()) for sample in own)
