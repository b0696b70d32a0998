"""What a client gets from the guard, with a stand-in whose answers are scripted."""

import itertools
import json
import re
import threading
import time

import httpx
import openai
import pytest

from tokenwheel.guard import retries, server

MESSAGES = [{"role": "user", "content": "Tell me about it."}]
OPENING = "The old mill stood by a river. Its wheel turned slowly."
LAP = " Its wheel turned slowly."
ENDING = " Then winter came, and ice held everything still."
HEAD = {"id": "first", "object": "chat.completion.chunk", "created": 1, "model": "m"}
USAGE = {"prompt_tokens": 30, "completion_tokens": 9, "total_tokens": 39}


def event(delta, finish=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return f"data: {json.dumps(HEAD | {'choices': [choice]} | more)}\n\n".encode()


def words(text, field="content", **more):
    return [event({field: word}, **more) for word in re.findall(r"\s*\S+", text)]


def call(arguments, index=0):
    function = {"name": "look", "arguments": ""}
    opening = {"index": index, "id": f"c{index}", "type": "function", "function": function}
    parts = [
        {"index": index, "function": {"arguments": a}} for a in re.findall(".{1,5}", arguments)
    ]
    return [event({"tool_calls": [each]}) for each in [opening, *parts]]


def stream(*parts, finish="stop"):
    usage = f"data: {json.dumps(HEAD | {'choices': [], 'usage': USAGE})}\n\n".encode()
    ending = [event({}, finish), usage, b"data: [DONE]\n\n"]
    return 200, itertools.chain([event({"role": "assistant"})], *parts, ending)


def endless(lap, field="content"):
    return itertools.cycle(words(lap, field))


@pytest.fixture
def chat(stand_in, guard):
    """Scripts the stand-in's answers, and asks through OpenAI's client, which joins a stream."""
    stand_in.owner = "llamacpp"
    client = openai.OpenAI(base_url=guard(stand_in.url) + "/v1", api_key="k", max_retries=0)

    def ask(streams, *answers, **request):
        script = iter(answers)
        stand_in.reply = lambda _: next(script)
        request = {"model": "m", "messages": MESSAGES} | request
        if not streams:
            return client.chat.completions.create(**request)
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        options = {"stream": True, "stream_options": {"include_usage": True}}
        chunks = list(client.chat.completions.create(**request, **options))
        assert {chunk.id for chunk in chunks} == {"first"}
        for chunk in chunks:
            state.handle_chunk(chunk)
        whole = state.current_completion_snapshot
        if report := getattr(chunks[-1], "tokenwheel", None):
            whole.tokenwheel = report
        return whole

    ask.url = str(client.base_url).removesuffix("/v1/")
    with client:
        yield ask


both_ways = pytest.mark.parametrize("streams", [False, True])


def test_a_healthy_stream_arrives_byte_for_byte(chat, stand_in):
    events = list(stream(words(OPENING + ENDING, novelty={"a": 1}), call('{"at": "é"}'))[1])
    stand_in.reply = lambda _: (200, iter(events), [("x-request-id", "7")])
    request = {"messages": MESSAGES, "stream": True, "novel_setting": [1]}
    answer = httpx.post(chat.url + "/v1/chat/completions?v=1", json=request)
    assert (answer.content, answer.headers["x-request-id"]) == (b"".join(events), "7")
    assert (stand_in.seen, stand_in.paths) == ([request], ["/v1/chat/completions?v=1"])


def test_unusual_streams_are_no_errors(chat, stand_in):
    parts = event({"content": [{"type": "text", "text": "Hi"}]})
    events = [parts, *words(OPENING), b"data: [DONE]\n\n"]  # with no finish reason
    stand_in.reply = lambda _: (200, b"\xef\xbb\xbf" + b"".join(events).replace(b"\n", b"\r"))
    answer = httpx.post(chat.url + "/v1/chat/completions", json={"stream": True})
    assert answer.content == b"".join(events)


def test_a_healthy_answer_is_joined_for_a_client_that_does_not_stream(chat, stand_in):
    parts = words("Hm, well.", "reasoning_content"), words(OPENING, novelty=1), call('{"a": 1}')
    answer = chat(False, stream(*parts, call('{"b": 2}', 1), finish="tool_calls")).to_dict()
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": "look", "arguments": arguments}}
        for n, arguments in enumerate(['{"a": 1}', '{"b": 2}'])
    ]
    message = {"role": "assistant", "content": OPENING, "reasoning_content": "Hm, well."}
    choice = {"index": 0, "message": message | {"tool_calls": calls}, "finish_reason": "tool_calls"}
    expected = {"object": "chat.completion", "choices": [choice], "usage": USAGE, "novelty": 1}
    assert answer == HEAD | expected
    assert stand_in.keys == {"Bearer k"}


