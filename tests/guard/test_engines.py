"""The guard in front of real engines, with the ready model and with one that thinks."""

import json
from os.path import commonprefix

import httpx
import pytest

import tokenwheel as tw
from tokenwheel.cli.main import run
from tokenwheel.comparison.backends.endpoint import Endpoint

PROMPT = "The cat"
MESSAGES = [{"role": "user", "content": PROMPT}]
TOKENS = 150
# The first leaves a final assistant message open, and the second closes it, as many templates do.
TEMPLATES = {
    "open": "{{ range .Messages }}{{ .Content }}{{ end }}",
    "closed": '{{ range .Messages }}{{ .Content }}{{ if eq .Role "assistant" }} The end.\n'
    "{{ end }}{{ end }}",
}


@pytest.fixture(scope="module")
def storyteller(ggufs):
    assert run(["export", "storyteller", "--gguf", str(ggufs / "storyteller.gguf")]) == 0
    (ggufs / "plain.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    return "storyteller.gguf"


def ask(url, path, model="m", streams=True, messages=MESSAGES, **more):
    """Returns the thinking, the answer, and the last object that came."""
    body = {"model": model, "stream": streams} | more
    body |= {"messages": messages} if "chat" in path else {"prompt": PROMPT}
    settings = {"temperature": 0, "seed": 1}
    if path.startswith("/api"):
        body["options"] = settings | {"num_predict": TOKENS}
    else:
        body |= settings | {"max_tokens": TOKENS}
    lines = httpx.post(url + path, json=body, timeout=120).raise_for_status().text.splitlines()
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line.endswith("}")]
    parts = [event.get("choices", [event])[0] for event in events]
    parts = [part.get("delta") or part.get("message") or part for part in parts]

    def joined(*fields):
        return "".join(part.get(field) or "" for part in parts for field in fields)

    thinking = joined("reasoning_content", "thinking")
    return thinking, joined("content", "text", "response"), events[-1]


def check_continued(direct, guarded, path, model="m"):
    _, looping, _ = ask(direct, path, model)
    _, text, last = ask(guarded, path, model)
    assert tw.find_loop(looping) and not tw.find_loop(text)
    assert last["tokenwheel"]["rewinds"] and not last["tokenwheel"]["gave_up"]
    kept = commonprefix([looping, text])
    assert len(kept) > 20 and len(text) > len(kept) + 40 and text.count(kept) == 1
    assert len(tw.load("storyteller").tokenizer.encode(text)) <= TOKENS
    return text


@pytest.mark.parametrize("path", ["/v1/completions", "/v1/chat/completions"])
def test_llama_cpp_continues(llama_with, storyteller, guard, path):
    url = llama_with(f"-m {storyteller} --chat-template-file plain.jinja")
    text = check_continued(url, guard(url), path)
    assert ask(guard(url), path, streams=False)[1] == text


def test_our_own_server_continues(serve, guard):
    url = serve(tw.load("storyteller")).removesuffix("/")
    check_continued(url, guard(url), "/v1/completions")
    begun = [*MESSAGES, {"role": "assistant", "content": " Once upon a"}]
    continuing = {"continue_final_message": True, "add_generation_prompt": False}
    assert ask(url, "/v1/chat/completions", messages=begun, **continuing)[1].startswith(" time")


@pytest.mark.parametrize(
    "path", ["/api/generate", "/api/chat", "/v1/completions", "/v1/chat/completions"]
)
def test_ollama_continues_whatever_its_template_does(ollama, storyteller, guard, path):
    texts = []
    for name, template in TEMPLATES.items():
        ollama.create(name, storyteller, f'TEMPLATE """{template}"""')
        texts.append(check_continued(ollama.url, guard(ollama.url), path, name))
    assert texts[0] == texts[1]


def test_healthy_answers_are_what_the_engines_give_alone(llama_with, ollama, guard):
    llama = llama_with("-m thinker.gguf --chat-template-file thinker.jinja")
    question = [{"role": "user", "content": "7. What says the cat"}]
    for url, path in (llama, "/v1/chat/completions"), (ollama.url, "/api/chat"):
        direct, guarded = (
            ask(each, path, "thinker", False, question) for each in (url, guard(url))
        )
        assert direct[:2] == guarded[:2] and "meow" in guarded[1] and "purrs" in guarded[0]
        assert direct[2].keys() == guarded[2].keys()
        assert direct[2].get("eval_count") == guarded[2].get("eval_count")


@pytest.mark.parametrize("engine", ["llama.cpp", "Ollama"])
def test_a_loop_in_the_thinking_does_not_reach_the_client(request, guard, engine):
    if engine == "Ollama":
        url, path = request.getfixturevalue("ollama").url, "/api/chat"
    else:
        url = request.getfixturevalue("llama_with")(
            "-m thinker.gguf --chat-template-file thinker.jinja"
        )
        path = "/v1/chat/completions"
    question = [{"role": "user", "content": "7. What says the hen"}]
    assert ask(url, path, "thinker", messages=question)[0].count("Perhaps something else.") > 9
    thinking, text, last = ask(guard(url), path, "thinker", messages=question)
    assert (thinking + text).count("Perhaps") == 1
    assert thinking.count("Is it cluck?") == 1
    assert (last["tokenwheel"]["rewinds"] > 0) == (engine == "llama.cpp")


@pytest.mark.parametrize("present", ["greedy,repetition_penalty=1.01", "served"])
def test_a_cure_sends_only_what_is_named_and_measures_the_guard(
    llama_with, storyteller, monkeypatch, present
):
    url = llama_with(f"-m {storyteller} --temp 0 -np 1")
    sent = []
    send = Endpoint._send

    def noted(self, url, body):
        sent.append(body or {})
        return send(self, url, body)

    monkeypatch.setattr(Endpoint, "_send", noted)
    prompts = [
        f"The {name}" for name in ("cat", "dog", "bird", "fish", "ball", "tree", "box", "car")
    ]
    asked = {"prompts": prompts, "max_new_tokens": TOKENS, "seed": 1}
    result = tw.compare("m", endpoint=url, cure=present, **asked)
    fields = {name for body in sent if body.get("max_tokens") == TOKENS for name in body}
    assert "seed" in fields and not fields & {"repeat_last_n", "top_k", "min_p", "samplers"}
    assert ("temperature" in fields) == (present != "served")
    assert result.cure.rewinding.stuck < result.rows[0].stuck
    assert result.cure.guard_command == f"tokenwheel guard --upstream {url}"
