"""A comparison's sentences on generated rows. Each claim is read back, and checked against them."""

import itertools
import re

import pytest

from tokenwheel.comparison.cure import _verdict
from tokenwheel.comparison.result import Comparison, Cure, Recommendation, Tried
from tokenwheel.comparison.rows import Row
from tokenwheel.measures.intervals import wilson
from tokenwheel.measures.stuck import Stuck
from tokenwheel.views.comparison.caveats import loop_note
from tokenwheel.views.comparison.findings import headlines
from tokenwheel.views.html.report import report_of

TRIOS = {
    "rising": (0.1, 0.5, 0.9),
    "falling": (0.9, 0.2, 0),
    "flat": (0.4, 0.4, 0.4),
    "tiny": (0.001, 0.004, 0),
    "zero": (0, 0, 0),
    "partly known": (0.3, None, 0.6),
    "unknown": (None, None, None),
}
PERCENT = r"([<>]?[\d.]+%|n/a)"
each_trio = pytest.mark.parametrize("trio", TRIOS.values(), ids=TRIOS)


def row(name, **figures):
    known = {key: wilson(value, 30) for key, value in figures.items() if value is not None}
    return Row(name=name, texts=["a", "b"], seeds=[1, 2], intervals=known, **figures)


def said(*rows, **facts):
    return " ".join(headlines(Comparison(rows=list(rows), prompts=["p"] * 30, **facts)))


def shows(words, share):
    """Whether a percentage is true of a share. A whole 0% must be exact."""
    number = float(words.strip("<%")) / 100
    if words[0] == "<":
        return 0 < share < number
    return share == 0 if words == "0%" else abs(share - number) <= 0.00501


@each_trio
@pytest.mark.parametrize("key", ["stuck", "rep_4", "accuracy", "distinct_texts"])
def test_each_figure_belongs_to_the_row_that_is_named(trio, key):
    figures = dict(zip("abc", trio, strict=True))
    if key == "distinct_texts" and None in trio:
        figures = {"a": 0.5}  # A row with any texts has this figure.
    rows = [row(name, **{key: value}) for name, value in figures.items()]
    words = said(*rows, is_list=key == "distinct_texts")
    claims = re.findall(rf"\b([abc])(?:,| gets) {PERCENT}", words)
    claims += [(name, figure) for figure, name in re.findall(rf"{PERCENT} with ([abc])\b", words)]
    assert all(shows(figure, figures[name]) for name, figure in claims)
    known = [value for value in figures.values() if value is not None]
    if span := re.search(rf"strategies get (?:{PERCENT} to )?{PERCENT}", words):
        assert shows(span[1] or span[2], min(known)) and shows(span[2], max(known))
        assert wilson(max(known), 30)[0] <= wilson(min(known), 30)[1]
    elif any(known):
        assert max(known) in [figures[name] for name, _ in claims]
    assert "No text gets stuck" not in words or key != "stuck" or not any(known)
    assert ("no strategy gets any" in words) == (key == "accuracy" and known == [0, 0, 0])


@each_trio
def test_each_figure_belongs_to_the_model_that_is_named(trio):
    rows = [row("greedy", stuck=value).model_copy(update={"model": name})
            for name, value in zip("abc", trio, strict=True)]  # fmt: skip
    words = said(*rows, models=list("abc"))
    claims = {name: figure for figure, name in re.findall(rf"{PERCENT}[a-z ]* for (\w)\b", words)}
    known = {each.model: each.stuck for each in rows if each.stuck is not None}
    assert claims.keys() == (known.keys() if any(trio) else set())
    assert all(shows(claims[name], known[name]) for name in claims)


def test_a_loop_in_the_reference_is_not_denied():
    words = said(row("human", stuck=0.1, rep_4=0.2), row("a", stuck=0, rep_4=0.01))
    assert words.startswith("Only human text gets stuck") and "20.0% in human text" in words


