"""The exported page's script against the Python that it repeats."""

import calendar
import json
import random
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect
from safetensors.numpy import load_file, save_file

import tokenwheel as tw
from browsing import LINK, PROMPT, generated, settled, written
from support import story
from tokenwheel.decoding.rules.sampling import Sampling, Slider
from tokenwheel.measures.loops import find_loop
from tokenwheel.web.page import export as page_export

ASK = "async ([route, body]) => (await import('backend.js')).ask(route, body)"
SLIDERS = Sampling.marked_with(Slider)
TEXTS = [
    "",
    "It's 12,345 o'clock — they'll've    gone.\n\n\tAnd  then ",
    "Zoë at the café: Ελληνικά, русский, 日本語, हिन्दी, 🙂👩‍👩‍👧",
    "\ufeffa\x85b\x1c c\u00a0\u2028 d\r\n\0 <|endoftext|> </script>",
    "-" * 300 + " " * 70 + "aaaaaaa",
    story(20),
]


def assert_same(ours, theirs, key=None):
    """Every field that the script gives equals the server's."""
    if isinstance(ours, dict):
        assert ours.keys() <= theirs.keys()
        for name in ours:
            assert_same(ours[name], theirs[name], name)
    elif isinstance(ours, list):
        assert len(ours) == len(theirs), key
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, key)
    elif isinstance(theirs, float):
        tolerance = 1e-3 if key in ("score", "pointer") else 1e-4
        assert ours == pytest.approx(theirs, rel=1e-9, abs=tolerance), key
    else:
        assert ours == theirs, key


@pytest.fixture
def compare(visit, exported, address):
    page = settled(visit(at=exported.as_uri()))

    def ask_both(route, **body):
        theirs = client.post(f"api/{route}", json=body).raise_for_status().json()
        ours = page.evaluate(ASK, [route, body])
        assert ours.keys() >= theirs.keys() - {"settings", "spins", "seed"}
        assert_same(ours, theirs)
        return ours

    with httpx.Client(base_url=address, timeout=60) as client:
        yield ask_both


@pytest.fixture(scope="module")
def looping(model):
    """It outgrows the context twice."""
    return tw.generate(model, PROMPT, Sampling(temperature=0), max_new_tokens=100)[0].token_ids


def test_ids_shares_and_repeats_are_ours(compare, model, looping):
    for text in TEXTS:
        read = compare("text", prompt=text, written=model.encode(text)[:70], shares=True)
        assert [piece["id"] for piece in read["prompt"]] == model.prompt_ids(text)
    compare("text", prompt=PROMPT, written=looping, shares=True)
    assert compare("text", prompt=PROMPT, written=model.encode(" a b c d e" * 3))["rep_4"] > 0
    assert compare("text", prompt=PROMPT, written=[300, 301] * 100)["loop"]
    compare("spell", runs=[model.encode(TEXTS[2])[:n] for n in range(20)] + [[1023]])


def test_every_slider_gives_our_wheel_alone_and_with_others(compare, looping):
    rng = random.Random(0)

    def somewhere_on(name):
        slider = SLIDERS[name]
        steps = round((slider.high - slider.low) / slider.step)
        return slider.low + slider.step * rng.randint(1, steps - 1)

    groups = [[name] for name in SLIDERS for _ in range(3)]
    groups += [rng.sample(list(SLIDERS), 4) for _ in range(25)]
    for number, names in enumerate(groups):
        settings = {name: somewhere_on(name) for name in names}
        if number % 10 == 9 and len(names) > 1:
            settings["temperature"] = 0
        text = {"prompt": PROMPT, "written": looping[: rng.randrange(100)]}
        seed = rng.randrange(2**32)
        compare("wheel", **text, settings=settings, seed=seed, also=[rng.randrange(1024)])
        scores = [[f"p{n}", rng.uniform(-3, 3)] for n in range(6)]
        spinning = {"seed": seed, "spins": 100, "round": number}
        tail = {"tail": 300 * (number % 2), "tail_score": rng.uniform(-6, 1)}
        compare("softmax", **tail, scores=scores, shift=number * 15, settings=settings, **spinning)
    for prompt in ("", "The" + " a b" * 2100):  # penalties skip end-of-text, and what is far back
        penalties = {"repetition_penalty": 1.5, "no_repeat_ngram_size": 1}
        compare("wheel", prompt=prompt, written=[], settings=penalties, seed=0, also=[1023])
    compare("wheel", prompt="", written=[], settings={"top_k": 20}, seed=0, spins=100, round=1)


