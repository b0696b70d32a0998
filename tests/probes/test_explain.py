"""explain: its figures against plain answers, and its sentences against its figures."""

import io
import itertools
import math
from pathlib import Path

import numpy as np
import pytest
import transformers
from rich.console import Console

import tokenwheel as tw
from pretrained_folders import save_sentencepiece_model
from support import shell_words, table_model
from tokenwheel.api import copying
from tokenwheel.probes.laps import find_laps
from tokenwheel.progress import SILENT
from tokenwheel.views.explanation import sections, show_explanation

GREEDY = tw.Sampling(temperature=0)
WORDS = [" the", " cat", " sat", " down", ".", " dog"]


@pytest.fixture(scope="module")
def storyteller():
    return tw.load("storyteller")


@pytest.fixture(scope="module")
def cat(storyteller):
    return tw.explain(storyteller, "The cat")


def circling(words=WORDS, lap=5, lead=3.0):
    """It reads only the last word, and its favourites go round the first `lap` of them."""
    table = np.zeros((len(words) + 1, len(words) + 1))
    table[:, -1] = -100
    table[np.arange(lap), (np.arange(lap) + 1) % lap] = lead
    return table_model(words, table)


def said(result):
    return " ".join(f"{part.words} {part.outcome}" for part in sections(result))


def test_a_worked_rut():
    result = tw.explain(circling(), ".")
    assert (result.loop.start, result.loop.phrase) == (18, " the cat sat down.")
    assert (result.cause, result.context_needed, result.heads) == ("rut", 1, [])
    assert (result.closing.number, result.closing.piece) == (6, " the")
    assert result.closing.share == pytest.approx(math.exp(3) / (math.exp(3) + 5))
    cooled = math.exp(3 / 0.8) / (math.exp(3 / 0.8) + 5)
    assert [lap.chance for lap in result.laps] == pytest.approx([cooled**5] * 12)
    assert "It is a rut" in said(result) and "no head was tested" in said(result)


def test_a_laps_chance_agrees_with_counting(storyteller, cat):
    lap = cat.laps[1]
    before = "The cat" + cat.text[: cat.loop.start]
    sampling = tw.Sampling(temperature=0.8)
    samples = tw.generate(
        storyteller, before, sampling, seed=1, samples=4000, max_new_tokens=lap.pieces
    )
    counted = np.mean([sample.text == lap.text for sample in samples])
    assert counted == pytest.approx(lap.chance, abs=0.025)  # 3.4 standard errors


def test_the_context_needed_is_the_least_that_gives_the_lap(storyteller, cat):
    ids = storyteller.encode("The cat" + cat.text[: cat.loop.start] + 11 * cat.loop.phrase)

    def writes_it(size):
        places = range(len(ids) - cat.laps[-1].pieces, len(ids))
        return all(storyteller.scores(ids[at - size : at]).argmax() == ids[at] for at in places)

    assert cat.context_needed == next(filter(writes_it, range(1, 100)))
    assert cat.cause == "copying" and "It is copying itself" in said(cat)


def test_it_finds_the_planted_circuit_and_other_heads_do_not_matter(cat):
    assert {head.name for head in cat.heads} == {"1.1", "2.1", "2.2"}
    intact, without, control = cat.trials
    assert without.shares[-1] < intact.shares[0] < 0.8 < control.shares[-1]
    assert intact.stuck and not without.stuck
    model = tw.load("storyteller", without_heads=without.heads)
    assert tw.generate(model, "The cat", GREEDY)[0].text == without.text


def test_attention_picks_the_suspects_of_a_model_with_many_heads(storyteller, monkeypatch):
    monkeypatch.setattr(copying, "FEW_HEADS", 10)
    monkeypatch.setattr(copying, "SUSPECTS", 4)
    sentence = storyteller.tokenizer.encode(" The green king ate my boat.")
    found = copying.copying_heads(storyteller, storyteller.encode("Hi."), [sentence] * 3, SILENT)
    assert found.tried == 4 and "2.2" in [head.name for head in found.heads]


@pytest.mark.parametrize(
    "flags",
    [
        ("--prompt", "The cat"),
        ("--prompt", "It's $5 \\\\n\\n\t\\\n`a` cat", "--max-new-tokens", 90, "--device", "cpu"),
        ("--prompt", "", "--chat", "--system", "Be\\nkind", "--seed", 7),
    ],
)
def test_the_command_to_try_writes_the_text_that_is_shown(cli, flags):
    words = "explain", "storyteller", *flags, "--text", " He ran to the tree." * 30
    (line,) = [part for part in cli(*words).out.split("\n  ") if part.startswith("tokenwheel ")]
    again = cli(*shell_words(line)[1:], "--json")
    assert again.json["samples"][0]["text"] == cli(*words, "--json").json["remedy"]["text"]
    assert "stuck" not in again.err


