import html
import json
import random
import re
import shlex
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers

import tokenwheel as tw
from support import ROOT, SHARED, TINY, Notices, needs_shared, story
from tokenwheel.training import step

ANY_PIECES = TINY | {"pieces": None}


def written(name, text):
    Path(name).write_text(text, "utf-8")
    return name


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


def test_the_wheel_comes_back_as_the_corpus_has_it():
    lines = [
        f"The cat {verb}.\n"
        for verb, n in {"sat": 72, "slept": 27, "flew": 1}.items()
        for _ in range(30 * n)
    ]
    random.Random(0).shuffle(lines)
    tw.train(written("cats.txt", "".join(lines)), out="m", steps=200, seed=1)
    model = tw.load("m")
    shares = next(tw.stream(model, "The cat")).shares
    found = [shares[model.tokenizer.encode(f" {verb}")[0]] for verb in ("sat", "slept", "flew")]
    assert found == pytest.approx([0.72, 0.27, 0.01], abs=0.05)


@pytest.mark.parametrize("kernels", ["0", "1"])
def test_steps_and_a_seed_repeat_exactly(corpus, kernels, monkeypatch):
    monkeypatch.setenv("TOKENWHEEL_KERNELS", kernels)
    for out, seed in (("a", 1), ("b", 1), ("c", 2)):
        tw.train(corpus, out=out, steps=20, seed=seed)
    assert weights("a") == weights("b") != weights("c")


def test_training_leaves_the_global_random_state_alone(corpus):
    before = torch.get_rng_state(), random.getstate()
    tw.train(corpus, out="m", steps=3, dropout=0.1, **TINY)
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == random.getstate()


def test_the_reported_loss_is_evals_and_the_tokenizer_never_saw_that_text(corpus):
    written("held.txt", "qqqq qqqq xyzzy\n" * 200)
    trained = tw.train(corpus, out="m", validation="held.txt", steps=20, **ANY_PIECES)
    assert trained.bits_per_byte == pytest.approx(
        tw.evaluate("m", "held.txt").bits_per_byte, abs=1e-4
    )
    assert b"qq" not in tw.load("m").tokenizer.pieces


def test_the_best_weights_are_kept_when_later_ones_overfit():
    notices = Notices()
    written("short.txt", story(20))
    plain = {"dropout": 0, "split_pieces": 0, "weight_decay": 0}
    trained = tw.train("short.txt", out="m", steps=300, progress=notices, **TINY | plain)
    curve = [
        json.loads(line)["bits_per_byte"]
        for line in Path("m.private/metrics.jsonl").read_text().splitlines()
    ]
    assert trained.bits_per_byte == pytest.approx(min(curve)) and min(curve) < curve[-1] - 0.1
    assert "Kept the weights of step" in notices.text


def test_a_small_corpus_stops_early_and_says_why():
    notices = Notices()
    trained = tw.train(written("short.txt", story(60)), out="m", minutes=60, progress=notices)
    assert trained.passes == pytest.approx(50, abs=1)
    assert "Stopped early" in notices.text


def test_repeated_text_gets_a_warning_and_memorising_shows():
    leaky, clean = Notices(), Notices()
    recited = tw.train(written("a.txt", story(8) * 60), out="a", steps=200, progress=leaky, **TINY)
    fresh = tw.train(written("b.txt", story(500)), out="b", steps=200, progress=clean, **TINY)
    assert "held-out text also stands" in leaky.text and "Warning" not in clean.text
    assert recited.copied > 0.5 and fresh.copied < 0.1


def test_a_model_of_short_documents_learns_to_stop_and_can_be_compared():
    tw.train(written("lines.txt", story(600)), out="m", lines=True, steps=150, **TINY)
    samples = tw.generate("m", sampling=tw.Sampling(top_p=0.9), seed=1, samples=20)
    assert all(sample.finish_reason == "stop" and "\n" not in sample.text for sample in samples)
    result = tw.compare("m", strategy="greedy", unit="token", seed=1)
    assert len(result.prompts) > 40 and set(result.row("human").texts) <= set(tw.load("m").held_out)


@pytest.mark.parametrize(
    "text",
    [
        lambda: "".join(random.Random(0).choices("天地人你我他山水火木。，", k=20_000)),
        lambda: " ".join(
            random.Random(0).choices(["🎡", "👩‍👩‍👧", "🇩🇪", "Größe", "Привет"], k=9000)
        ),
        lambda: "".join(
            path.read_text("utf-8") for path in sorted(ROOT.glob("model/**/text/*.py"))
        ),
        lambda: story(2500).replace("\n", " ") * 100,
        lambda: story() + " " * 10**6 + "-" * 10**6 + "a" * 10**6 + story(seed=1),
        pytest.param(lambda: (SHARED / "chekhov-duel.txt").read_text("utf-8"), marks=needs_shared),
    ],
    ids=["Chinese", "emoji", "code", "one 10 MB line", "long runs", "Russian"],
)
def test_unusual_corpora_train_generate_and_compare(text):
    trained = tw.train(written("a.txt", text()), out="m", steps=60, **TINY)
    assert trained.bits_per_byte < 5.5
    result = tw.compare(
        "m", strategy="top_k=3", unit="token", max_prompts=8, max_new_tokens=20, seed=1
    )
    assert not any("\ufffd" in prompt or prompt.endswith(" ") for prompt in result.prompts)
    assert all(row.perplexity >= 1 and row.rep_4 is not None for row in result.rows)