def test_words_and_attention_are_ours(compare, looping):
    for prompt in ["", "The", "The valu", "The value of ", "It is.", "naï", "a Qxzzqkwjxqzkqx"]:
        compare("words", prompt=prompt, written=[])
    compare("words", prompt="The valu", written=[], finished=True)
    for length, head in [(1, None), (7, 0), (70, 3), (100, 99)]:
        compare("words", prompt=PROMPT, written=looping[:length])
        compare("attention", prompt=PROMPT, written=looping[:length], head=head)


def test_the_script_finds_the_loops_that_we_do(visit, exported):
    rng = random.Random(0)
    laps = [
        "The cat sat on the mat. ",
        "\n{n}. Luna",
        "On day {n} 🙂 we rested.\n",
        "It rained on {day}. ",
        "我爱你。",
        "ha",
        '{{"id": {n}, "name": "x"}},\n',
        "| {n} | yes |\n",
        "Row, row, row your boat\nGently down the stream\n\n",
        story(6).replace("\n", " "),
        "[00:{n:02}.880 --> 01:{n:02}.120]  Thank you for watching.\n",
        "{n}\n00:00:{n:02},880 --> 00:01:{n:02},120\n好的。\n\n",
        "1.{n}00000e+00 ",
        "PROSPERO:\nI am a cause.\n\n",
        "CHORUS:\nLet it rain\nAll night\n\n",
    ]
    texts = [*TEXTS, story(500) + laps[0] * 20]
    for _ in range(300):
        parts = [story(rng.randrange(4), rng.randrange(99)), rng.choice(TEXTS[:4])]
        for _ in range(rng.randint(1, 3)):
            some = rng.sample(laps, rng.randint(1, 2))
            for n in range(rng.choice([2, 3, 5, 12, 90])):
                parts.append(rng.choice(some).format(n=n, day=calendar.day_name[n % 7]))
        texts.append("".join(parts))
    verse = "I'll be a brave to the chamber, and have been not sir,\n my lord.\n\nKING:\n 🙂"
    for pool in (
        [" ", "\t", "\n", "\r\n"],
        ["() ", "() ", ") "],
        [f"{w} " for w in verse.split(" ")],
    ):
        for count in range(10, 700, 30):
            # Runs of neighbours are said again in new orders, as a tiny model says them.
            starts = rng.choices(range(len(pool)), k=count // 3)
            texts.append("".join(piece for at in starts for piece in pool[at : at + 3]))
    assert sum(bool(find_loop(text)) and not tw.LoopDetector().feed(text) for text in texts) > 10
    assert sum(bool(find_loop(text, True)) and not find_loop(text) for text in texts) > 5
    page = settled(visit(at=exported.as_uri()))
    find = """async ([texts, cutOff]) => {
        const { findLoop } = await import("offline/loops.js");
        return texts.map(text => findLoop(text, cutOff));
    }"""
    for cut_off in (False, True):
        loops = [find_loop(text, cut_off) for text in texts]
        ours = [loop and {"start": loop.start, "phrase": loop.phrase} for loop in loops]
        assert 50 < ours.count(None) < 250
        assert page.evaluate(find, [texts, cut_off]) == ours


def test_a_text_that_has_not_ended_is_judged_as_cut_off(compare, model):
    ids = model.encode(" the value of it" * 3)
    assert compare("text", prompt=PROMPT, written=ids)["loop"]
    assert not compare("text", prompt=PROMPT, written=[*ids, model.tokenizer.end_of_text])["loop"]


def test_the_lessons_figures_are_the_servers(compare):
    for part in ("loop", "repeat", "truth"):
        compare("lesson", part=part)


def test_a_file_that_is_cut_short_says_so(visit, exported, tmp_path):
    whole = exported.read_bytes()
    for length in (3_000, 20_000, len(whole) // 2, len(whole) - 100):
        (tmp_path / "cut.html").write_bytes(whole[:length])
        page = visit("", (tmp_path / "cut.html").as_uri())
        assert "cut short" in page.inner_text("body")
        expect(page.locator("button:visible")).to_have_count(0)
    assert "cut short" not in settled(visit("", exported.as_uri())).inner_text("body")


def test_a_link_and_its_seed_give_the_served_pages_text(visit, exported, model):
    page = visit(LINK + "&view=race&raced=100&top_p=0.9&min_p=0.01", exported.as_uri())
    assert written(page, 100, "#lane-sampled") == generated(model, 100, top_p=0.9, min_p=0.01)
    page.click("[data-view=wheel]")
    page.click("#spin")
    written(page, 1)
    page.reload()
    page.click("#spin")
    assert written(page, 2) == generated(model, 2, top_p=0.9, min_p=0.01)
    expect(page.locator("#wheel")).to_have_css("display", "block")  # the style came too


def test_a_prompt_opens_a_short_document_and_a_name_stays_text(visit, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "<!--<script>")
    manifest = json.loads((copy / "tokenwheel.json").read_text())
    manifest["corpus"] |= {"documents": 1000, "bytes": 7000}
    (copy / "tokenwheel.json").write_text(json.dumps(manifest))
    model = tw.load(copy)
    page_export.export_page(copy, tmp_path / "short.html")
    page = visit(at=(tmp_path / "short.html").as_uri())
    expect(page.locator("#model")).to_contain_text("<!--<script>")
    page.click("#again")
    assert written(page, 24) == generated(model, 24)
    expect(page.locator("#text .given").first).to_have_text("∎")


def test_the_file_holds_nothing_of_the_held_out_text(folder, exported, cli, tmp_path):
    copy = shutil.copytree(folder, tmp_path / folder.name)
    private = shutil.copytree(f"{folder}.private", tmp_path / f"{folder.name}.private")
    (private / "validation.jsonl").write_text(json.dumps({"text": "Zebras keep this one secret"}))
    assert tw.load(copy).held_out == ["Zebras keep this one secret"]
    answer = cli("export", copy, "--page", "other.html", "--json").json
    assert answer == {"file": "other.html", "bytes": exported.stat().st_size}
    assert (tmp_path / "other.html").read_bytes() == exported.read_bytes()


def test_the_script_has_the_folders_exact_weights_and_float16_takes_half_the_room(
    visit, folder, exported, tmp_path
):
    copy = shutil.copytree(folder, tmp_path / "halved")
    weights = load_file(copy / "model.safetensors")
    weights["model.norm.weight"][:4] = [0, -(2**-24), 2**-14, 65504]  # float16's edges
    save_file({k: v.astype(np.float16) for k, v in weights.items()}, copy / "model.safetensors")
    halved = tmp_path / "halved.html"
    page_export.export_page(copy, halved)
    # The weights come last. What is stored before them differs with what the model writes.
    whole, half = (
        len(path.read_bytes().rpartition(b'"weights":')[2]) for path in (exported, halved)
    )
    saved = whole - half
    assert saved == pytest.approx(sum(map(np.size, weights.values())) * 2 * 4 / 3, rel=0.02)

    read = "async name => [...(await import('offline/stored.js')).weights[name]]"
    for source, path in [(folder, exported), (copy, halved)]:
        page = settled(visit(at=path.as_uri()))
        stored = load_file(source / "model.safetensors")
        for ours, theirs in [("last_norm", "norm"), ("embedding", "embed_tokens")]:
            assert page.evaluate(read, ours) == stored[f"model.{theirs}.weight"].ravel().tolist()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "either --gguf FILE or --page"),
        (["--page", "a.html", "--gguf", "a.gguf"], "either --gguf FILE or --page"),
        (["--page", "notes.txt"], "Name a .html file"),
        (["--page", "a.html"], "a page holds at most"),
    ],
)
def test_refusals(cli, folder, monkeypatch, tmp_path, flags, cause):
    monkeypatch.setattr(page_export, "MAX_PARAMETERS", 1000)
    outcome = cli("export", folder, *flags)
    assert outcome.status == 2
    assert cause in outcome.err
    assert not list(tmp_path.iterdir())


def test_a_fine_tuned_model_is_refused(cli, folder):
    manifest = shutil.copytree(folder, Path("tuned")) / "tokenwheel.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"base_model": "gpt2"}))
    assert "tokenwheel serve" in cli("export", "tuned", "--page", "a.html").err