@both_ways
def test_a_loop_is_dropped_and_the_kept_text_is_continued(chat, stand_in, streams):
    second = stream(words(ENDING, id="second"))
    answer = chat(streams, stream(words(OPENING), endless(LAP)), second, max_tokens=100, top_p=0.5)
    (choice,) = answer.choices
    assert (choice.message.role, choice.message.content) == ("assistant", OPENING + ENDING)
    assert (choice.finish_reason, answer.tokenwheel) == ("stop", {"rewinds": 1, "gave_up": False})
    kept = len(OPENING) // 4
    assert (answer.usage.completion_tokens, answer.usage.total_tokens) == (kept + 9, 39)
    retry = stand_in.seen[1]
    assert retry["messages"] == [*MESSAGES, {"role": "assistant", "content": OPENING}]
    assert (retry["max_tokens"], retry["top_p"], retry["dry_multiplier"]) == (100 - kept, 0.5, 0.8)
    assert retry["continue_final_message"] and retry["repeat_last_n"] == 64


@both_ways
def test_after_rewinds_in_vain_it_ends_before_the_loop(chat, stand_in, streams):
    tries = [stream(endless(LAP)) for _ in range(4)]
    answer = chat(streams, stream(words(OPENING), endless(LAP)), *tries)
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == (
        OPENING,
        "length",
    )
    assert answer.tokenwheel == {"rewinds": 4, "gave_up": True}
    assert [body["repeat_penalty"] for body in stand_in.seen[1:]] == [1.1, 1.2, 1.3, 1.5]
    metrics = httpx.get(chat.url + "/metrics").text
    for name, count in {"answers": 1, "loops": 1, "rewinds": 4, "gave_up": 1}.items():
        assert f"\ntokenwheel_guard_{name}_total {count}.0\n" in metrics


@pytest.mark.parametrize("obstacle", ["an unknown engine", "a grammar", "a refusal"])
@both_ways
def test_what_cannot_be_continued_is_asked_again_unless_it_was_seen(
    chat, stand_in, streams, obstacle
):
    stand_in.owner = "someone" if obstacle == "an unknown engine" else "vllm"
    request = {"response_format": {"type": "json_object"}} if obstacle == "a grammar" else {}
    refusals = [(400, {"error": "no prefill"})] * (obstacle == "a refusal")
    first = stream(words(OPENING), endless(LAP))
    answer = chat(streams, first, *refusals, stream(words("Quite different.")), **request)
    (choice,) = answer.choices
    expected = (OPENING, "length") if streams else ("Quite different.", "stop")
    assert (choice.message.content, choice.finish_reason) == expected
    assert answer.tokenwheel["gave_up"] == streams
    if not streams:
        assert stand_in.seen[-1]["messages"] == MESSAGES
        assert stand_in.seen[-1].keys() & {"frequency_penalty", "repetition_penalty"}


@both_ways
def test_a_loop_in_the_thinking_is_continued_as_thinking(chat, stand_in, streams):
    first = stream(words(OPENING, "reasoning_content"), endless(LAP, "reasoning_content"))
    second = stream(words(ENDING, "reasoning_content"), words("Yes."))
    message = chat(streams, first, second).choices[0].message
    assert (message.reasoning_content, message.content) == (OPENING + ENDING, "Yes.")
    begun = {"role": "assistant", "content": "", "reasoning_content": OPENING}
    assert stand_in.seen[1]["messages"][-1] == begun


