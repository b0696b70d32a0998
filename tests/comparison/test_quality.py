"""Right answers, groups, sweeps and what the findings say of them."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

import tokenwheel as tw
from support import table_model
from tokenwheel.comparison import sweeps
from tokenwheel.comparison.prompt_files import read_prompts
from tokenwheel.comparison.result import Comparison
from tokenwheel.comparison.rows import Row
from tokenwheel.corpus.builtin import sums
from tokenwheel.corpus.reading import Reading
from tokenwheel.measures import answers
from tokenwheel.views import findings
from tokenwheel.views.comparison import findings as comparison_findings
from tokenwheel.views.comparison.caveats import caveats

# Asked "q", it says yes 70 % of the time; asked "r", 30 %. Then it ends.
GUESSER = table_model(
    ["q", "r", "yes", "no"],
    np.log(np.array([[0, 0, 0.7, 0.3, 0], [0, 0, 0.3, 0.7, 0], *[[0, 0, 0, 0, 1]] * 3]) + 1e-12),
)
QUESTIONS = [{"prompt": "q", "answer": "Yes", "group": "easy"}] * 150
QUESTIONS += [{"prompt": "r", "answer": ["YES", "si"], "group": "hard"}] * 50


@pytest.mark.parametrize(
    ("text", "answer", "right"),
    [
        ("It is PARIS.", "Paris", True),
        ("Comparison", "Paris", False),
        ("New\nYork City", "new york", True),
        ("STRASSE", "Straße", True),
        ("so 2+2=4.", "4", True),
        ("14, 4.5, 1,4 or -4", "4", False),
        ("use C++ here", "C++", True),
        ("首都是北京。", "北京", True),
    ],
)
def test_an_answer_is_found_as_whole_words(text, answer, right):
    assert answers.is_right(text, [answer], "words") == right
    assert answers.is_right(f" {answer.upper()}.\n", [answer], "exact")
    assert not answers.is_right(f"{answer} maybe", [answer], "exact")


@pytest.mark.parametrize(
    ("text", "answer", "right"),
    [
        ("12,000", "12000", True),
        ("12000", "12,000", True),
        ("$36.00", "36", True),
        ("36", "36.0", True),
        ("1,234,567.50", "1234567.5", True),
        ("12{,}000", "12000", True),
        ("1,20,000", "120000", True),
        ("12\u202f000", "12000", True),
        (".50", "0.5", True),
        ("-$36", "-36", True),
        ("-$36", "36", False),
        ("2,500", "500", False),
        ("2,500", "2", False),
        ("1,2,500", "2500", False),
        ("0,500", "500", False),
        ("36.05", "36", False),
        (".5", "5", False),
        ("100", "1", False),
        ("10.0", "1", False),
        ("1.10.0", "1.1", False),
    ],
)
def test_numbers_are_compared_as_numbers(text, answer, right):
    assert answers.is_right(text, [answer], "exact") == right
    assert answers.is_right(f"So it is {text}, I think.", [answer], "words") == right


def test_pass_at_k_equals_counting_every_subset():
    tries = [True, False, False, True, False, False]
    for k in range(1, 7):
        expected = np.mean([any(some) for some in itertools.combinations(tries, k)])
        assert answers.pass_at(k, 2, 6) == pytest.approx(expected)
    assert answers.majority(["a", "A.", "b", "b", "c"], [True, True, False, False, False]) == 0.5


def test_greedy_wins_one_try_and_sampling_wins_many():
    result = tw.compare(
        GUESSER, prompts=QUESTIONS, strategy=["greedy", "temperature=1"], samples=5, seed=1
    )
    greedy, plain = result.rows
    assert (greedy.accuracy, greedy.pass_at_k, greedy.majority, greedy.entropy) == (
        0.75,
        0.75,
        0.75,
        0,
    )
    assert (greedy.groups["easy"].accuracy, greedy.groups["hard"].accuracy) == (1, 0)
    assert plain.accuracy == plain.pass_at[1] == pytest.approx(0.6, abs=0.04)
    assert plain.pass_at_k == pytest.approx(0.75 * (1 - 0.3**5) + 0.25 * (1 - 0.7**5), abs=0.03)
    assert plain.entropy == pytest.approx(0.8813 / 2, abs=1e-3)  # the second wheel has no choice
    (headline,) = comparison_findings.headlines(result)
    assert "one try, greedy gets 75%" in headline and "5 tries, temperature=1" in headline
    assert [record["group"] for record in result.records()][:4] == [None, None, "easy", "hard"]


def test_with_answers_alone_it_recommends_by_accuracy():
    result = tw.compare(
        GUESSER, prompts=QUESTIONS, strategy="top_k=2", recommend=True, samples=4, seed=1
    )
    assert (result.recommendation.flags, result.recommendation.confirmed) == ("--greedy", True)
    assert set(result.recommendation.engines) >= {"llama.cpp", "vllm", "transformers", "openai"}
    assert (
        "variety is 25%, against 44% with temperature=1"
        in comparison_findings.headlines(result)[-1]
    )


def test_nothing_is_recommended_where_nothing_is_right():
    result = tw.compare(GUESSER, prompts=[{"prompt": "q", "answer": "maybe"}] * 6, recommend=True)
    assert result.recommendation is None and "none is recommended" in result.notices[-1]


def test_few_prompts_give_no_impossible_interval(model):
    (_, row) = tw.compare(
        model, strategy="top_k=9", max_prompts=2, samples=2, max_new_tokens=9, seed=1
    ).rows
    assert row.intervals["perplexity"][0] >= 1 and row.intervals["mean_tokens"][1] <= 9
    assert row.intervals["distinct_samples"][0] >= 0.5
    assert row.intervals["entropy"][1] <= math.log2(len(model.tokenizer.pieces))


def test_prompt_records_in_a_table_and_as_json():
    Path("p.csv").write_text("Prompt;Answer;Group\nTwo?;2|two;sums\nWhy?;;\n")
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    records = [
        {"prompt": "Two?", "answer": [2, "two"], "group": "sums"},
        {"prompt": "Why?"},
        {"messages": chat},
    ]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, records)))
    *plain, last = read_prompts("p.jsonl", Reading(), None)
    assert (
        plain
        == read_prompts("p.csv", Reading(), None)
        == read_prompts(records[:2], Reading(), None)
    )
    assert (plain[0].answers, last.messages, last.human_text) == (("2", "two"), chat[:1], "Hello")


def test_a_groups_name_may_be_typed_in_any_case():
    prompts = read_prompts(
        [{"prompt": "a", "group": name} for name in ("Facts", "facts ")], Reading(), None
    )
    assert [prompt.group for prompt in prompts] == ["Facts", "Facts"]


def test_the_built_in_sums_are_right_and_never_in_the_corpus():
    def numbers(text):
        return tuple(map(int, text.partition("=")[0].split("+")))

    lessons = set(map(numbers, sums.text().split("<|endoftext|>")[:-1]))
    for question in read_prompts("sums", Reading(), None):
        assert question.answers == (str(sum(numbers(question.text))),)
        assert numbers(question.text) not in lessons


@pytest.mark.parametrize(
    ("lift", "verdict"), [(0.1, "better"), (0.01, "no difference"), (-0.1, "worse")]
)
def test_a_sweep_is_set_against_temperature_at_equal_variety(lift, verdict):
    def row(name, variety, gain):
        figures = {"distinct_2": variety, "real_words": 1 - variety / 2 + gain}
        intervals = {key: (value - 0.02, value + 0.02) for key, value in figures.items()}
        return Row(name=name, texts=[], seeds=[1], intervals=intervals, **figures)

    rows = [row(f"temperature={value}", value, 0) for value in (0.2, 0.6, 1)]
    rows += [row(f"min_p=0.1,temperature={value}", value / 4, lift) for value in (1, 2, 3)]
    assert sweeps.against_temperature(Comparison(rows=rows)) == {
        "temperature with min_p=0.1": verdict
    }


def test_outside_texts_share_a_table_with_strategies(model):
    assert tw.compare(texts=["go on go on go on go on"]).rows[0].rep_4 == 0.6
    outside = {"theirs": ["no", "yes"]}
    result = tw.compare(GUESSER, prompts=QUESTIONS[:2], strategy="greedy", texts=outside)
    assert [(row.name, row.accuracy) for row in result.rows] == [("theirs", 0.5), ("greedy", 1)]
    assert [record["model"] for record in result.records()] == [None, "fake", None, "fake"]


def test_empty_answers_are_called_empty():
    result = tw.compare(GUESSER, prompts=["yes"], strategy="greedy")
    assert caveats(result) == ["Empty texts: 1 with greedy."]


def test_reinforce_keeps_a_line_end_and_sees_a_rut():
    pieces = ["\n", "a", " b", *(f" w{n}." for n in range(20))]
    table = np.zeros((24, 24))
    table[:, 0] = 5
    table[0, 1] = table[1, 2] = 6
    model = table_model(pieces, table, held_out=["\n".join(pieces[3:])])
    result = tw.reinforce(model, sentence="\na b", copies=3)
    assert result.sentences == ["\na b"] and result.copies[2].whole_rate == 1
    assert result.copies[2].first_probability == pytest.approx(
        np.exp(6) / (np.exp(6) + np.exp(5) + 22)
    )
    assert "100% of the sentences in full at copy 3." in findings.reinforcement_finding(result)


@pytest.mark.parametrize(("prompts", "weak"), [(3, True), (24, False)])
def test_the_closest_row_comes_with_its_caveats(prompts, weak):
    """The human text counts on, as the model expects, and either heat soon loses count."""
    words = [f" w{number}" for number in range(100)]
    table = 10 * np.roll(np.eye(101), 1, axis=1)
    model = table_model(words, table, held_out=["".join(words)] * 24)
    strategies = ["temperature=2", "temperature=5"]
    result = tw.compare(model, strategy=strategies, max_prompts=prompts, max_new_tokens=32, seed=1)
    (headline,) = comparison_findings.headlines(result)
    assert "Nearest to human text" in headline
    assert ("weak evidence" in headline) == weak
    assert weak or "less predictable than human text" in headline
