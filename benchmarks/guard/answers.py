"""Compares a running engine's greedy answers with those through the guard and under a penalty.

python -m benchmarks.guard.answers http://127.0.0.1:8080 MODEL [--ollama] [--out FILE.json]
"""

import argparse
import json
import re
import statistics
from collections import Counter
from os.path import commonprefix
from pathlib import Path
from unittest import mock

import requests

import tokenwheel as tw
from benchmarks.guard.prompts import PROMPTS, PROSE
from tokenwheel.guard.answer import Answer
from tokenwheel.guard.server import in_front_of

TOKENS = 300
# The engines' default repeat penalties and llama.cpp's cache of prompts are off, so that decoding
# is purely greedy, and the same request gives the same answer.
GREEDY = {"temperature": 0, "repeat_penalty": 1, "seed": 1}
DRY = {"dry_multiplier": 0.8, "dry_sequence_breakers": ["\x01"], "dry_penalty_last_n": TOKENS}
PENALTY = {"repeat_penalty": 1.2}


def ask(url, model, is_ollama, prompt, settings):
    """Streams an answer, as a chat program would."""
    body = {"model": model, "messages": [{"role": "user", "content": prompt}], "stream": True}
    if is_ollama:
        body["options"] = GREEDY | settings | {"num_predict": TOKENS}
    else:
        body |= GREEDY | settings | {"max_tokens": TOKENS, "cache_prompt": False}
    response = requests.post(
        url + ("/api/chat" if is_ollama else "/v1/chat/completions"), json=body
    )
    response.raise_for_status()
    answer = {"prompt": prompt, "text": "", "chunks": 0, "finish": None, "tokenwheel": None}
    for line in response.content.splitlines():
        if not line.startswith((b"{", b"data: {")):
            continue
        event = json.loads(line.removeprefix(b"data: "))
        choice = event if is_ollama else (event.get("choices") or [{}])[0]
        text = choice.get("message", choice.get("delta", {})).get("content") or ""
        answer["text"] += text
        answer["chunks"] += bool(text)
        answer["finish"] = choice.get("done_reason", choice.get("finish_reason", answer["finish"]))
        answer["tokenwheel"] = event.get("tokenwheel", answer["tokenwheel"])
    return answer


def ask_guarded(url, model, is_ollama, prompt):
    """Asks through a guard, and records how many chunks it holds back after each new one."""
    held = []
    add_chunk = Answer.add_chunk

    def noted(answer, chunk):
        add_chunk(answer, chunk)
        if chunk.text:
            held.append(len(answer._held))

    with mock.patch.object(Answer, "add_chunk", noted), in_front_of(f"{url}/v1", None) as guard:
        return ask(guard, model, is_ollama, prompt, {}) | {"held": held}


def is_stuck(answer):
    return tw.find_loop(answer["text"], cut_off=answer["finish"] != "stop") is not None


def most_copies(text):
    """Counts the copies of the commonest line, as a check that is independent of the detector."""
    lines = (re.sub(r"[\W\d]+", " ", line).strip().lower() for line in re.split(r"\n|\. ", text))
    return max(Counter(filter(None, lines)).values(), default=0)


def report(rows):
    plain = rows["as it is"]
    good = [at for at, answer in enumerate(plain) if not is_stuck(answer)]
    for name, answers in rows.items():
        changed = sum(answers[at]["text"] != plain[at]["text"] for at in good)
        print(
            f"{name:12} stuck {sum(map(is_stuck, answers))} of {len(answers)};",
            f"a line four times or more in {sum(most_copies(a['text']) >= 4 for a in answers)};",
            f"good answers changed {changed} of {len(good)}",
        )
    guarded = rows["guard"]
    looping = [(old, new) for old, new in zip(plain, guarded, strict=True) if is_stuck(old)]
    added = [
        len(new["text"][len(commonprefix([old["text"], new["text"]])) :].split())
        for old, new in looping
        if new["tokenwheel"] and not new["tokenwheel"]["gave_up"]
    ]
    print(f"continued with new words: {sum(map(bool, added))} of {len(looping)};", end=" ")
    print(f"median words added {statistics.median(added or [0])}")
    written = sum(len(answer["held"]) for answer in guarded)
    print(f"tokens upstream ÷ without the guard: {written / sum(a['chunks'] for a in plain):.2f}")
    prose = [at for at in good if PROMPTS[at] in PROSE]
    for kind, places in ("prose", prose), ("all good answers", good):
        held = sorted(count for at in places for count in guarded[at]["held"])
        print(f"tokens held in {kind}: median {statistics.median(held)},", end=" ")
        print(f"95th percentile {held[len(held) * 95 // 100]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--ollama", action="store_true", help="use Ollama's own protocol")
    parser.add_argument("--out", type=Path, help="keep the answers here, and reuse the unguarded")
    options = parser.parse_args()
    server = options.url, options.model, options.ollama
    kept = options.out and options.out.exists()
    rows = json.loads(options.out.read_text("utf-8")) if kept else {}
    settings = {"as it is": {}, "penalty 1.2": PENALTY} | ({} if options.ollama else {"DRY": DRY})
    for name in settings.keys() - rows.keys():
        rows[name] = [ask(*server, prompt, settings[name]) for prompt in PROMPTS]
    rows["guard"] = [ask_guarded(*server, prompt) for prompt in PROMPTS]
    if options.out:
        options.out.write_text(json.dumps(rows, indent=1), "utf-8")
    report(rows)


if __name__ == "__main__":
    main()
