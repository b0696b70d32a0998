"""What `compare` shows first: one screen, for one model or several, and its conclusion."""

import csv
import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import tokenwheel as tw
from support import TINY, table_model
from tokenwheel.comparison import likeness, recommendation
from tokenwheel.comparison.experiment import Experiment
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import Row
from tokenwheel.comparison.strategies import DEFAULT_STRATEGIES
from tokenwheel.measures.stuck import Stuck
from tokenwheel.views import terminal
from tokenwheel.views.comparison.examples import ShownText
from tokenwheel.views.comparison.findings import headlines

SHORT = "--max-prompts", 6, "--max-new-tokens", 80, "--seed", 1


def row(name, **figures):
    """Each figure has a narrow interval, so that any difference is measurable."""
    intervals = {key: (value * 0.999, value * 1.001) for key, value in figures.items()}
    return Row(name=name, texts=["a"], seeds=[1], intervals=intervals, **figures)


def conclusion(*rows):
    models = [each.model for each in rows if each.model]
    return headlines(Comparison(rows=list(rows), models=models, prompts=["a"] * 30))[0]


@pytest.mark.parametrize("more", [[], ["--prompt", "The value"], ["storyteller"]])
def test_it_fits_a_screen_in_plain_words(cli, folder, monkeypatch, more):
    monkeypatch.setattr(terminal, "PIPE_WIDTH", 80)
    for part in ("", ".private"):
        shutil.copytree(f"{folder}{part}", f"runs/manual{part}")
    shown = cli("compare", "runs/manual", *more, *SHORT).out
    lines = shown.splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= 80
    for word in ("repeated", "loops", "variety", "real"):
        assert word in shown
    assert "rep_4" not in shown and "self-BLEU" not in shown
    if "storyteller" not in more:  # each strategy has an example, and a row
        assert all(shown.count(f"\n{name} ") >= 2 for name in DEFAULT_STRATEGIES)


def test_all_measures_gives_the_full_tables(cli, folder):
    shown = cli("compare", folder, *SHORT, "--all-measures").out
    assert all(word in shown for word in ("rep_4", "self-BLEU", "entropy", "95% interval"))
    for both_names in ("repeated phrases (rep_4)", "loops (stuck)", "variety (distinct_2)"):
        assert both_names in shown


def test_a_typed_prompt_gives_what_generate_gives(cli, folder):
    result = cli("compare", folder, "--prompt", r"A\nclass", "--strategy", "greedy", "--json").json
    (sample,) = tw.generate(folder, "A\nclass", tw.Sampling(temperature=0))
    assert result["prompts"] == ["A\nclass"] and result["rows"][0]["texts"] == [sample.text]


def test_several_models_have_the_rows_that_each_has_alone(cli, folder):
    asked = {"strategy": ["greedy", "top_k=9"], "max_new_tokens": 30, "max_prompts": 5, "seed": 1}
    both = tw.compare([folder, "storyteller"], **asked)
    assert both.rows[:3] == tw.compare(folder, **asked).rows
    assert [each.model for each in both.rows] == [str(folder)] * 3 + ["storyteller"] * 3
    story = tw.load("storyteller")
    sampled = both.rows[-1]
    for prompt, seed, text in zip(both.prompts, sampled.seeds, sampled.texts, strict=True):
        ways = story.tokenizer.encode(prompt), prompt  # in mid-document, or at its start
        made = (tw.generate(story, way, tw.Sampling(top_k=9), seed=seed, max_new_tokens=30)
                for way in ways)  # fmt: skip
        assert text in [samples[0].text for samples in made]
    assert "different tokenizers" in both.notices[0] and "trained on these" in both.notices[1]
    cli("compare", folder, "storyteller", *SHORT, "--csv", "r.csv", "--report", "r.html")
    records = csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines(keepends=True))
    assert {record["model"] for record in records} == {str(folder), "storyteller"}
    assert str(folder.parent) not in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(("small", "apart"), [(0.8, True), (0.3, False)])
def test_the_conclusion_compares_the_models(small, apart):
    rows = [row("greedy", stuck=0.3), row("greedy", stuck=small)]
    for each, name in zip(rows, ("large", "small"), strict=True):
        each.model = name
    said = conclusion(*rows)
    assert ("80% of texts get stuck in a loop for small, against 30% for large" in said) == apart
    assert ("intervals overlap" in said) != apart


def test_real_words_are_judged_against_the_reference():
    kafka = row("human", stuck=0, real_words=0.86)
    rows = row("cool", stuck=0, real_words=0.88), row("hot", stuck=0, real_words=0.6)
    said = conclusion(kafka, *rows)
    assert "With hot, only 60.0% of words are real, against 86.0%" in said
    assert "Nearest to human text is cool." in said