def test_a_nearer_row_that_was_passed_over_is_admitted():
    human = row("human", stuck=0.3, rep_4=0.2)
    other = row("b", stuck=0, rep_4=0)
    assert "text is b, apart from rows" in said(human, row("a", stuck=0.3, rep_4=0.2), other)
    assert "text is b." in said(human, row("a", stuck=1, rep_4=0.9), other)


def test_many_outside_texts_are_not_called_one():
    result = Comparison(rows=[row("theirs", stuck=0.5)], prompts=["p"])
    assert "One text each" not in headlines(result)[0]


def recommendation(name, **more):
    tried = [Tried(name=f"t{number}", distance=number) for number in range(5)]
    return Recommendation(name=name, flags=f"--{name}", search_prompts=7, tried=tried, **more)


@pytest.mark.parametrize("name", ["greedy", "temperature=1"])
def test_only_the_plain_wheel_is_called_that(name):
    found = recommendation(name, confirmed=True, by_accuracy=True)
    words = said(row(name, accuracy=0.5), recommendation=found)
    assert ("plain wheel" in words) == (name == "temperature=1")
    assert "5 settings on 7 prompts" in words and "Confirmed on 30 other prompts" in words


def looping(name, stuck, count, phrase="again "):
    loops = [Stuck(part="answer", start=0, phrase=phrase)] * stuck + [None] * (count - stuck)
    return Row(name=name, texts=["a"] * count, loops=loops, stuck=stuck / count)


@pytest.mark.parametrize(("old", "new"), list(itertools.product([0, 1, 4, 8, 30], [0, 1, 2, 9])))
def test_a_cures_words_follow_its_counts(old, new):
    before, after = looping("greedy", old, 300), looping("new", new, 300)
    cure = Cure(present="greedy", most_requests=1, verdict=_verdict(before, after))
    found = recommendation("new", confirmed=cure.verdict == "cured")
    words = said(before, after, cure=cure, recommendation=found)
    counts = re.findall(rf"(\d+) of 300 texts \({PERCENT}\)", words)
    assert [int(count) for count, _ in counts] == [old, new]
    assert all(shows(figure, int(count) / 300) for count, figure in counts)
    assert words.startswith("Cured") == (old >= 8 and new == 0)
    assert words.startswith("Mostly cured") == (old >= 8 and 0 < new <= old / 4)
    assert "5 changes on 7 prompts" in words


@pytest.mark.parametrize("shares", [[], [1], [1, 1], [1, 0.5], [0.25, 0]])
def test_a_failed_search_says_what_it_tried(shares):
    tried = [Tried(name=f"t{share}", stuck=share, texts=4, distance=1) for share in shares]
    cure = Cure(present="greedy", most_requests=1, verdict="no cure", tried=tried)
    words = said(looping("greedy", 5, 10), cure=cure)
    assert (f"tried {len(shares)} change" in words) == bool(shares)
    assert ("each of those texts got stuck" in words) == (set(shares) == {1})
    if shares and (least := min(shares)) < 1:
        assert f"{4 * least:.0f} of 4 texts, with t{least}." in words
        assert ("also fails if" in words) == (least == 0)


@pytest.mark.parametrize("stuck", [0, 1, 3])
def test_a_common_phrase_came_more_than_once_and_ends_with_a_whole_word(stuck):
    phrase = "Nevertheless everybody remembered everything extraordinarily comprehensively. "
    claims = re.findall(r"“(.*)…” \((\d+) texts", loop_note(looping("a", stuck, 5, phrase)))
    assert [int(count) for _, count in claims] == [stuck] * (stuck > 1)
    assert all(phrase.startswith(words + " ") for words, _ in claims)


@pytest.mark.parametrize("second", ["Hm.", "Well."])
def test_samples_are_the_same_only_if_their_thinking_is(second):
    samples = Row(name="a", texts=["4", "4"], thinking=["Hm.", second], prompt_numbers=[0, 0])
    page = report_of(Comparison(rows=[samples], prompts=["p"], samples=2))
    assert ("samples are the same" in page) == (second == "Hm.") and second in page
