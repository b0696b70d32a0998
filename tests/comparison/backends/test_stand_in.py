"""compare against a stand-in, for engines that cannot be run here and for servers that fail."""

import email.utils
import json
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

import tokenwheel as tw
from tokenwheel.comparison.backends import endpoint
from tokenwheel.errors import Interrupted
from tokenwheel.progress import Progress

KEY = "sk-not-a-real-key"
OPENAIS_KEY = "sk-not-openais-own"


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the client would have slept."""
    slept = []
    monkeypatch.setattr(endpoint, "time", SimpleNamespace(sleep=slept.append, time=time.time))
    return slept


def says(text, **more):
    return 200, {"choices": [{"text": text, **more}], "usage": {"completion_tokens": 5}}


def obeying(*fields):
    """A server whose text depends on these fields alone."""
    return lambda body: says(f"a b c d {[body.get(field) for field in fields]}")


fine = obeying("temperature", "top_p")


def for_rows(reply):
    """Answers the tests of settings well, and the rows' own prompts with `reply`."""
    return lambda body: reply(body) if len(asked_of(body)) == 1 else fine(body)


def asked_of(body):
    return body["messages"][-1]["content"] if "messages" in body else body["prompt"]


def refusal(status, message, field=None):
    return status, {"error": {"message": message, "param": field}}


def compare(stand_in, strategy="greedy", prompts="a", **more):
    more = {"max_new_tokens": 5} | more
    return tw.compare("m", endpoint=stand_in.url, prompts=[*prompts], strategy=strategy, **more)


def names(result):
    return [row.name for row in result.rows]


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", OPENAIS_KEY),
        ("https://eu.api.openai.com", OPENAIS_KEY),
        ("http://api.openai.com/v1", KEY),
        ("https://api.openai.com.example/v1", KEY),
        ("https://host.example/api.openai.com/v1", KEY),
        ("https://host.example\\.api.openai.com/v1", KEY),
    ],
)
def test_openais_key_is_for_its_own_host_alone(monkeypatch, url, key):
    """No request is sent."""
    monkeypatch.setenv("OPENAI_API_KEY", OPENAIS_KEY)
    monkeypatch.setenv("TOKENWHEEL_API_KEY", KEY)
    request = SimpleNamespace(headers={})
    endpoint.Endpoint(url, 1, 1, print).authorised(request)
    assert request.headers == {"Authorization": f"Bearer {key}"}


