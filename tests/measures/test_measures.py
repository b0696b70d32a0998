import math
import random

import numpy as np
import pytest
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from scipy import stats

import tokenwheel as tw
from support import table_model
from tokenwheel.comparison.rows import measure_row
from tokenwheel.measures import intervals
from tokenwheel.measures.continuations import Continuation, Continuations
from tokenwheel.measures.repetition import final_loop, rep_4, repeated_words
from tokenwheel.measures.stuck import first_loop
from tokenwheel.measures.variety import Variety


def row_of(texts, by_letter=False):
    listed = [
        Continuation(text, [letter.encode() for letter in text] if by_letter else None, prompt=n)
        for n, text in enumerate(texts)
    ]
    return measure_row("row", Continuations(listed, "word", tokenized=by_letter))


def test_rep_4_and_its_marks():
    text = "a b c d x a b c d"
    assert rep_4(text.split()) == pytest.approx(1 - 5 / 6)
    assert [text[start:end] for start, end in repeated_words(text)] == ["a b c d"]
    assert repeated_words(text)[0][0] == 10


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ("xyababab", 2),
        ("xbababab", 1),
        ("xyabab", None),
        ("abababx", None),
        ("aaaaaa", 0),
        ("xaaaaa", None),
        ("abcabcabc", 0),
    ],
)
def test_a_loop_is_a_final_phrase_three_times_running(ids, expected):
    assert final_loop(ids) == expected


def test_short_texts_are_left_out_and_counted():
    row = row_of(["a a a a a", "one two", ""])
    assert (row.rep_4, row.distinct_2, row.self_bleu_4, row.perplexity) == (0.5, 2 / 5, None, None)
    assert row.too_short == {"rep_4": 2, "distinct_2": 1, "self_bleu_4": 2}
    assert row.empty == 1
    assert row_of(["", "x"]).rep_4 is None


def test_exact_loops_are_counted_with_their_start():
    row = row_of(["xxababab", "bababa", "xbxaxbbb"], by_letter=True)
    assert (row.loop_rate, row.loop_start) == (2 / 3, 1)


@pytest.mark.parametrize("seed", range(20))
def test_self_bleu_equals_nltks_and_distinct_2_a_plain_count(seed):
    rng = random.Random(seed)
    everything = [rng.choices("abc", k=rng.randrange(4, 25)) for _ in range(9)]
    chosen = np.array([True, True, *(rng.random() < 0.7 for _ in range(7))])
    texts = [text for text, used in zip(everything, chosen, strict=True) if used]
    bleu = np.mean(
        [
            sentence_bleu(
                texts[:n] + texts[n + 1 :], text, smoothing_function=SmoothingFunction().method1
            )
            for n, text in enumerate(texts)
        ]
    )
    pairs = [tuple(text[at : at + 2]) for text in texts for at in range(len(text) - 1)]
    assert Variety(everything).self_bleu_4(chosen) == pytest.approx(bleu)
    assert Variety(everything).distinct_2(chosen) == len(set(pairs)) / len(pairs)


def test_interval_constants_equal_scipys():
    assert list(intervals.T) == pytest.approx(stats.t.ppf(0.975, range(1, 20)), rel=1e-3)
    for count in (0, 7, 40):
        expected = stats.binomtest(count, 40).proportion_ci(method="wilson")
        assert intervals.wilson(count / 40, 40) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("prompts", [24, 40])
def test_intervals_cover_the_truth_about_95_times_in_100(prompts):
    rng, rows = np.random.default_rng(0), []
    odds = 1 / np.arange(1, 31) ** 1.2
    for _ in range(300):
        texts = []
        for prompt in range(prompts):
            ids = rng.choice(30, rng.integers(15, 40), p=odds / odds.sum()).tolist()
            if rng.random() < 0.3:
                ids += ids[-3:] * 3
            surprise = len(ids) * rng.normal(3, 0.4)
            texts.append(Continuation("", [bytes([id_]) for id_ in ids], -surprise, prompt=prompt))
        rows.append(measure_row("row", Continuations(texts, "token", True), keep_texts=False))
    for key in (
        "rep_4",
        "loop_rate",
        "distinct_2",
        "self_bleu_4",
        "perplexity",
        "mean_tokens",
        "loop_start",
    ):
        values = [getattr(row, key) for row in rows if key in row.intervals]
        low, high = np.array([row.intervals[key] for row in rows if key in row.intervals]).T
        truth = np.mean(values)
        least = 0.87 if (key, prompts) == ("loop_start", 24) else 0.91  # it rests on about 7 texts
        assert np.mean((low <= truth) & (truth <= high)) >= least, key
        assert np.mean(high - low) < 1.6 * 2 * 1.96 * np.std(values), key


def test_intervals_cover_rare_repeats_at_24_prompts():
    """One text in 25 says a phrase again, so a third of the rows have no repeat at all."""
    rng, words = np.random.default_rng(0), [str(number) for number in range(100)]
    rows = [
        row_of([" ".join(words + words[:6] * (rng.random() < 0.04)) for _ in range(24)])
        for _ in range(200)
    ]
    truth = 0.04 * 3 / 103
    assert (
        np.mean([low <= truth <= high for low, high in (r.intervals["rep_4"] for r in rows)]) > 0.93
    )


def test_a_row_with_no_repeats_has_an_interval_that_shrinks_with_more_text():
    words = " ".join(map(str, range(100)))
    few, many = (row_of([words] * count).intervals["rep_4"] for count in (24, 240))
    assert few[0] == many[0] == 0 and 0 < many[1] < few[1] / 5 < 0.01


def test_bits_per_byte_by_hand(tmp_path):
    # After end-of-text "ab" has 1/2; after "ab", "é" has 1/4; after "é", "ab" has 1/8.
    table = np.log([[0.5, 0.25, 0.25], [0.125, 0.75, 0.125], [0.5, 0.25, 0.25]])
    (tmp_path / "a.txt").write_text("abé" * 2000, "utf-8")
    result = tw.evaluate(table_model(["ab", "é"], table), tmp_path / "a.txt")
    assert (result.bytes, result.tokens) == (8000, 4000)
    assert result.bits_per_byte == pytest.approx((1 + 2 * 2000 + 3 * 1999) / 8000)


def test_perplexity_is_of_the_plain_wheel_whatever_the_strategy():
    model = table_model("ab", [[math.log(0.8), math.log(0.2), -99]] * 3, held_out=["ab" * 40])
    result = tw.compare(model, strategy="greedy", max_new_tokens=10)
    assert result.row("greedy").perplexity == pytest.approx(1 / 0.8)
    assert result.row("human").perplexity == pytest.approx(1 / math.sqrt(0.8 * 0.2))


def test_a_loop_is_placed_in_its_own_part_when_two_parts_are_equal():
    short = "I am sorry. " * 3  # a loop only where it was cut off
    found = first_loop(Continuation(short, thinking=short, finish="length"))
    assert (found.part, found.later_length) == ("answer", 0)
    found = first_loop(Continuation("Done.", thinking=short * 9, calls=["{}"]))
    assert (found.part, found.later_length) == ("thinking", len("Done.{}"))
