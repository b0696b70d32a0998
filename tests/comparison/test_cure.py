"""--cure, on models whose loops, and whose cure, can be worked out by hand."""

import dataclasses
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import tokenwheel as tw
from support import Notices, table_model
from tokenwheel.api import loading
from tokenwheel.comparison.backends.local import LocalWriter
from tokenwheel.comparison.checks import QUESTIONS
from tokenwheel.comparison.experiment import Experiment
from tokenwheel.errors import Interrupted
from tokenwheel.measures.continuations import Continuation
from tokenwheel.measures.intervals import sign_test
from tokenwheel.progress import Progress
from tokenwheel.views.comparison.findings import headlines

PHRASE = " and round we go again,"
ASKED = {"max_new_tokens": 40, "seed": 1}


def looper(lead):
    """After "L" comes PHRASE, which then leads end-of-text by `lead`. After "F" comes "fine"."""
    pieces = ["L", "F", PHRASE, "fine", *map(str, range(10))]
    table = np.full((15, 15), -200.0)
    table[:, -1] = 0
    table[0, 2] = table[1, 3] = 50
    table[2, 2] = lead
    return table_model(pieces, table)


def prompts(looping, fine):
    return [f"{n}L" for n in range(looping)] + [
        {"prompt": f"{n}F", "answer": "fine"} for n in range(fine)
    ]


@pytest.fixture
def writes(monkeypatch):
    """Every text that is asked for, as (settings, prompt, seed)."""
    seen = []
    write = LocalWriter.write

    def recorded(self, asked, sampling, report):
        seen.extend((sampling, prompt.text, seed) for prompt, seed in asked)
        return write(self, asked, sampling, report)

    monkeypatch.setattr(LocalWriter, "write", recorded)
    return seen


def test_a_cure_is_found_on_looping_prompts_and_confirmed_on_others(writes):
    told = Notices()
    result = tw.compare(
        looper(3), cure="temperature=0.2", prompts=prompts(20, 20), progress=told, **ASKED
    )
    before, after = result.rows
    found = result.recommendation
    # DRY 0.4 needs seven copies to outweigh a lead of 3, and those are a loop already.
    assert (found.name, found.confirmed) == ("temperature=0.2,dry_multiplier=0.8", True)
    assert (before.stuck, after.stuck, before.accuracy, after.accuracy) == (0.5, 0, 1, 1)
    assert (result.cure.good_answers, result.cure.changed_answers) == (10, 0)
    assert len(writes) == result.cure.requests <= result.cure.most_requests
    assert f"at most {result.cure.most_requests} texts" in told.text
    assert not any("Ctrl-C" in notice for notice in result.notices)

    confirming = 3 * len(before.texts)
    earlier = writes[:-confirming]
    assert not {prompt for _, prompt, _ in earlier} & set(result.prompts)
    assert not {seed for _, _, seed in earlier} & set(before.seeds)
    assert before.seeds == after.seeds
    checked = {each.dry_multiplier for each, prompt, _ in earlier if prompt.endswith("F")}
    assert checked == {0, 0.8} and result.cure.checks == 10


def test_it_takes_the_least_step_among_the_settings_that_are_obeyed(monkeypatch, cli):
    def ignored(self, sampling, prompt):
        return [
            name for name in sampling.specified() if name in ("dry_multiplier", "frequency_penalty")
        ]

    monkeypatch.setattr(LocalWriter, "ignored", ignored)
    # A lead of 0.4 outlasts a presence penalty of 0.25, any repetition penalty, and little heat.
    result = tw.compare(looper(0.4), cure="top_k=1", prompts=prompts(20, 4), **ASKED)
    assert result.recommendation.name == "top_k=1,presence_penalty=0.5"
    assert result.cure.ignored == ["dry_multiplier", "frequency_penalty"]
    Path("s.json").write_text(result.model_dump_json())
    shown = " ".join(cli("compare", "--from-json", "s.json", "--report", "r.html").out.split())
    for words in ("Cured by --top-k 1 --presence-penalty 0.5", "top_k=1 (before)", "(after)"):
        assert words in shown
    assert "top_k=1 (before)" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("looping", "fine", "verdict", "words"),
    [
        (0, 30, "hardly loops", "It hardly loops as it is"),
        (0, 6, "too few prompts", "Too few prompts to tell"),
        (2, 0, "too few prompts", "Too few prompts to tell"),
    ],
)
def test_no_change_is_a_result_too(looping, fine, verdict, words):
    result = tw.compare(looper(3), cure="temperature=0.2", prompts=prompts(looping, fine), **ASKED)
    assert (result.cure.verdict, result.recommendation) == (verdict, None)
    assert headlines(result)[0].startswith(words) and len(result.prompts) == looping + fine