def test_another_server_never_gets_openais_key_and_a_401_says_so(stand_in, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", OPENAIS_KEY)
    stand_in.reply = lambda body: refusal(401, "no key")
    with pytest.raises(tw.InputError, match="Set TOKENWHEEL_API_KEY: OPENAI_API_KEY is sent to"):
        compare(stand_in)
    assert stand_in.keys == {None}


def test_finished_texts_survive_a_failure_and_the_key_is_never_shown(
    cli, stand_in, monkeypatch, pauses
):
    monkeypatch.setenv("TOKENWHEEL_API_KEY", KEY)
    stand_in.reply = for_rows(
        lambda body: (
            refusal(500, f"bad {KEY} \x1b[2J")
            if (body["top_p"], body["prompt"]) == (0.5, "c")
            else fine(body)
        )
    )
    Path("prompts.txt").write_text("a\nb\nc\n", "utf-8")
    flags = [
        "--strategy",
        "greedy",
        "--strategy",
        "top_p=0.5",
        "--prompts",
        "prompts.txt",
        "--concurrency",
        "1",
    ]
    outcome = cli(
        "compare", "m", "--endpoint", stand_in.url, *flags, "--json", "--report", "r.html"
    )
    result = json.loads(outcome.out)
    assert outcome.status == 2 and "status 500" in outcome.err.splitlines()[-1]
    assert [len(row["texts"]) for row in result["rows"]] == [3, 2]
    assert result["unfinished"] == ["top_p=0.5"]
    assert stand_in.keys == {f"Bearer {KEY}"}
    assert KEY not in outcome.out + outcome.err + Path("r.html").read_text("utf-8")
    assert "\x1b[2J" not in outcome.err


@pytest.mark.parametrize("task", [{"strategy": "greedy"}, {"strategy": None, "cure": "greedy"}])
def test_after_a_failure_saved_is_a_comparison_with_the_finished_texts(stand_in, task):
    stand_in.reply = for_rows(
        lambda body: refusal(400, "no") if body["prompt"] == "c" else fine(body)
    )
    with pytest.raises(tw.InputError, match="status 400") as failure:
        compare(stand_in, prompts="abc", concurrency=1, **task)
    (row,) = failure.value.saved.rows
    assert row.prompt_numbers == [0, 1]


@pytest.mark.parametrize("task", [{"strategy": "greedy"}, {"strategy": None, "cure": "greedy"}])
def test_after_ctrl_c_saved_is_a_comparison_with_the_finished_texts(stand_in, task):
    stopped = threading.Event()

    def hangs_at_the_second(body):
        if body["prompt"] == "b":
            stopped.wait(10)
        return fine(body)

    class Interrupting(Progress):
        def advance(self, *_):
            raise KeyboardInterrupt

    stand_in.reply = for_rows(hangs_at_the_second)
    with pytest.raises(Interrupted) as stop:
        compare(stand_in, prompts="ab", concurrency=1, progress=Interrupting(), **task)
    stopped.set()
    (row,) = stop.value.saved.rows
    assert row.prompt_numbers == [0]


def test_a_failure_before_any_text_has_nothing_saved(stand_in):
    stand_in.reply = lambda body: refusal(400, "no")
    with pytest.raises(tw.InputError, match="status 400") as failure:
        compare(stand_in, max_new_tokens=None)
    assert not hasattr(failure.value, "saved")


def test_an_unknown_engine_gets_only_openais_settings_and_a_flag(cli, stand_in):
    stand_in.reply = fine
    result = cli("compare", "big", "--endpoint", stand_in.url, "--max-prompts", 2, "--json").json
    assert "top_k=40" not in [row["name"] for row in result["rows"]]
    assert any("engine is not known" in notice for notice in result["notices"])
    row = result["rows"][1]
    assert [row[key] for key in ("rep_4", "mean_tokens", "perplexity")] == [0, 5, None]
    stand_in.seen.clear()
    refused = cli("compare", "big", "--endpoint", stand_in.url, "--strategy", "top_k=3")
    assert refused.status == 2 and "top_k cannot be sent" in refused.err and not stand_in.seen


@pytest.mark.parametrize(
    ("owner", "off"),
    [
        ("vllm", {"top_k": -1, "min_tokens": 0, "repetition_penalty": 1}),
        ("organization_owner", {"top_k": 0, "repeat_penalty": 1}),  # LM Studio
    ],
)
def test_an_engine_gets_its_own_names_and_its_defaults_turned_off(stand_in, owner, off):
    stand_in.owner = owner
    stand_in.reply = fine
    compare(stand_in, "temperature=1")
    assert stand_in.seen[-1].items() >= (off | {"temperature": 1, "top_p": 1, "min_p": 0}).items()


def test_a_row_with_an_ignored_setting_is_left_out(stand_in):
    stand_in.reply = obeying("temperature", "presence_penalty")
    result = compare(stand_in, ["presence_penalty=1", "frequency_penalty=1", "top_p=0.5"])
    assert names(result) == ["presence_penalty=1"]
    assert "refuses frequency_penalty" in result.notices[-2]
    assert "refuses top_p" in result.notices[-1]


def test_a_server_that_ignores_the_seed_does_not_seem_to_obey_everything(stand_in):
    stand_in.reply = lambda body: says(str(len(stand_in.seen) if body["temperature"] else 0))
    assert names(compare(stand_in, ["temperature=0.5", "top_p=0.5"])) == ["temperature=0.5"]


def test_a_server_that_is_always_greedy_gives_that_row_alone(stand_in):
    stand_in.reply = obeying("prompt")
    assert names(compare(stand_in, ["greedy", "temperature=1"])) == ["greedy"]


def test_a_test_that_shows_nothing_leaves_the_row_in_with_a_notice(stand_in):
    stand_in.reply = lambda body: says("")
    result = compare(stand_in, "top_p=0.5")
    assert names(result) == ["top_p=0.5"]
    assert any("top_p got the same answer" in notice for notice in result.notices)


def reasoning_model(body):
    """Refuses what OpenAI's do, in their words."""
    if "max_tokens" in body:
        words = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead"
        return refusal(400, words, "max_tokens")
    if "logprobs" in body:
        return refusal(403, "You are not allowed to request logprobs from this model")
    if body["temperature"] != 1:
        return refusal(400, "'temperature' does not support that with this model", "temperature")
    for field in body.keys() & {"top_p", "presence_penalty", "frequency_penalty"}:
        return refusal(400, f"Unsupported parameter: '{field}'", field)
    if body["max_completion_tokens"] < 500:
        return refusal(400, "Could not finish the message because max_tokens or model output limit")
    return 200, {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]}