@both_ways
def test_a_tool_call_that_loops_never_arrives(chat, streams):
    def looping():
        return stream(call('{"text": "' + "and on " * 400), finish="tool_calls")

    (choice,) = chat(streams, looping(), stream(call("{}"), finish="tool_calls")).choices
    assert [each.function.arguments for each in choice.message.tool_calls] == ["{}"]
    assert (choice.message.role, choice.finish_reason) == ("assistant", "tool_calls")
    (choice,) = chat(streams, *(looping() for _ in range(5))).choices
    assert (choice.message.tool_calls, choice.finish_reason) == (None, "length")


def test_one_large_chunk_is_cut_within(chat):
    first = stream([event({"content": OPENING + LAP * 30})], finish="length")
    assert chat(True, first, stream(words(ENDING))).choices[0].message.content == OPENING + ENDING


def test_nothing_is_asked_for_beyond_max_tokens(chat, stand_in):
    answer = chat(True, stream(words(OPENING), endless(LAP)), max_tokens=10)
    assert (answer.choices[0].finish_reason, len(stand_in.seen)) == ("length", 1)


@both_ways
def test_an_honest_repeat_passes(chat, streams):
    lines = "I will feed the cat.\n" * 20
    asked = [{"role": "user", "content": [{"type": "text", "text": "Write: I will feed the cat."}]}]
    answer = chat(streams, stream(words(lines)), messages=asked)
    assert answer.choices[0].message.content == lines.strip()
    assert not hasattr(answer, "tokenwheel")


def test_text_is_passed_on_before_the_answer_ends_and_a_hold_is_not_silent(
    chat, stand_in, monkeypatch
):
    monkeypatch.setattr(server, "KEEP_ALIVE_SECONDS", 0)
    heard = threading.Event()

    def waiting():
        yield from words(OPENING)
        while not heard.wait(0.01):
            yield b": the upstream's own comment\n\n"

    stand_in.reply = lambda _: stream(waiting())
    request = {"messages": MESSAGES, "stream": True}
    with httpx.stream("POST", chat.url + "/v1/chat/completions", json=request) as answer:
        lines = answer.iter_lines()
        assert any("wheel" in line for line in lines) and ": held" in lines
        heard.set()
        assert "data: [DONE]" in lines


def test_ollamas_own_cut_after_equal_tokens_is_a_loop_and_no_error(stand_in, guard):
    def line(text, **more):
        return json.dumps({"model": "m", "response": text, "done": False} | more).encode() + b"\n"

    cut = [line("Look"), line(" here."), *[line("\n")] * 30]
    script = iter([cut, [line(" Done."), line("", done=True, done_reason="stop", eval_count=2)]])
    stand_in.reply = lambda _: (200, iter(next(script)))
    request = {"model": "m", "prompt": "Hi", "raw": True, "stream": False}
    answer = httpx.post(guard(stand_in.url) + "/api/generate", json=request).json()
    assert (answer["response"], answer["done"]) == ("Look here. Done.", True)
    assert stand_in.seen[1]["prompt"] == "HiLook here."


def test_a_very_fast_answer_of_ollamas_is_not_closed_early(stand_in, guard, monkeypatch):
    monkeypatch.setattr(retries, "FAST_CHUNKS_A_SECOND", 0)
    monkeypatch.setattr(retries, "SECONDS_TO_END", 60)
    ended = []

    def looping():
        for _ in range(60):
            yield json.dumps({"response": LAP, "done": False}).encode() + b"\n"
            time.sleep(0.002)
        ended.append(True)

    stand_in.reply = lambda _: (200, looping())
    request = {"prompt": "Hi", "raw": True, "stream": False}
    answer = httpx.post(guard(stand_in.url) + "/api/generate", json=request, timeout=60).json()
    assert answer["tokenwheel"]["gave_up"] and len(ended) == len(stand_in.seen) == 5