def test_the_commands_name_the_heads_that_were_off(cli):
    asked = "storyteller", "--prompt", "The cat", "--without-heads", "6.1", "--json"
    assert "--without-heads 6.1 " in cli("explain", *asked).json["remedy"]["command"]
    written = cli("generate", *asked)
    assert written.json["without_heads"] == ["6.1"] and "--without-heads 6.1 " in written.err


def test_it_does_not_offer_the_settings_that_failed_and_doubts_a_strangers_text(cli):
    failed = "--temperature", 0.8, "--top-p", 0.9
    outcome = cli("explain", "storyteller", *failed, "--text", "Quantum zebras. " * 30, "--json")
    assert "--dry-multiplier" in outcome.json["remedy"]["command"]
    assert "check that this model wrote it" in outcome.err


def test_it_offers_no_command_if_none_got_out():
    result = tw.explain(circling(lead=1e30), ".", max_new_tokens=40)
    assert result.laps[0].chance == pytest.approx(1)
    assert ">99%" in sections(result)[1].rows[1]
    assert result.remedy is None and "gave a stuck or empty text" in said(result)


def test_a_given_text_has_the_figures_of_the_same_text_written(cli, cat):
    Path("a.txt").write_bytes(b"\xef\xbb\xbf" + cat.text.replace("\n", "\r\n").encode() + b"\r\n")
    found = cli("explain", "storyteller", "--prompt", "The cat", "--text-file", "a.txt", "--json")
    expected = cat.model_dump()
    for key in ("loop", "laps", "context_needed", "cause", "heads"):
        assert found.json[key] == expected[key]


def test_a_loop_that_greedy_would_not_write_is_mixed():
    result = tw.explain(circling(lead=9.0), ".", text=" the dog sat down." * 8)
    assert (result.cause, result.context_needed) == ("mixed", None)
    assert "would not write lap 8, because that has 2 pieces that" in said(result)
    _, sampling, greedy = sections(result)[1].rows
    assert set(sampling[1:]) == {"0.00022%"} and set(greedy[1:]) == {"0%"}


def test_a_lap_may_be_longer_than_the_context():
    words = [f" {a}{b}" for a in ("ba", "ko", "mi", "tu", "re") for b in ("lan", "sop", "dur", "g")]
    model = circling(words, lap=20)
    result = tw.explain(model, words[-1])
    assert result.laps[0].pieces == 20 > model.network.context
    assert (result.cause, result.context_needed) == ("rut", 1)


def test_a_text_with_no_loop_is_told_so(cli):
    words = "explain", "storyteller", "--text", "The cat sat down."
    assert "No loop was found" in cli(*words, "--report", "r.html").out
    result = cli(*words, "--json").json
    assert [result[key] for key in ("loop", "laps", "cause", "heads")] == [None, [], None, []]


def laps_of(texts):
    edges, exact = find_laps(texts, tw.find_loop("".join(texts), cut_off=True))
    return ["".join(texts[start:end]) for start, end in itertools.pairwise(edges)], exact


def test_a_counter_may_gain_a_digit():
    texts = [text for n in range(8, 40) for text in (*str(n), ".", " Luna", "\n")]
    assert laps_of(["Names", ":", "\n", *texts]) == ([f"{n}. Luna\n" for n in range(8, 20)], True)


def test_digits_that_repeat_are_no_counter():
    assert laps_of(["It", " is", " ", *"142857" * 60]) == (["142857"] * 12, True)


def test_laps_that_differ_are_mixed(storyteller):
    words = np.random.default_rng(0).choice([" cat", " dog", " and", " the", " big"], 150)
    result = tw.explain(storyteller, "The", text="".join(words))
    assert (result.cause, result.loop.exact) == ("mixed", False)
    assert "".join(lap.text for lap in result.laps) in result.text
    assert "No long exact repeat" in said(result)


@pytest.mark.parametrize("text", ["." * 40, " " * 300, "\n" * 300, "猫が好き。" * 40, "0" * 500])
def test_odd_loops_are_explained(storyteller, text):
    result = tw.explain(storyteller, text=text, max_new_tokens=20)
    assert result.text[: result.loop.start].endswith(result.loop.phrase) and said(result)