@pytest.mark.parametrize(("real_words", "matters"), [(0.994, False), (0.95, True)])
def test_a_difference_must_matter_as_well_as_be_measurable(real_words, matters):
    human = row("human", stuck=0, real_words=1)
    said = conclusion(human, row("a", stuck=0, real_words=real_words), row("b", stuck=1))
    assert ("still differs in real words" in said) == matters


def test_the_nearest_row_is_not_let_off_a_lack_of_variety():
    rows = (row(name, stuck=0, distinct_2=share) for name, share in (("human", 0.9), ("a", 0.6)))
    assert "differs in variety (60% against 90%)" in conclusion(*rows, row("b", stuck=1))


def test_a_penalty_alone_is_said_to_sample(model):
    specs = ["repetition_penalty=1.2", "greedy,repetition_penalty=1.2", "top_k=3,dry_multiplier=1"]
    (notice,) = tw.compare(model, strategy=specs, prompt="A", max_new_tokens=3).notices
    assert notice.startswith("repetition_penalty=1.2 samples at temperature 1")


def test_a_stopped_comparison_of_two_models_says_whose_rows_it_has(cli, folder, monkeypatch):
    strategy_row = Experiment.strategy_row

    def stops_at_the_second(self, name, sampling):
        if self.writer.name == "storyteller":
            raise KeyboardInterrupt
        return strategy_row(self, name, sampling)

    monkeypatch.setattr(Experiment, "strategy_row", stops_at_the_second)
    stopped = cli(
        "compare", folder, "storyteller", *SHORT, "--strategy", "greedy", "--report", "r.html"
    )
    assert stopped.status == 130 and "Not finished: greedy of storyteller." in stopped.out
    assert re.search("^strategy +model", stopped.out, re.M)


def test_a_choice_is_confirmed_unless_another_is_clearly_nearer():
    human = row("human", stuck=0, real_words=0.97, perplexity=30)
    chosen = row("chosen", stuck=0, real_words=0.95, perplexity=12)
    alike = row("alike", stuck=0, real_words=0.95, perplexity=12.5)
    better = row("better", stuck=0, real_words=0.96, perplexity=25)
    assert "perplexity" in likeness.differing(chosen, human)
    assert recommendation._clearly_nearer(chosen, [alike], human) is None
    assert recommendation._clearly_nearer(chosen, [alike, better], human) is better
    chosen.intervals["perplexity"] = (8, 29)
    assert recommendation._clearly_nearer(chosen, [better], human) is None


def test_a_list_is_compared_on_whole_items(cli):
    parts = ["ma", "lo", "ke", "su", "ri", "na", "to", "vi"]
    names = ["".join(each) for each in itertools.product(parts, repeat=3)]
    Path("names.txt").write_text("\n".join(names))
    tw.train("names.txt", lines=True, out="m", steps=150, **TINY)
    result = tw.compare("m", strategy=["greedy", "temperature=1"], max_prompts=40, seed=1)
    human, greedy, plain = result.rows
    assert set(result.prompts) == {""} and set(human.texts) <= set(names)
    assert greedy.distinct_texts == 1 / 40 and plain.distinct_texts == len(set(plain.texts)) / 40
    for more in ([], ["--prompt", "ma", "--samples", 5]):
        shown = cli("compare", "m", *more, "--seed", 1).out
        assert "every item is the same" in shown and "real" not in shown


def test_a_models_own_writing_is_not_passed_off_as_human(model):
    asked = {"strategy": "greedy", "max_prompts": 2, "max_new_tokens": 5}
    assert "wrote the corpus text itself" in tw.compare("storyteller", **asked).notices[0]
    assert tw.compare("storyteller", prompt="a", **asked).notices == []
    assert tw.compare(model, **asked).notices == []
    assert tw.compare("storyteller", cure="greedy", max_prompts=2, max_new_tokens=5).notices == []


@pytest.mark.parametrize("before", [0, 30, 500])
def test_an_excerpt_shows_the_loop_and_marks_where_it_begins(before):
    text = "word " * before + "LOOP " * 100
    shown, start = ShownText(text, loop=Stuck(part="answer", start=5 * before, phrase="")).excerpt(
        90
    )
    assert shown[start:].startswith("LOOP LOOP") and "LOOP" not in shown[:start]
    assert len(shown) <= 92


def test_finished_texts_show_a_stuck_one_from_each_file(cli):
    Path("a.txt").write_text("All is well here.\n" + "no and no, " * 50)
    Path("b.txt").write_text("Nothing is wrong.")
    shown = cli("compare", "--texts", "a.txt", "b.txt").out
    assert "⟦" in shown and "All is well" not in shown and "Nothing is wrong." in shown


def test_keywords_are_checked_before_any_work():
    model = table_model(["a"], np.zeros((2, 2)))
    with pytest.raises(tw.InputError, match="Did you mean max_new_tokens"):
        tw.compare(model, max_new_token=5)
    result = tw.compare(model, prompts=("a",), samples=np.int64(2), stop=None, max_new_tokens=2)
    assert result.samples == 2
