"""A model that thinks before it answers, here and in each engine."""

import pytest

import tokenwheel as tw
from tokenwheel.measures.continuations import split_thinking

QUESTIONS = [
    {"prompt": "7. What says the cat", "answer": "meow"},
    {"prompt": "7. What says the hen", "answer": "cluck"},  # which only its thinking has
]
SERVED = "-m thinker.gguf --chat-template-file thinker.jinja"


@pytest.fixture(params=["local", "our server", "llama.cpp", "llama.cpp, inline", "Ollama"])
def where(request, thinker):
    """The arguments of compare that name the model."""
    fixture = request.getfixturevalue
    match request.param:
        case "local":
            return {"model": thinker}
        case "our server":
            return {"model": "m", "endpoint": fixture("serve")(tw.load(thinker))}
        case "llama.cpp":
            return {"model": "m", "endpoint": fixture("llama_with")(SERVED)}
        case "llama.cpp, inline":
            flags = f"{SERVED} --reasoning-format none"
            return {"model": "m", "endpoint": fixture("llama_with")(flags)}
    return {"model": "thinker", "endpoint": fixture("ollama").url}


def test_loops_count_in_the_thinking_and_accuracy_in_the_answer(where):
    result = tw.compare(**where, prompts=QUESTIONS, chat=True, strategy="greedy", max_new_tokens=90)
    (row,) = result.rows
    assert row.texts == ["It says meow.", ""]
    assert row.thinking[0] == "A cat purrs."
    assert row.thinking[1].startswith("Is it cluck? Perhaps something else. Perhaps")
    assert (row.accuracy, row.cut_off, row.stuck, row.empty) == (0.5, 0.5, 0.5, 0)
    assert row.rep_4 > 0.3
    assert 1 < row.perplexity < 1.2
    assert any("while thinking" in notice for notice in result.notices)


@pytest.mark.parametrize(
    ("prompt", "text", "parts"),
    [
        ("", "\n<think>\nhm\n</think>\n\nYes.", ("hm", "Yes.")),
        ("", "[THINK]hm[/THINK]Yes.", ("hm", "Yes.")),
        ("", "<think></think>Yes.", ("", "Yes.")),
        ("", "<think>hm, hm", ("hm, hm", "")),
        ("", "hm</think>Yes.", ("hm", "Yes.")),
        ("assistant\n<think>\n", "hm, hm", ("hm, hm", "")),
        ("assistant\n<think>\n\n</think>\n\n", "Yes.", ("", "Yes.")),
        ("", " Write <think>, then </think>.", ("", " Write <think>, then </think>.")),
    ],
)
def test_inline_thinking_is_split_from_the_answer(prompt, text, parts):
    assert split_thinking(text, prompt) == parts