def test_a_reasoning_model_is_measured_at_the_one_setting_that_it_takes(stand_in):
    stand_in.reply = reasoning_model
    specs = ["greedy", "temperature=1", "top_p=0.5"]
    result = compare(stand_in, specs, "abcd", chat=True, max_new_tokens=None)
    assert names(result) == ["temperature=1"]
    assert result.rows[0].texts == ["Yes."] * 4


def test_a_403_is_given_in_the_servers_words(stand_in, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_API_KEY", KEY)
    stand_in.reply = lambda body: refusal(403, f"Region not supported for {KEY[:9]}***")
    with pytest.raises(tw.InputError, match=r"\(Region not supported for …\)"):
        compare(stand_in)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_thinking_is_read_from_either_field(stand_in, field):
    answer = {"choices": [{"message": {"content": None, field: "hm"}, "finish_reason": "length"}]}
    stand_in.reply = for_rows(lambda body: (200, answer))
    (row,) = compare(stand_in, chat=True).rows
    assert (row.thinking, row.texts, row.cut_off) == (["hm"], [""], 1)


def test_thinking_that_a_template_opened_is_no_answer_when_it_is_cut_off(stand_in):
    replies = {"a": says("hm, hm", finish_reason="length"), "b": says("hm</think>Yes.")}
    stand_in.reply = for_rows(lambda body: replies[body["prompt"]])
    (row,) = compare(stand_in, prompts="ab").rows
    assert (row.thinking, row.texts) == (["hm, hm", "hm"], ["", "Yes."])


def test_a_placeholder_is_not_summed_as_a_logprob(stand_in):
    figures = {"a": [-1, -9999.0], "b": [-2, 0]}

    def reply(body):
        logprobs = {"tokens": ["x", "y"], "token_logprobs": figures[body["prompt"]]}
        return says("xy", logprobs=logprobs)

    stand_in.reply = for_rows(reply)
    result = compare(stand_in, prompts="ab")
    assert result.rows[0].perplexity == pytest.approx(2.71828, rel=1e-4)
    assert any("placeholders" in notice for notice in result.notices)


def test_vllms_bos_does_not_move_the_prompts_end_into_the_human_row(stand_in):
    tokens = ["<|begin_of_text|>", "The", " cat", " sat", " down"]
    logprobs = {
        "tokens": tokens,
        "token_logprobs": [None, -9, -9, -1, -1],
        "text_offset": [0, 17, 20, 24, 28],
    }
    stand_in.owner = "vllm"
    stand_in.reply = lambda body: says("", logprobs=logprobs) if "echo" in body else fine(body)
    result = compare(stand_in, prompts=[{"prompt": "The cat", "continuation": " sat down"}])
    assert result.row("human").mean_tokens == 2
    assert result.row("human").perplexity == pytest.approx(2.71828, rel=1e-4)


def test_llama_cpps_newer_error_for_a_broken_character_keeps_the_text_before_it(stand_in):
    words = "The model produced output that does not match the expected Content-only format"
    events = [says(" one")[1], says(" two")[1], refusal(500, words)[1]]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
    stand_in.owner = "llamacpp"
    stand_in.reply = for_rows(
        lambda body: (200, stream) if "stream" in body else refusal(500, words)
    )
    result = compare(stand_in)
    assert result.rows[0].texts == [" one two"]
    assert any("broken character" in notice for notice in result.notices)


def test_newer_ollamas_error_for_equal_tokens_is_a_stuck_answer(stand_in):
    events = [
        {"response": "a a a", "done": False},
        {"error": "prediction aborted, token repeat limit reached"},
    ]
    stand_in.owner = "library"
    stand_in.reply = lambda body: (200, "\n".join(map(json.dumps, events)).encode())
    (row,) = compare(stand_in).rows
    assert (row.texts, row.stuck) == (["a a a"], 1)


def test_retry_after_may_be_a_fraction_or_a_date_and_a_long_wait_is_told(stand_in, pauses):
    headers = ["0.25", "soon", "-1", email.utils.formatdate(time.time() + 300)]
    stand_in.reply = lambda body: (
        (429, {}, [("Retry-After", headers.pop(0))]) if headers else fine(body)
    )
    result = compare(stand_in)
    assert pauses[:3] == [0.25, 2, 4] and 200 < pauses[3] <= 300
    assert sum("requests wait" in notice for notice in result.notices) == 1


def test_a_busy_server_gets_longer_than_a_rate_limits_minute(stand_in, pauses):
    stand_in.reply = lambda body: refusal(429, "slow down")
    with pytest.raises(tw.InputError, match="slow down"):
        compare(stand_in)
    assert 60 < sum(pauses) < 300


def test_a_wait_of_hours_is_left_to_the_user(stand_in, pauses):
    stand_in.reply = lambda body: (429, {}, [("Retry-After", "7200")])
    with pytest.raises(tw.InputError, match="120 minutes"):
        compare(stand_in)
    assert pauses == []


def test_requests_go_as_many_at_once_as_asked(stand_in):
    together = threading.Barrier(3, timeout=30)
    room = threading.Semaphore(3)

    def reply(body):
        if not room.acquire(blocking=False):
            return refusal(400, "too many at once")
        together.wait()
        room.release()
        return fine(body)

    stand_in.reply = for_rows(reply)
    assert len(compare(stand_in, prompts="abcdefghi", concurrency=3).rows[0].texts) == 9


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda body: (200, {"hello": 1}), "not in this API's form"),
        (lambda body: (200, b"<html>"), "not JSON"),
        (for_rows(lambda body: (time.sleep(1), fine(body))[1]), "Raise --timeout"),
    ],
)
def test_a_strange_or_silent_server_is_one_line(cli, stand_in, pauses, reply, words):
    stand_in.reply = reply
    Path("prompts.txt").write_text("a\n", "utf-8")
    flags = ["--prompts", "prompts.txt", "--strategy", "greedy", "--timeout", "0.3"]
    outcome = cli("compare", "m", "--endpoint", stand_in.url, *flags)
    assert outcome.status == 2 and words in outcome.err.splitlines()[-1]


