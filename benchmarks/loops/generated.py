"""Generates texts with real models. Each run is made once, and saved as a file of JSON lines."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path

import tokenwheel as tw
from benchmarks.loops.case import HONEST_LENGTH, Case
from tokenwheel.decoding import samples
from tokenwheel.decoding.texts import Start

GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2_PROMPT = 24  # tokens
FREE = 0.7  # From this temperature up, a text that does not end in a loop counts as honest.
MODELS = {"tiny": "our tiny models", "own": "our models", "gpt2": "GPT-2", "smol": "SmolLM2"}
TINY_STEPS = [150, 700]
TINY_CORPORA = ["tinyshakespeare.txt", "grimm-household-tales.txt"]
OWN_STEPS = 300
OWN_CORPORA = [
    "tinyshakespeare.txt",
    "grimm-household-tales.txt",
    "wikitext2-test.txt",
    "kafka-die-verwandlung.txt",
    "chekhov-duel.txt",
    "jigs.abc",
]
OPENINGS = [
    "The ten best films of all time:\n1.",
    "Timeline\n1990: The company is founded.\n1991:",
    "Monday, March 3: It rained.\nTuesday, March 4:",
    "def parse(line):\n",
    '{"users": [{"id": 1, "name":',
    "<ul>\n<li>Home</li>\n",
    "Roses are red,\nviolets are blue,\n",
    "Q: Why is the sky blue?\nA:",
    "Ingredients: flour, sugar, eggs,",
    "Es war einmal ein König, der",
    "今天天气很好，我们",  # noqa: RUF001
    "Жил-был старик, и",
]
QUESTIONS = [
    "List 40 names for a dog.",
    "List 50 fruits.",
    "Give me 30 words that rhyme with silver.",
    "List 30 synonyms for big, separated by commas.",
    "Name 25 cities in Norway.",
    "Give me 20 slogans for a bakery.",
    "List 30 colours.",
    "Write 20 tips for sleeping well.",
    "List 25 ideas for a birthday present.",
    "Name all the mountains in Wales.",
    "Write a timeline of the Roman Empire.",
    "Plan my meals for the next 14 days.",
    "Write a song about the sea, with a chorus.",
    "Write a lullaby.",
    "Write a long poem about a fox.",
    "Tell a fairy tale about three brothers.",
    "Write a dialogue between a doctor and a patient.",
    "Make a Markdown table of the planets.",
    "Make a table that compares Python, Java and C.",
    "Write JSON for five employees.",
    "Write a CSV file of ten books.",
    "Write unit tests for a Python function that adds two numbers.",
    "Write an HTML form for signing up.",
    "Write SQL that creates and fills a table of products.",
    "Write the multiplication table of 7.",
    "What is 1234 times 5678? Think step by step.",
    "Write a quiz of ten questions about birds.",
    "Explain how a bicycle works.",
    "Schreibe eine Geschichte über einen Hund.",
    "Écris une liste de vingt métiers.",
    "请介绍一下北京。",
    "Расскажи о Москве.",  # noqa: RUF001
]


# The name of its file, the model, the temperature, and the most tokens in a text.
PRETRAINED = [("smol-0", SMOL, 0, 500), ("gpt2-0", GPT2, 0, 400), ("smol-0.2", SMOL, 0.2, 160)]


def make_missing(data: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for corpus, steps in itertools.product(TINY_CORPORA, TINY_STEPS):
        path = folder / f"tiny-{Path(corpus).stem}-{steps}.jsonl"
        _keep(path, _own(data / corpus, path, 200, (0, 0.8, 1), steps=steps, layers=2, width=64))
    for corpus in OWN_CORPORA:
        path = folder / f"own-{Path(corpus).stem}.jsonl"
        _keep(path, _own(data / corpus, path, 1000, (0, 0.3, 1), steps=OWN_STEPS))
    for name, model, temperature, tokens in PRETRAINED:
        _keep(folder / f"{name}.jsonl", _pretrained(model, data, temperature, tokens))


def _keep(path: Path, records: Iterator[dict]) -> None:
    if not path.exists():
        print(f"Making {path}", flush=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))


def _own(corpus: Path, path: Path, tokens: int, temperatures: tuple, **training) -> Iterator[dict]:
    out = path.parent / "models" / path.stem
    model = tw.load(tw.train(corpus, seed=1, out=out, overwrite=True, **training).folder)
    lines = [line for line in corpus.read_text("utf-8").splitlines() if len(line) > 30]
    prompts = [model.prompt_ids(line[:30]) for line in lines[:: len(lines) // 30][:30]]
    for temperature in temperatures:
        yield from _records(model, prompts, temperature, tokens)


def _pretrained(name: str, data: Path, temperature: float, tokens: int) -> Iterator[dict]:
    model = tw.load(name)
    if name == SMOL:
        prompts = [model.chat_ids([{"role": "user", "content": each}]) for each in QUESTIONS]
    else:
        lines = (data / "prompts.jsonl").read_text("utf-8").splitlines()
        openings = OPENINGS + [json.loads(line)["prompt"] for line in lines]
        prompts = [model.prompt_ids(each)[:GPT2_PROMPT] for each in openings[: len(QUESTIONS)]]
    yield from _records(model, prompts, temperature, tokens)


def _records(model: tw.Model, prompts: list, temperature: float, tokens: int) -> Iterator[dict]:
    """Continues all the prompts in one batch, which is several times faster than one by one."""
    starts = [Start(prompt, seed) for seed, prompt in enumerate(prompts)]
    made = samples.steps(model, starts, tw.Sampling(temperature=temperature), tokens)
    for sample in samples.gather(model, made):
        yield {
            "prompt": sample.seed,
            "temperature": temperature,
            "cut_off": sample.finish_reason == "length",
            "text": sample.text,
        }


def cases(folder: Path) -> Iterator[Case]:
    """Yields the texts that were cut off in a loop, and those sampled at a high temperature.

    The latter count as having no loop. All other texts are left out, because their label is
    uncertain.
    """
    for path in sorted(folder.glob("*.jsonl")):
        model = MODELS[path.stem.split("-")[0]]
        for record in map(json.loads, path.read_text().splitlines()):
            text = record["text"]
            cut_off = record["cut_off"]
            start = repeating_from(text)
            if start is None and model == MODELS["tiny"] and _reshuffles(text):
                start = len(text) // 2
            if cut_off and start is not None:
                how = "sampled" if record["temperature"] else "greedy"
                yield Case(f"{model}, {how}", record["prompt"], text, start, cut_off)
            elif record["temperature"] >= FREE and len(text) > 200:
                shortened = text[:HONEST_LENGTH]
                yield Case("models, sampled freely", record["prompt"], shortened, None, cut_off)


def _reshuffles(text: str) -> bool:
    """Returns whether over 70 % of the word pairs in the text's second half occurred before."""
    pairs = list(itertools.pairwise(text.split()))
    second_half = range(len(pairs) // 2, len(pairs))
    said_before = sum(pairs[at] in pairs[:at] for at in second_half)
    return said_before > 0.7 * len(second_half)


def repeating_from(text: str) -> int | None:
    """Returns where the repetitive end of a text begins, or None if it is under half the text.

    A position repeats if its next 20 characters occurred before, taking all numbers as equal. The
    end is the suffix with the highest score, at 1 for a position that repeats and -19 for one that
    does not.
    """
    places = [match.start() for match in re.finditer(r"\d+|\D", text)]
    plain = re.sub(r"\d+", "0", text)
    first: dict[str, int] = {}
    repeats = [first.setdefault(plain[at : at + 20], at) < at for at in range(len(plain) - 20)]
    scores = list(itertools.accumulate(1 if each else -19 for each in reversed(repeats)))
    if not scores:
        return None
    length = scores.index(max(scores)) + 1
    return places[len(repeats) - length] if length > len(plain) / 2 else None