def test_a_cure_that_two_texts_show_is_not_called_confirmed():
    result = tw.compare(looper(3), cure="greedy", prompts=prompts(4, 0), **ASKED)
    assert [row.stuck for row in result.rows] == [1, 0] and not result.recommendation.confirmed
    assert headlines(result)[0].startswith("Too few prompts to tell")


def test_loops_that_only_the_second_half_shows_are_searched_on():
    mixed = [f"{n}{'FL'[n % 2]}" for n in range(24)]
    result = tw.compare(looper(3), cure="greedy", prompts=mixed, **ASKED)
    assert result.recommendation.search_prompts == 12
    assert all(prompt.endswith("F") for prompt in result.prompts)


def test_where_nothing_helps_it_says_so_within_its_budget(writes, monkeypatch):
    monkeypatch.setattr(
        LocalWriter, "ignored", lambda _, each, __: ["dry_multiplier"] * bool(each.dry_multiplier)
    )
    result = tw.compare(looper(150), cure="temperature=0.2", prompts=prompts(24, 0), **ASKED)
    assert result.recommendation is None and len(result.cure.tried) == 16
    assert headlines(result)[0].startswith("The search found no cure")
    assert len(writes) <= result.cure.most_requests


@pytest.mark.parametrize("calls", [1, 13, 14, 15])
def test_ctrl_c_keeps_what_was_measured(monkeypatch, calls):
    write = LocalWriter.write
    allowed = iter(range(calls))

    def interrupted(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return write(*arguments)

    monkeypatch.setattr(LocalWriter, "write", interrupted)
    with pytest.raises(Interrupted) as stop:
        tw.compare(looper(3), cure="temperature=0.2", prompts=prompts(20, 20), **ASKED)
    saved = stop.value.saved
    assert saved.rows[0].stuck == 0.5 and headlines(saved)[0].startswith("Stopped early")
    assert (saved.recommendation is not None) == (calls > 1)


def test_a_real_models_greedy_loops_are_cured(cli):
    flags = "--cure", "greedy", "--max-prompts", 48, "--seed", 1, "--json"
    result = cli("compare", "storyteller", *flags).json
    before, after = result["rows"]
    assert result["recommendation"]["confirmed"] and after["stuck"] <= before["stuck"] / 4
    assert "--temp " in result["recommendation"]["engines"]["llama.cpp"]
    rewinding = result["cure"]["rewinding"]
    texts = zip(before["loops"], before["texts"], rewinding["texts"], strict=True)
    assert all((old == new) == (loop is None) for loop, old, new in texts)
    assert result["cure"]["rewinding_is_better"] and result["cure"]["changed_answers"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--cure", "temperature=0:1:0.5"], "is a sweep"),
        (["--cure", "greedy", "--recommend"], "makes its own rows"),
        (["--custom", "mine.py:f"], "--strategy custom=mine.py:f"),
    ],
)
def test_what_does_not_fit_is_one_line(cli, folder, flags, words):
    outcome = cli("compare", folder, *flags)
    assert outcome.status == 2 and words in outcome.err


def spoil(monkeypatch, is_spoilt):
    """Makes the model answer the cure's own questions, and get some answers wrong."""
    write = LocalWriter.write

    def spoilt(self, asked, sampling, report):
        for at, text in write(self, asked, sampling, report):
            prompt, _ = asked[at]
            answer = "wrong" if prompt.answers and is_spoilt(sampling, prompt) else None
            answer = answer or QUESTIONS.get(prompt.text, text.text)
            yield at, dataclasses.replace(text, text=answer)

    monkeypatch.setattr(LocalWriter, "write", spoilt)


def test_a_change_that_spoils_a_right_answer_is_dropped_and_shown(monkeypatch):
    spoil(monkeypatch, lambda sampling, _: sampling.dry_multiplier)
    result = tw.compare(looper(1.2), cure="greedy", prompts=prompts(20, 20), **ASKED)
    assert (result.cure.verdict, result.rows[1].accuracy) == ("cured", 1)
    assert "dry" not in result.recommendation.name
    (harm,) = result.cure.harmful
    assert (harm.name, harm.before, harm.after) == ("greedy,dry_multiplier=0.4", "fine", "wrong")
    assert '"fine" became "wrong"' in " ".join(headlines(result))


def test_a_change_that_lowers_accuracy_only_on_the_other_half_is_no_cure(monkeypatch):
    spoil(monkeypatch, lambda sampling, prompt: sampling.dry_multiplier and prompt.text == "3F")
    result = tw.compare(looper(1.2), cure="greedy", prompts=prompts(20, 20), **ASKED)
    assert (result.cure.verdict, result.recommendation.confirmed) == ("harmful", False)
    assert [row.accuracy for row in result.with_rewinding().rows] == [1, 0.9, 1]
    verdict, cost, rewinding = headlines(result)
    assert "right answers fell from 10 to 9" in verdict and '"fine" became "wrong"' in cost
    assert rewinding.startswith("Rewinding is the better cure.")