def failed_choice(**more):
    return says("Half an ans", finish_reason="error", **more)


FAILURES = {
    "its finish_reason is error": failed_choice(),
    "its finish_reason is abort": says("Half", finish_reason="abort"),
    "Provider lost": failed_choice(error={"code": 502, "message": "Provider lost"}),
    "Provider failed: no GPU": (
        200,
        {"error": {"code": 429, "message": "Provider failed", "metadata": {"raw": "no GPU"}}},
    ),
    "overloaded": (200, {"error": {"code": "server_error", "message": "overloaded"}}),
    "in plain words": (200, {"error": "in plain words"}),
}


@pytest.mark.parametrize("words", FAILURES)
def test_a_failure_with_status_200_is_asked_again(stand_in, pauses, words):
    replies = [FAILURES[words], FAILURES[words], says("Whole.", error=None)]
    stand_in.reply = for_rows(lambda body: replies.pop(0))
    assert compare(stand_in).rows[0].texts == ["Whole."]
    assert len(pauses) == 2


@pytest.mark.parametrize("words", FAILURES)
def test_answers_that_all_fail_get_no_verdict(stand_in, pauses, words):
    stand_in.reply = for_rows(lambda body: FAILURES[words])
    with pytest.raises(tw.InputError, match=rf"failed to finish an answer \({words}\)"):
        compare(stand_in, None, "abcdefghijklmnop", cure="greedy", concurrency=1)


def test_an_error_that_would_come_again_is_not_retried(stand_in, pauses):
    stand_in.reply = lambda body: (200, {"error": {"code": 402, "message": "No credits"}})
    with pytest.raises(tw.InputError, match="No credits"):
        compare(stand_in)
    assert len(stand_in.seen) == 1


def test_a_filtered_answer_is_not_a_good_text(stand_in):
    stand_in.reply = for_rows(
        lambda body: (200, {"choices": [{"finish_reason": "content_filter"}]})
    )
    with pytest.raises(tw.InputError, match="filter withheld the answer to 'a'"):
        compare(stand_in, chat=True)


