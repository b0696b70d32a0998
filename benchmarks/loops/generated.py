"""Real models' texts. Each run is made once, and kept as a file of JSON lines."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tokenwheel as tw
from benchmarks.loops.case import HONEST_LENGTH, Case

GPT2 = "openai-community/gpt2"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH = 32
GPT2_PROMPT = 24  # tokens
FREE = 0.7  # From this temperature up, a text that does not end in a loop counts as honest.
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


@dataclass(frozen=True)
class Run:
    name: str
    model: str
    temperature: float
    tokens: int


RUNS = [
    Run("smol-0", SMOL, 0, 1000),
    Run("gpt2-0", GPT2, 0, 800),
    Run("smol-0.2", SMOL, 0.2, 160),
]


def make_missing(data: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for corpus in OWN_CORPORA:
        _keep(folder / f"own-{Path(corpus).stem}.jsonl", _own(data / corpus, folder))
    for run in RUNS:
        _keep(folder / f"{run.name}.jsonl", _pretrained(run, data))


def _keep(path: Path, records: Iterator[dict]) -> None:
    if not path.exists():
        print(f"Making {path}", flush=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))


def _own(corpus: Path, folder: Path) -> Iterator[dict]:
    trained = tw.train(corpus, steps=OWN_STEPS, seed=1, out=folder / "models" / corpus.stem)
    model = tw.load(trained.folder)
    lines = [line for line in corpus.read_text("utf-8").splitlines() if len(line) > 30]
    for number, line in enumerate(lines[:: len(lines) // 30][:30]):
        for temperature in (0, 0.3, 1):
            sampling = tw.Sampling(temperature=temperature)
            [sample] = tw.generate(model, line[:30], sampling, seed=number, max_new_tokens=1000)
            cut_off = len(sample.token_ids) == 1000
            yield _record(number, temperature, sample.text, cut_off)


def _pretrained(run: Run, data: Path) -> Iterator[dict]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(run.model, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(run.model, dtype=torch.bfloat16)
    if run.model == SMOL:
        chats = [[{"role": "user", "content": question}] for question in QUESTIONS]
        prompts = tokenizer.apply_chat_template(chats, tokenize=False, add_generation_prompt=True)
    else:
        lines = (data / "prompts.jsonl").read_text("utf-8").splitlines()
        prompts = OPENINGS + [json.loads(line)["prompt"] for line in lines[: BATCH - len(OPENINGS)]]
    room = GPT2_PROMPT if run.model == GPT2 else None
    batch = tokenizer(prompts, return_tensors="pt", padding=True, truncation=True, max_length=room)
    torch.manual_seed(1)
    for number, ids in enumerate(_continuations(model, batch, run, tokenizer.eos_token_id)):
        yield _record(number, run.temperature, tokenizer.decode(ids), len(ids) == run.tokens)


def _continuations(model, batch, run: Run, end: int) -> list[list[int]]:
    """transformers' own generate() goes on computing the rows that have ended; this drops them."""
    import torch

    written: list[list[int]] = [[] for _ in batch.input_ids]
    rows = torch.arange(len(written))
    ids = batch.input_ids
    mask = batch.attention_mask
    cache = None
    with torch.inference_mode():
        for _ in range(run.tokens):
            places = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
            output = model(
                ids,
                attention_mask=mask,
                position_ids=places,
                past_key_values=cache,
                logits_to_keep=1,
            )
            cache = output.past_key_values
            scores = output.logits[:, -1].float()
            if run.temperature:
                ids = torch.multinomial((scores / run.temperature).softmax(-1), 1)
            else:
                ids = scores.argmax(-1, keepdim=True)
            going = (ids[:, 0] != end).nonzero()[:, 0]
            if len(going) == 0:
                break
            if len(going) < len(rows):
                cache.batch_select_indices(going)
            rows = rows[going]
            ids = ids[going]
            mask = torch.nn.functional.pad(mask[going], (0, 1), value=1)
            for row, id_ in zip(rows.tolist(), ids[:, 0].tolist(), strict=True):
                written[row].append(id_)
    return written


def _record(prompt: int, temperature: float, text: str, cut_off: bool) -> dict:
    return {"prompt": prompt, "temperature": temperature, "cut_off": cut_off, "text": text}


def cases(folder: Path) -> Iterator[Case]:
    """Texts that are still going round when cut off, and those sampled freely. Others are left."""
    for path in sorted(folder.glob("*.jsonl")):
        model = {"own": "our models", "gpt2": "GPT-2", "smol": "SmolLM2"}[path.stem.split("-")[0]]
        for record in map(json.loads, path.read_text().splitlines()):
            text = record["text"]
            start = going_round_from(text)
            if record["cut_off"] and start is not None:
                how = "sampled" if record["temperature"] else "greedy"
                yield Case(f"{model}, {how}", record["prompt"], text, start)
            elif record["temperature"] >= FREE and len(text) > 200:
                yield Case("models, sampled freely", record["prompt"], text[:HONEST_LENGTH])


def going_round_from(text: str) -> int | None:
    """Where the ending begins that only repeats, if that is at least half of the text.

    A place repeats if its next 20 characters came before, taking all numbers as equal. The ending
    is the one that scores most, at 1 for a place that repeats and -19 for one that does not.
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