def test_a_chat_with_no_answers_gets_checks_of_our_own(monkeypatch, writes):
    def last_letter(messages):
        return [0 if messages[-1]["content"].endswith("L") else 1]

    spoil(monkeypatch, lambda sampling, _: len(sampling.specified()) > 1)
    model = dataclasses.replace(looper(1.2), chat_ids=last_letter)
    result = tw.compare(model, cure="greedy", prompts=prompts(24, 0), chat=True, **ASKED)
    assert (result.cure.verdict, result.cure.checks) == ("no cure", len(QUESTIONS))
    assert headlines(result)[0].startswith("The search found no harmless cure")
    assert result.cure.rewinding_is_better and not set(result.prompts) & set(QUESTIONS)
    assert len(writes) == result.cure.requests <= result.cure.most_requests


def test_the_page_is_about_the_cure_and_spells_greedy_one_way():
    result = tw.compare(looper(1.2), cure="temperature=0", prompts=prompts(20, 20), **ASKED)
    assert {row.name.split(",")[0] for row in result.with_rewinding().rows} == {"greedy"}
    result.write_report("r.html")
    page = Path("r.html").read_text("utf-8")
    assert "<h1>What stops the loops?" in page
    assert not re.search("strategy|sweep|temperature=0", page.split("</style>")[-1])


class Shares(Progress):
    def __init__(self):
        self.tasks = set()
        self.shares = []

    def advance(self, task, done, total, detail=""):
        self.tasks.add(task)
        self.shares.append(done / total)


@pytest.mark.parametrize("search", [{"cure": "temperature=0.2"}, {"recommend": True}])
def test_one_bar_covers_a_whole_search_and_never_goes_back(search):
    told = Shares()
    tw.compare(looper(3), prompts=prompts(20, 20), progress=told, **search, **ASKED)
    assert len(told.tasks) == 1
    assert all(later >= earlier - 1e-9 for earlier, later in itertools.pairwise(told.shares))
    assert told.shares[0] < 0.2 and 0.8 < told.shares[-1] <= 1 + 1e-9


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (0, "Stopped before any row was finished."),
        (3, "Not finished: the search for a setting"),
        (11, "Not finished: the confirmation of greedy"),
    ],
)
def test_ctrl_c_in_a_recommendation_shows_what_the_search_measured(cli, monkeypatch, rows, words):
    strategy_row = Experiment.strategy_row
    allowed = iter(range(rows))

    def interrupted(*arguments):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        return strategy_row(*arguments)

    monkeypatch.setattr(Experiment, "strategy_row", interrupted)
    monkeypatch.setattr(loading, "load", lambda *_, **__: looper(3))
    Path("p.jsonl").write_text("\n".join(map(json.dumps, prompts(0, 8))))
    stopped = cli("compare", "fake", "--prompts", "p.jsonl", "--recommend", "--report", "r.html")
    assert stopped.status == 130 and words in stopped.out + stopped.err
    assert "Recommended" not in stopped.out and Path("r.html").exists() == bool(rows)


def test_rewinding_is_not_called_better_if_it_leaves_more_loops(monkeypatch):
    write = LocalWriter.write

    def altered(self, asked, sampling, report):
        texts = dict(write(self, asked, sampling, report))
        for at, (prompt, _) in enumerate(asked):
            if sampling.rewind and prompt.text == "1L":
                texts[at] = Continuation(PHRASE * 40)
            elif sampling.dry_multiplier and prompt.text == "1F":
                texts[at] = Continuation("Quite fine")
        return texts.items()

    monkeypatch.setattr(LocalWriter, "write", altered)
    result = tw.compare(looper(1.2), cure="greedy", prompts=prompts(20, 20), **ASKED)
    assert [row.stuck_texts for row in result.with_rewinding().rows] == [10, 0, 1]
    assert result.cure.changed_answers == 1 and not result.cure.rewinding_is_better


def test_the_sign_test_equals_scipys():
    for wins, losses in ((5, 0), (7, 2), (0, 3)):
        expected = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
        assert sign_test(wins, losses) == pytest.approx(expected)


def test_one_prompt_that_asks_for_repetition_does_not_hide_the_cure(monkeypatch):
    write = LocalWriter.write

    def obliging(self, asked, sampling, report):
        for at, text in write(self, asked, sampling, report):
            yield at, Continuation(PHRASE * 40) if asked[at][0].text == "0L" else text

    monkeypatch.setattr(LocalWriter, "write", obliging)
    result = tw.compare(looper(1), cure="greedy", prompts=prompts(24, 0), **ASKED)
    assert result.recommendation.confirmed and result.rows[1].stuck == 0