def test_an_answer_that_vllm_ends_for_repeating_is_stuck(stand_in):
    stand_in.reply = for_rows(lambda body: says("a a", finish_reason="repetition"))
    assert compare(stand_in).rows[0].stuck == 1


def ollama_says(*events):
    return 200, "\n".join(map(json.dumps, events)).encode()


def test_a_stream_that_ends_in_an_error_is_asked_again(stand_in, pauses):
    broken = ollama_says({"response": "Half", "done": False}, {"error": "the runner has stopped"})
    whole = ollama_says({"response": "Whole.", "done": True, "done_reason": "stop"})
    stand_in.owner = "library"
    stand_in.reply = lambda body: whole if pauses else broken
    assert compare(stand_in, "served").rows[0].texts == ["Whole."]


def gemini(body):
    """Refuses what Gemini's endpoint does, in the form of its errors."""
    unknown = sorted(body.keys() & {"seed", "frequency_penalty", "logprobs", "top_logprobs"})
    words = "\n".join(f'Unknown name "{name}": Cannot find field.' for name in unknown)
    if not words and body.get("presence_penalty"):
        words = "Penalty is not enabled for this model"
    if words:
        return 400, [{"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}]
    return fine(body)


def test_gemini_is_measured_without_the_fields_that_it_refuses(stand_in):
    stand_in.reply = gemini
    specs = ["greedy", "top_p=0.5", "frequency_penalty=1", "presence_penalty=1"]
    result = compare(stand_in, specs, chat=True)
    assert names(result) == ["greedy", "top_p=0.5"]
    for words in ("refuses a seed", 'Unknown name "frequency_penalty"', "Penalty is not enabled"):
        assert sum(words in notice for notice in result.notices) == 1


@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"message": "No such model"}}],
        {"object": "error", "message": "No such model"},
        {"detail": "No such model"},
    ],
)
def test_the_reason_is_shown_in_each_form_of_error(stand_in, body):
    stand_in.reply = lambda _: (400, body)
    with pytest.raises(tw.InputError, match=r"status 400 \(No such model\)"):
        compare(stand_in)


def test_an_error_that_only_quotes_the_request_does_not_cost_the_seed(stand_in):
    stand_in.reply = lambda body: (
        refusal(400, f"Bad request: {body}") if body["presence_penalty"] else fine(body)
    )
    assert names(compare(stand_in, ["presence_penalty=1", "top_p=0.5"])) == ["top_p=0.5"]
    assert "seed" in stand_in.seen[-1]


def test_a_stream_may_wait_its_turn_for_longer_than_the_timeout(stand_in):
    """b times out more often than a request is retried, and a is written all that time."""
    last = json.dumps({"response": "Yes.", "done": True, "done_reason": "stop"}).encode()
    b_is_answered = threading.Event()

    def slowly():
        while not b_is_answered.wait(0.02):
            yield b'{"response": "", "done": false}\n'
        yield last

    def reply(body):
        if body["prompt"] == "a":
            return 200, slowly()
        if sum(seen["prompt"] == "b" for seen in stand_in.seen) <= 4:
            b_is_answered.wait(30)
        b_is_answered.set()
        return 200, last

    stand_in.owner = "library"
    stand_in.reply = reply
    result = compare(stand_in, "served", "ab", timeout=1)
    assert result.rows[0].texts == ["Yes.", "Yes."]
    assert not any("no answer" in notice or "queue" in notice for notice in result.notices)


def test_whole_answers_that_time_out_in_a_queue_are_asked_one_at_a_time(stand_in, pauses):
    over = threading.Event()

    def reply(body):
        if body["prompt"] == "b" and sum(seen["prompt"] == "b" for seen in stand_in.seen) <= 3:
            over.wait(30)
        return fine(body)

    stand_in.reply = reply
    result = compare(stand_in, "served", "ab", timeout=0.5, concurrency=2)
    over.set()
    assert len(result.rows[0].texts) == 2
    assert any("it now gets 1 at once" in notice for notice in result.notices)


def test_an_unknown_finish_reason_says_nothing_about_the_token_limit(stand_in):
    stand_in.reply = for_rows(lambda body: says("a a", finish_reason="unheard_of"))
    assert compare(stand_in).rows[0].cut_off is None
