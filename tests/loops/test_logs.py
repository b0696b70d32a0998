"""What is judged in logs of each shape. `loops` and `compare --texts` must agree on all of them."""

import json
from pathlib import Path

import pytest

import tokenwheel as tw
from support import SHARED

STUCK = "I am sorry for that. " * 40
FINE = "The capital of Peru is Lima, which lies on the coast."
SORRY = "I apologise. Please restart your router."
SAMPLES = SHARED.parent / "files" / "logs"


def write(*records, name="a.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


@pytest.fixture
def parts(cli):
    """Gives the part in which each answer of a file is stuck, after checking `compare` agrees."""

    def judge(name):
        texts = cli("loops", name, "--json").json["texts"]
        compared = tw.compare(texts=str(name)).rows[0].loops
        found = [text["stuck"] and (text["part"], text["start"], text["phrase"]) for text in texts]
        assert found == [bool(loop) and (loop.part, loop.start, loop.phrase) for loop in compared]
        return [text["part"] for text in texts]

    return judge


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def chat(content, finish="stop", **more):
    return {"choices": [{"message": said("assistant", content, **more), "finish_reason": finish}]}


def gemini(*blocks):
    return {"candidates": [{"content": {"role": "model", "parts": blocks}, "finishReason": "STOP"}]}


def call(arguments, name="shell"):
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


ASKED = [said("user", STUCK)]
HISTORY = [said("user", "Hi."), said("assistant", STUCK), said("user", "And?")]
THOUGHT = {"type": "thinking", "thinking": STUCK, "signature": "x"}
REASONING = {"type": "reasoning", "summary": [{"type": "summary_text", "text": STUCK}]}
OUTPUT_TEXT = said("assistant", [{"type": "output_text", "text": STUCK}], type="message")
SEGMENTS = [{"start": n, "end": n + 1, "text": " Thanks for watching."} for n in range(40)]
DETAILS = f'<details type="reasoning" done="true">\n<summary>Hm</summary>{STUCK}</details>\n{FINE}'
WEBUI = {"u": ASKED[0], "a": said("assistant", DETAILS), "b": said("assistant", FINE)}
A, T, C = "answer", "thinking", "arguments"
SHAPES = {
    "chat": (chat(STUCK), [A]),
    "chat's thinking": (chat(FINE, reasoning_content=STUCK), [T]),
    "chat's second call": (chat(None, tool_calls=[call("{}"), call(STUCK)]), [C]),
    "chat's refusal": (chat(None, refusal=STUCK), [A]),
    "think tags": (chat(f"<think>{STUCK}</think>{FINE}"), [T]),
    "blank after thinking": (chat("<think>Easy.</think>" + "\n" * 2000), [A]),
    "blank thinking": (chat("<think>Hm" + "\n" * 2000), [T]),
    "cut off": (chat("I am sorry for that. " * 5, "length"), [A]),
    "cut by vLLM": (chat("no no no", "repetition"), [A]),
    "empty": (chat(""), [None]),
    "completions": ({"choices": [{"text": FINE}, {"text": STUCK}]}, [None, A]),
    "batch": ({"custom_id": "a", "response": {"body": chat(STUCK)}, "error": None}, [A]),
    "body as a string": ({"response": json.dumps(chat(STUCK))}, [A]),
    "list of calls": ({"calls": [{"got": chat(FINE)}, {"got": chat(STUCK)}]}, [None, A]),
    "response and its copy": ({"raw": chat(FINE, reasoning=STUCK), "output": FINE}, [T]),
    "Responses": ({"object": "response", "output": [OUTPUT_TEXT]}, [A]),
    "Responses' thinking": ({"output": [REASONING]}, [T]),
    "Responses' call": (
        {"output": [{"type": "function_call", "name": "f", "arguments": STUCK}]},
        [C],
    ),
    "Anthropic": (said("assistant", [THOUGHT, {"type": "text", "text": FINE}]), [T]),
    "Anthropic's call": (
        said("assistant", [{"type": "tool_use", "name": "f", "input": {"q": STUCK}}]),
        [C],
    ),
    "Anthropic's batch": ({"result": {"message": said("assistant", [THOUGHT])}}, [T]),
    "Gemini": (gemini({"text": STUCK}), [A]),
    "Gemini's thinking": (gemini({"text": STUCK, "thought": True}, {"text": FINE}), [T]),
    "Gemini's call": (gemini({"functionCall": {"name": "f", "args": {"q": STUCK}}}), [C]),
    "Gemini's chat": ({"contents": [{"role": "model", "parts": [{"text": STUCK}]}]}, [A]),
    "OpenRouter's thinking": (
        chat(FINE, reasoning_details=[{"type": "reasoning.text", "text": STUCK}]),
        [T],
    ),
    "Bedrock's thinking": (
        said("assistant", [{"reasoningContent": {"reasoningText": {"text": STUCK}}}]),
        [T],
    ),
    "Bedrock's call": (said("assistant", [{"toolUse": {"name": "f", "input": STUCK}}]), [C]),
    "LangChain": (
        {"messages": [{"type": "human", "content": STUCK}, {"type": "ai", "content": FINE}]},
        [None],
    ),
    "LangChain's call": (said("assistant", "", tool_calls=[{"name": "f", "args": STUCK}]), [C]),
    "unknown block": (said("assistant", [{"type": "novel", "payload": {"a": STUCK}}]), [C]),
    "picture": (said("assistant", [FINE, {"type": "image", "data": "A" * 9000}]), [None]),
    "Ollama": ({"response": "", "thinking": STUCK, "done": True}, [T]),
    "Ollama's chat": ({"message": said("assistant", "", thinking=STUCK), "done": True}, [T]),
    "Ollama aborted": ({"response": "😊" * 31, "done": False}, [A]),
    "Ollama unfinished": ({"response": FINE, "done": False}, [None]),
    "llama.cpp": ({"content": STUCK, "prompt": FINE, "stop": True}, [A]),
    "vLLM": ({"prompt": FINE, "outputs": [{"text": STUCK, "finish_reason": "length"}]}, [A]),
    "lm-eval": ({"doc_id": 0, "target": FINE, "resps": [[FINE, STUCK]]}, [None, A]),
    "Open WebUI": (
        {"chat": {"history": {"messages": WEBUI}, "messages": [WEBUI["u"], WEBUI["b"]]}},
        [T, None],
    ),
    "Whisper": ({"text": "x", "segments": SEGMENTS}, [A]),
    "ShareGPT": (
        {"turns": [{"from": "human", "value": STUCK}, {"from": "gpt", "value": FINE}]},
        [None],
    ),
    "conversation": ({"messages": [*HISTORY, said("assistant", FINE)], "task": FINE}, [A, None]),
    "history and response": ({"messages": HISTORY, "reply": chat(FINE)}, [None]),
    "history and field": ({"messages": HISTORY, "reply": FINE}, [None]),
    "gold answer": ({"answer": "Lima", "output": FINE, "expected_output": STUCK}, [None]),
    "question": (
        {"text": "Where?", "question": STUCK, "modelResponse": FINE, "model": "m"},
        [None],
    ),
    "grader": ({"answer": STUCK, "judge_response": FINE}, [A]),
    "quiz": ({"choices": [{"text": "Lima"}, {"text": "Quito"}], "response": STUCK}, [A]),
    "sole candidate": ({"prompt": FINE, "llama": STUCK, "lang": "en"}, [A]),
    "samples": ({"responses": [FINE] * 9}, [None] * 9),
    "nested field": ({"output": {"text": "", "thinking": STUCK}}, [T]),
    "blocks": ({"content": [THOUGHT, {"type": "text", "text": FINE}]}, [T]),
    "white space": ({"response": "\n" * 2000}, [A]),
    "end of text": ({"response": "I am sorry.<|endoftext|>" * 60}, [A]),
}


@pytest.mark.parametrize(("record", "expected"), SHAPES.values(), ids=SHAPES)
def test_all_that_the_model_wrote_is_judged_and_nothing_else(parts, record, expected):
    assert parts(write(record)) == expected


@pytest.mark.parametrize("name", ["chat", "Whisper", "Open WebUI", "conversation", "quiz"])
def test_a_json_file_gives_what_its_lines_would(parts, name):
    record, expected = SHAPES[name]
    for whole in (record, [record], {"run": 1, "results": [record]}):
        for file in ("a.json", "a.jsonl"):
            Path(file).write_text(json.dumps(whole, indent=2))
            assert parts(file) == expected


def test_segments_are_one_transcript_however_they_are_saved(parts):
    Path("a.tsv").write_text("start\tend\ttext\n" + "0\t9\tThanks for watching.\n" * 40)
    for name in ("a.tsv", write(*SEGMENTS), write(SEGMENTS, name="a.json")):
        assert parts(name) == [A]


@pytest.mark.parametrize(
    ("record", "listed"),
    [
        ({"output": FINE, "model_response": STUCK}, "output, model_response"),
        ({"text": FINE, "answer": STUCK}, "text, answer"),
        ({"output": FINE, "answer": STUCK}, "output, answer"),
        ({"text": STUCK, "prediction": "B"}, "text, prediction"),
        ({"answer": "Lima", "llama": STUCK}, "answer, llama"),
        ({"old": chat(FINE), "new": chat(STUCK)}, "old, new"),
        ({"graded": chat(FINE), "output": STUCK}, "graded, output"),
        ({"chosen": HISTORY[:2], "rejected": HISTORY[:2]}, "chosen, rejected"),
        ({"messages": HISTORY[:2], "prediction": FINE}, "messages, prediction"),
        ({"messages": HISTORY, "llama": FINE}, "llama, messages"),
    ],
)
def test_where_the_field_is_in_doubt_it_asks(cli, record, listed):
    Path("logs").mkdir()
    write(chat(FINE), name="logs/a.jsonl")
    write(record, name="logs/b.jsonl")
    for command in (["loops"], ["compare", "--texts"]):
        outcome = cli(*command, "logs")
        assert (outcome.status, outcome.out) == (2, "")
        assert outcome.err.endswith(f"--text-column with one of: {listed}.\n")
    for column in listed.split(", "):
        assert cli("loops", "logs/b.jsonl", "--text-column", column, "--json").json["count"] == 1


@pytest.mark.parametrize(
    "line",
    [
        '{"choices": [{"delta": {"content": "a"}}]}',
        '{"choices": [{"text": "a", "finish_reason": null}]}',
        '{"content": "a", "stop": false}',
        '{"response": "a", "done": false}',
        '{"at": 1, "got": {"message": {"role": "assistant", "content": "a"}, "done": false}}',
        '{"type": "content_block_delta", "delta": {"text": "a"}}',
        '{"candidates": [{"content": {"parts": [{"text": "a"}]}}], "usageMetadata": {}}',
        'data: {"content": "a", "stop": false}',
    ],
)
def test_chunks_of_a_stream_are_refused(cli, line):
    Path("a.log").write_text(f"{line}\n" * 3)
    outcome = cli("loops", "a.log")
    assert (outcome.status, outcome.out) == (2, "")
    assert "one chunk of a stream" in outcome.err


@pytest.mark.parametrize("name", ["a.jsonl", "a.log"])
def test_damage_is_named_and_the_scan_goes_on(cli, parts, name):
    lines = [
        b'ponse": "the log was rotated here"}',
        rb'{"response": "half an emoji \ud83d"}',
        b'{"response": "the same in bytes \xf0\x9f"}',
        json.dumps({"response": STUCK.replace(".", "\0")}).encode(),
        b'{"response": "half writ',
    ]
    Path(name).write_bytes(b"\n".join(lines))
    assert parts(name) == [None, None, A]
    told = cli("loops", name).err
    assert f"Left out 2 records ({name}, line 1; {name}, line 5)" in told
    assert "Mended 3 answers" in told


def test_a_damaged_row_of_a_table_is_named(cli, parts):
    Path("a.csv").write_text(f'id,response\n1,a,b\n2,{STUCK}\n3,"half writ')
    assert parts("a.csv") == [A]
    assert cli("loops", "a.csv").out.endswith("Left out: 2 records.\n")


def test_a_file_in_another_encoding_is_not_taken_for_a_damaged_one(cli):
    Path("a.jsonl").write_bytes('{"text": "今日は良い天気ですね。"}'.encode("shift_jis"))
    assert "--encoding" in cli("loops", "a.jsonl").err
    assert cli("loops", "a.jsonl").status == 2


def test_failed_requests_are_not_answers(parts):
    refused = {"response": {"body": {"error": {"message": FINE}}}}
    assert parts(write(refused, {"response": None, "error": FINE}, chat(STUCK))) == [A]
    assert parts(write({"response": None, "error": FINE}, {"response": {"text": STUCK}})) == [A]


def test_a_record_that_lacks_its_reply_is_not_judged_by_another_field(parts):
    records = (
        {"answer": "Lima"},
        {"answer": "Lima", "thinking": STUCK},
        {"answer": "Lima", "output": FINE},
    )
    assert parts(write(*records)) == [T, None]


def test_a_field_that_is_renamed_late_in_a_log_is_still_judged(parts):
    records = [{"response": FINE}] * 120 + [{"completion": STUCK}, {"response": STUCK}]
    assert parts(write(*records)) == [None] * 120 + [A, A]


def test_a_pipelines_lists_are_records(parts):
    assert parts(write([{"generated_text": FINE}], [{"generated_text": STUCK}])) == [None, A]


def test_compare_asks_where_a_text_file_is_stuck_only_as_a_whole(cli):
    Path("a.txt").write_text(f"{SORRY}\n" * 40)
    asked = cli("compare", "--texts", "a.txt")
    assert asked.status == 2 and "none of its lines is" in asked.err
    for flags, stuck in ((["--lines"], 0), (["--separator", "<|endoftext|>"], 1)):
        assert (
            cli("compare", "--texts", "a.txt", *flags, "--json").json["rows"][0]["stuck"] == stuck
        )


def test_lm_eval_samples_count_once_whatever_the_filters(parts):
    samples = ({"doc_id": 0, "resps": [[STUCK]], "filter": name} for name in ("strict", "loose"))
    assert parts(write(*samples)) == [A]


def agent(commands, results, style="OpenAI"):
    messages = [said("user", "Fix it.")]
    for number, (command, result) in enumerate(zip(commands, results, strict=True)):
        id_ = f"call_{number}"
        if style == "OpenAI":
            asked = said("assistant", f"Try {number}.", tool_calls=[call(command) | {"id": id_}])
            heard = said("tool", result, tool_call_id=id_)
        elif style == "Anthropic":
            asked = said(
                "assistant", [{"type": "tool_use", "id": id_, "name": "f", "input": command}]
            )
            heard = said("user", [{"type": "tool_result", "tool_use_id": id_, "content": result}])
        elif style == "Vercel":
            block = {"toolCallId": id_, "toolName": "f"}
            asked = said("assistant", ["Again.", block | {"type": "tool-call", "input": command}])
            heard = said("tool", [block | {"type": "tool-result", "output": result}])
        elif style == "LangChain":
            called = {"name": "f", "args": command, "id": id_}
            asked = {"type": "ai", "content": "", "tool_calls": [called]}
            heard = {"type": "tool", "content": result, "tool_call_id": id_}
        elif style == "Bedrock":
            used = {"toolUse": {"toolUseId": id_, "name": "f", "input": command}}
            asked = said("assistant", [{"text": "Let me read the next file."}, used])
            heard = said("user", [{"toolResult": {"toolUseId": id_, "content": result}}])
        elif style == "Responses":
            asked = {"type": "function_call", "call_id": id_, "name": "f", "arguments": command}
            heard = {"type": "function_call_output", "call_id": id_, "output": result}
        else:
            asked = {"role": "model", "parts": [{"functionCall": {"name": "f", "args": command}}]}
            heard = {"role": "user", "parts": [{"functionResponse": {"response": result}}]}
        messages += [asked, heard]
    return messages


def replies(*texts):
    turns = ([said("user", f"No, {n}."), said("assistant", text)] for n, text in enumerate(texts))
    return [message for turn in turns for message in turn]


@pytest.mark.parametrize(
    "style", ["OpenAI", "Anthropic", "Responses", "Gemini", "Vercel", "Bedrock", "LangChain"]
)
@pytest.mark.parametrize(
    ("commands", "results", "first"),
    [
        ("aaaaaaaaaaa", "xxxxxxxxxxx", 6),
        ("cabababababab", "zxyxyxyxyxyxy", 13),
        ("aaaaaa", "xxxxxy", None),
        ("aaaaaaaaaaa", "0123456789x", None),
        ("atbtctdtetftgt", "xyxyxyxyxyxyxy", None),
    ],
    ids=["same call", "two calls", "polled", "results change", "edits between tests"],
)
def test_calls_that_go_round(parts, style, commands, results, first):
    found = parts(write({"messages": agent(commands, results, style)}))
    clear = first - 1 if first else len(commands)
    assert found == [None] * clear + ["turns"] * (len(commands) - clear)


def test_the_same_reply_is_found_however_the_conversation_is_logged(parts):
    messages = replies(*[SORRY] * 8)
    ends = range(1, 16, 2)
    for records in (
        [{"messages": messages}],
        messages,
        [{"type": "turn", "message": message} for message in messages],
        [{"messages": messages[: end + 1]} for end in ends],
        [{"messages": messages[:end], "response": SORRY} for end in ends],
        [{"request": {"messages": messages[:end]}, "response": chat(SORRY)} for end in ends],
    ):
        assert parts(write(*records)) == [None] * 5 + ["turns"] * 3


def test_the_lines_of_different_conversations_all_count(cli):
    name = write(*({"messages": replies(f"{word}\nb\nc")} for word in ("one", "two")))
    assert cli("loops", name, "--lines", "--json").json["count"] == 6


def test_equal_answers_that_are_no_loop(parts):
    sessions = [each | {"session_id": n} for n in range(8) for each in replies(SORRY)]
    for records in (
        [{"messages": replies(*["Yes."] * 8)}],
        [said("assistant", SORRY)] * 8,
        sessions,
    ):
        assert parts(write(*records)) == [None] * 8


@pytest.mark.parametrize(("one_record", "name"), [(True, "1, answer 6 "), (False, "12 ")])
def test_a_loop_across_turns_is_listed_once(cli, one_record, name):
    messages = replies(*[SORRY] * 8)
    records = [{"messages": messages}] if one_record else messages
    listed, finding = cli("loops", write(*records)).out.splitlines()
    assert listed.startswith(name)
    assert "3 of 8" in finding
    assert "2 later turns" in finding


# The others have one stuck answer among three.
SAMPLE_COUNTS = {
    "agent-tool-calls.jsonl": (41, 53),
    "growing-history.jsonl": (1, 5),
    "half-an-emoji.jsonl": (1, 2),
    "json-whitespace.jsonl": (2, 3),
    "loop-in-arguments.jsonl": (1, 2),
    "same-apology.jsonl": (3, 8),
    "still-being-written.jsonl": (1, 2),
    "thinking-then-answer.jsonl": (1, 1),
    "translation-brackets.jsonl": (1, 2),
    "whisper-console.txt": (1, 1),
    "whisper-segments.json": (1, 1),
}


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs ../shared/files/logs")
def test_the_sample_logs(cli, parts):
    for path in sorted(SAMPLES.iterdir()):
        if path.name == "text-is-the-question.jsonl":  # both fields hold prose
            assert "one of: text, response." in cli("loops", path).err
        elif "chunks" not in path.name:
            found = parts(path)
            counts = sum(map(bool, found)), len(found)
            assert counts == SAMPLE_COUNTS.get(path.name, (1, 3)), path.name