def test_a_chat_model_with_an_opening_token(tmp_path):
    sizes = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=421, max_position_embeddings=32, **sizes)
    save_sentencepiece_model(tmp_path / "m", config)
    model = tw.load(tmp_path / "m")
    result = tw.explain(model, "Go", chat=True, text=" The cat saw a boat." * 9, max_new_tokens=9)
    ids = model.chat_ids([{"role": "user", "content": "Go"}])
    written = model.encode_continuation(result.text)
    lap_2 = next(n for n in range(99) if len(model.text_of(written[:n])) == result.loop.start)
    lap_1 = lap_2 - result.laps[0].pieces
    ids += written[:lap_1]
    chance = 1
    for id_ in written[lap_1:lap_2]:
        weights = np.exp(model.scores(ids).astype(float) / 0.8)
        chance *= weights[id_] / weights.sum()
        ids.append(id_)
    assert result.laps[0].chance == pytest.approx(chance, rel=1e-3, abs=0)


def test_the_sentences_follow_the_figures(cat):
    result = cat.model_copy(deep=True)
    for lap, chance in zip(result.laps, [0.995, 0.5, 0.0123, 3e-5, 1e-300], strict=False):
        lap.chance = chance
    assert sections(result)[1].rows[1][1:6] == [">99%", "50%", "1.2%", "0.003%", "<0.0001%"]
    result.trials[1].stuck = True
    assert "1.1,2.2,2.1 added, the text is still stuck" in said(result)
    result.trials[0].stuck = False
    assert "did not loop again" in said(result) and "--without-heads" not in said(result)
    result.heads = []
    assert "None of them clearly helps" in said(result)
    result.context_needed = 63
    assert "about the last 63 pieces" in said(result)


def test_it_says_why_loops_gives_another_start(cli, cat):
    Path("cat.txt").write_text(cat.text, "utf-8")
    (found,) = cli("loops", "cat.txt", "--json").json["texts"]
    assert f"Lap 2 begins at character {cat.loop.start}." in said(cat)
    assert f"marks this text from character {found['start']}." in said(cat)
    assert cat.loop.phrase.strip() in cli("loops", "cat.txt").out
    assert "`loops`" not in said(tw.explain(circling(), "."))


@pytest.mark.parametrize("command", ["generate", "explain", "compare", "reinforce"])
@pytest.mark.parametrize("heads", [("2.1", "2.2"), ("2.1,", "2.2")])
def test_heads_with_a_space_between_them_get_the_right_advice(cli, command, heads):
    outcome = cli(command, "storyteller", "--without-heads", *heads)
    assert outcome.status == 2 and outcome.err.endswith(" --without-heads 2.1,2.2\n")


def test_a_models_name_may_follow_the_heads(cli):
    assert "no such model" in cli("generate", "--without-heads", "2.1", "2.5b").err


def test_it_fits_forty_lines_of_a_narrow_terminal(cat):
    console = Console(file=io.StringIO(), width=80, markup=False)
    show_explanation(console, cat)
    lines = console.file.getvalue().splitlines()
    assert sum(math.ceil(len(line) / 80) or 1 for line in lines) <= 40


def test_a_report_names_no_folder_and_its_text_stays_text(cli, folder, tmp_path):
    (tmp_path / "a.txt").write_text("<script>\x1b[2J x</script> " * 30, "utf-8")
    files = "--text-file", tmp_path / "a.txt", "--report", tmp_path / "r.html"
    outcome = cli("explain", folder, "--prompt", "<i>", *files)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "tokenwheel generate manual " in page and "data:image/svg" in page
    assert str(tmp_path) not in page and str(folder.parent) not in page
    assert "<script" not in page and "<i>" not in page and "\x1b" not in page + outcome.out


def test_it_shows_itself_in_a_notebook(cat):
    assert "Rut or copying" in cat._repr_html_() and "cause='copying'" in repr(cat)
    assert [row["chance"] for row in cat.records()] == [lap.chance for lap in cat.laps]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--text", ""), "0 characters"),
        (("--text", "a" * 50_001), "50,001 characters"),
        (("--text", "a", "--text-file", "a.txt"), "Give only one"),
        (("--token-healing",), "Drop --token-healing"),
        (("--rewind",), "Drop --rewind"),
        (("--text", __file__), "give --text-file"),
        (("--text-file", "log.jsonl"), "looks like a log"),
        (("--seed", -1), "seed"),
    ],
)
def test_bad_input_gets_one_line(cli, flags, words):
    outcome = cli("explain", "storyteller", *flags)
    assert outcome.status == 2 and words in outcome.err and outcome.err.count("\n") == 1


def test_generate_and_compare_point_to_it_where_a_text_is_stuck(cli):
    asked = "storyteller", "--prompt", "The cat", "--seed", 1
    assert "`tokenwheel explain`" in cli("generate", *asked, "--greedy").err
    assert "explain`" in cli("compare", *asked, "--strategy", "greedy").out
    assert "explain`" not in cli("compare", *asked, "--strategy", "top_p=0.9").out
