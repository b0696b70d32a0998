"""SmolLM2 against llama.cpp on real requests: a long prompt, greedy prose and chat answers."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import openai

import tokenwheel as tw
from benchmarks import llama_cpp
from benchmarks.generation import PRETRAINED_TOKENS, SMOLLM2
from benchmarks.setting import Figure, Setting, seconds
from tokenwheel import backend

DATA = Path(__file__).parents[1] / "data"
GREEDY = tw.Sampling(temperature=0)
PROMPT_TOKENS = 1024
OPENINGS = 8
ANSWER_TOKENS = 256
Q8_0 = "smollm2-instruct-q8_0.gguf"
SERVERS = {
    "Q8_0": "-fa on",
    "Q8_0 with n-gram speculation": "-fa on --spec-default",
}


def _ratio(title: str, speeds: dict[str, float], peer: str, target: float | None) -> Figure:
    details = {"ours": speeds["ours"], peer: speeds[peer]}
    return Figure(f"{title} ÷ {peer}", speeds["ours"] / speeds[peer], target, details=details)


def measure(setting: Setting) -> Iterator[Figure]:
    llama = llama_cpp.peer(setting.llama, backend.kernels().variant)
    if not llama:
        return
    model = tw.load(SMOLLM2)
    ids = model.encode((setting.data / "wikitext2-test.txt").read_text("utf-8")[:100_000])
    starts = iter(range(0, len(ids), PROMPT_TOKENS))  # A prompt that came again would be cached.
    openings = (DATA / "prompts.txt").read_text("utf-8").splitlines()[:OPENINGS]

    def read_prompt() -> float:
        prompt = ids[next(starts) :][:PROMPT_TOKENS]
        return PROMPT_TOKENS / seconds(partial(model.scores, prompt))

    def write_prose() -> float:
        started = time.perf_counter()
        write = partial(tw.generate, model, sampling=GREEDY, max_new_tokens=PRETRAINED_TOKENS)
        tokens = sum(len(write(prompt=opening)[0].token_ids) for opening in openings)
        return tokens / (time.perf_counter() - started)

    ggufs = {"bfloat16": setting.llama / "smollm2.gguf", "Q8_0": setting.llama / Q8_0}
    peers = {name: partial(llama.prompt_speed, gguf, PROMPT_TOKENS) for name, gguf in ggufs.items()}
    speeds = setting.medians(ours=read_prompt, **peers)
    yield _ratio(f"reading {PROMPT_TOKENS:,} tokens", speeds, "bfloat16", 1.1)
    yield _ratio(f"reading {PROMPT_TOKENS:,} tokens", speeds, "Q8_0", None)
    peers = {name: partial(llama.speed, gguf, 1, PRETRAINED_TOKENS) for name, gguf in ggufs.items()}
    speeds = setting.medians(ours=write_prose, **peers)
    yield _ratio("greedy prose", speeds, "bfloat16", 1.2)
    yield _ratio("greedy prose", speeds, "Q8_0", None)


def measure_answers(setting: Setting) -> Iterator[Figure]:
    """The contenders take turns at each prompt. The time to read the prompt counts."""
    llama = llama_cpp.peer(setting.llama, backend.kernels().variant)
    if not llama:
        return
    model = tw.load(f"{SMOLLM2}-Instruct")
    lines = (DATA / "loop-prompts.jsonl").read_text("utf-8").splitlines()

    def ours(prompt: str) -> int:
        (answer,) = tw.generate(model, prompt, GREEDY, max_new_tokens=ANSWER_TOKENS, chat=True)
        return len(answer.token_ids)

    def theirs(client: openai.OpenAI, prompt: str) -> int:
        messages = [{"role": "user", "content": prompt}]
        answer = client.chat.completions.create(
            model="", messages=messages, temperature=0, max_tokens=ANSWER_TOKENS
        )
        return answer.usage.completion_tokens

    tokens = Counter[str]()
    spent = Counter[str]()
    with ExitStack() as servers:
        contenders: dict[str, Callable[[str], int]] = {"ours": ours}
        for name, flags in SERVERS.items():
            client = servers.enter_context(llama.server(setting.llama / Q8_0, flags))
            contenders[name] = partial(theirs, client)
        for answer in contenders.values():
            answer("Hello.")
        for line in lines:
            for name, answer in contenders.items():
                started = time.perf_counter()
                tokens[name] += answer(json.loads(line)["prompt"])
                spent[name] += time.perf_counter() - started
    speeds = {name: tokens[name] / spent[name] for name in contenders}
    for name in SERVERS:
        yield _ratio("greedy answers", speeds, name, 1.2 if name == "Q8_0" else None)