def test_the_tokenizer_can_be_bytes_or_another_models(corpus, folder, model):
    tw.train(corpus, out="bytes", tokenizer="bytes", steps=2, **ANY_PIECES)
    tw.train(corpus, out="lent", tokenizer=folder, steps=2, **ANY_PIECES)
    assert len(tw.load("bytes").tokenizer.encode("Zoë saw")) == 8
    assert tw.load("lent").tokenizer.pieces == model.tokenizer.pieces


def test_the_tokenizer_can_be_gpt2s(corpus, distilgpt2):
    tw.train(corpus, out="m", tokenizer="distilgpt2", steps=2, **ANY_PIECES)
    assert tw.load("m").tokenizer.encode("Hello world") == [15496, 995]


def test_a_tokenizer_with_more_than_65536_pieces(corpus):
    words = [
        *(f"unused{number}" for number in range(66_000)),
        "<end>",
        *sorted(set(story().split())),
    ]
    inner = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(words)}, "unused0")
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<end>").save_pretrained(
        "big"
    )
    transformers.LlamaConfig().save_pretrained("big")
    tw.train(
        corpus, out="m", tokenizer="big", steps=25, embedding_rate=0.1, **ANY_PIECES | {"batch": 2}
    )
    (sample,) = tw.generate("m", "The cat", tw.Sampling(temperature=0), max_new_tokens=5)
    assert min(sample.token_ids) > 66_000


def test_training_goes_on_from_a_model(corpus, folder):
    written("held.txt", story(50, seed=2))
    start = tw.evaluate(folder, "held.txt").bits_per_byte
    barely = tw.train(corpus, out="a", from_model=folder, validation="held.txt", steps=1)
    tuned = tw.train(corpus, out="b", from_model=folder, validation="held.txt", steps=40)
    assert barely.bits_per_byte == pytest.approx(start, abs=1e-3)
    assert tuned.bits_per_byte < start / 2


def test_a_recipe_file_sets_and_a_flag_overrides(corpus):
    Path("r.toml").write_text("minutes = 9\r\nlayers = 3\r\nwidth = 32\r\n", "utf-16")
    tw.train(corpus, config="r.toml", steps=2, layers=2)
    recipe = json.loads(Path("runs/story/tokenwheel.json").read_text())["recipe"]
    assert [recipe[key] for key in ("minutes", "steps", "layers", "width")] == [None, 2, 2, 32]


def test_a_nan_loss_stops_the_run_with_the_last_good_weights(corpus, monkeypatch):
    optimizer_step = step.optimizer_step

    def break_weights(state):
        optimizer_step(state)
        if state.position.step == 44:
            state.learner.network.last_norm.data[0] = torch.nan

    monkeypatch.setattr(step, "optimizer_step", break_weights)
    with pytest.raises(tw.InputError, match=r"NaN at step 46.*learning_rate"):
        tw.train(corpus, out="m", steps=100, **TINY)
    assert tw.evaluate("m", corpus).bits_per_byte < 3


@pytest.mark.parametrize("budget", [{"steps": 1}, {"minutes": 1}])
def test_a_model_too_large_for_memory_is_refused(corpus, budget):
    with pytest.raises(tw.InputError, match="of memory"):
        tw.train(corpus, out="m", layers=200, width=16_384, **budget)
    assert not Path("m").exists()


@pytest.mark.parametrize("prompt", ["", "The\x01"])
def test_an_empty_or_strange_prompt_leads_to_text_not_stray_bytes(corpus, prompt):
    tw.train(corpus, out="m", steps=150, **TINY)
    samples = tw.generate("m", prompt, tw.Sampling(top_k=5), seed=1, samples=20, max_new_tokens=12)
    letters = set(Path(corpus).read_text("utf-8"))
    assert sum(len(s.token_ids) == 12 and set(s.text) <= letters for s in samples) >= 18


def test_the_result_tells_how_the_run_went():
    trained = tw.train(written("a.txt", story(8) * 60), out="m", steps=100, **TINY)
    assert [sample["step"] for sample in trained.samples[:-1]] == [2, 10, 30, 50, 70, 90]
    assert trained.samples[-1]["step"] == trained.kept_step
    assert trained.leaked > 0.9 and len(trained.warnings) == 1 and trained.seed == 1


@pytest.mark.parametrize(
    "budget",
    [["--steps", 5], ["--steps", 5, "--no-growing-batch"], ["--minutes", 1, "--max-passes", 2]],
)
def test_the_reports_command_makes_the_run_again(corpus, cli, budget):
    first = cli("train", corpus, *budget, "--separator", r"7.\n", "--report", "r.html", "--json")
    page = html.unescape(Path("r.html").read_text("utf-8"))
    assert str(corpus.parent) not in page and "put its folder back" in page
    assert ("may not give the same model" in page) == ("--minutes" in budget)
    command = shlex.split(re.search("tokenwheel (train [^<]*)", page)[1])
    again = cli(*command, "--json").json
    assert again["folder"] != first.json["folder"]
    assert weights(again["folder"]) == weights(first.json["folder"])
