"""Sentences about generated figures. Each test reads a claim, and checks it against the figures."""

import html
import io
import itertools
import re

import numpy as np
import pytest
from rich.console import Console

from support import table_model
from tokenwheel.api.loops import Tally
from tokenwheel.comparison.rows import Row
from tokenwheel.corpus.logs.account import Account
from tokenwheel.probes import calibration
from tokenwheel.probes.explanation import Closing, Explanation, Lap, Offer, Repeat
from tokenwheel.probes.reinforcement import Copy, Reinforcement
from tokenwheel.training.report import Trained
from tokenwheel.views import demo, explanation, findings, loops
from tokenwheel.views.escaping import shortened
from tokenwheel.views.html.report import report_of
from tokenwheel.views.html.verdict import verdict
from tokenwheel.views.tables import show_reinforcement
from tokenwheel.views.terminal import whole_percent

CURVES = {
    "rising": [0.1, 0.3, 0.5, 0.7, 0.9],
    "falling": [0.9, 0.7, 0.5, 0.3, 0.1],
    "flat": [0.4] * 5,
    "peaked": [0, 0.52, 0.5, 0.48, 0.4],
    "dipping": [0.9, 0.3, 0.2, 0.4, 0.6],
    "tiny": [0.001, 0.002, 0.002, 0.003, 0.004],
    "nearly all": [0.996, 0.997, 0.998, 0.999, 1],
    "zero": [0] * 5,
}
PERCENT = r"([<>]?[\d.]+%)"
each_curve = pytest.mark.parametrize("curve", CURVES.values(), ids=CURVES)


def shows(words, share):
    """Whether a percentage is true of a share. None and all must be exact."""
    number = float(words.strip("<>%")) / 100
    if words[0] in "<>":
        return 0 < share < number if words[0] == "<" else number < share <= 1
    return share == number if number in (0, 1) else abs(share - number) <= 0.00501


def test_a_percentage_never_rounds_to_none_or_all():
    assert all(shows(whole_percent(count / 2000), count / 2000) for count in range(2001))


@pytest.mark.parametrize("limit", range(12, 30))
def test_a_quotation_is_cut_between_words(limit):
    text = "the quick brown fox jumps over the lazy dog"
    kept = shortened(text, limit).removesuffix("…")
    assert text.startswith(kept + " ") and limit - 6 <= len(kept) <= limit
    assert shortened("猫" * 50, limit) == "猫" * limit + "…" and shortened("", limit) == ""


def copies(probabilities, whole_rates):
    others = {"favourite_rate": 0.5, "first_probability": 0.5, "first_favourite_rate": 0.5}
    pairs = enumerate(zip(probabilities, whole_rates, strict=True), 1)
    return [Copy(number=n, probability=p, whole_rate=whole, **others) for n, (p, whole) in pairs]


def reinforcement(probabilities, fresh, whole_rates):
    return Reinforcement(
        copies=copies(probabilities, whole_rates),
        control=copies(fresh, CURVES["zero"]),
        model="m",
        sentences=["A b."],
    )


@each_curve
def test_reinforce_says_likelier_only_of_a_rise_beyond_the_control(curve):
    for fresh in CURVES.values():
        said = findings.reinforcement_finding(reinforcement(curve, fresh, curve))
        figures = re.findall(PERCENT, said)[:3]
        assert all(map(shows, figures, (curve[0], curve[-1], fresh[-1]))) and len(figures) == 3
        if "likelier" in said:
            assert curve[-1] > max(curve[0], fresh[-1])
            assert curve[-1] - curve[0] > fresh[-1] - fresh[0]
    said = findings.reinforcement_finding(reinforcement(curve, [curve[0]] * 5, curve))
    assert ("likelier" in said) == (curve[-1] - curve[0] > 0.1)


@each_curve
def test_reinforce_gives_greedys_highest_and_last_figures(curve):
    said = findings.reinforcement_finding(reinforcement(curve, curve, curve)).partition("Greedy")[2]
    claims = re.findall(PERCENT + r".*? at copy (\d)", said)
    assert all(shows(words, curve[int(number) - 1]) for words, number in claims)
    named = {curve[int(number) - 1] for _, number in claims}
    assert named == ({max(curve), curve[-1]} if any(curve) else set())
    assert ("not write any" in said) == (not any(curve))


def test_reinforce_explains_each_of_its_columns_and_fits_a_terminal():
    result = reinforcement(CURVES["nearly all"], CURVES["flat"], CURVES["peaked"])
    page = report_of(result)
    console = Console(file=io.StringIO(), width=200)
    show_reinforcement(console, result)
    shown = console.file.getvalue()
    titles = re.findall("<th>(.*?)</th>", page)[1:]
    assert len(titles) == 5
    assert all(f"<b>{title}</b>: " in page and f"\n{title}: " in shown for title in titles)
    assert shown.count("─") <= 80


@pytest.mark.parametrize("cases", [4, 40, 4000])
@pytest.mark.parametrize("sharpness", [0, 0.3, 1, 3, 1000])
def test_calibration_names_the_side_that_the_figures_show(cases, sharpness):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 1.5, (cases, 4))
    answers = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    result = calibration.calibrate(sharpness * scores, answers)
    said = findings.calibration_finding(result)
    confidence, right = re.findall(PERCENT, said)
    assert shows(confidence, result.confidence_before) and shows(right, result.accuracy)
    gap = result.confidence_before - result.accuracy
    assert not said.startswith("Too sure of") or gap > 0
    assert not said.startswith("Not sure enough") or gap < 0
    if cases == 4000:
        assert said.startswith("Too sure of") == (sharpness > 1)
        assert said.startswith("Not sure enough") == (sharpness == 0.3)
    at_edge = round(result.fitted_temperature, 2) < 0.051 or result.fitted_temperature > 99
    assert ("edge of the range" in " ".join(findings.calibration_details(result))) == at_edge


def trained(losses, **facts):
    curve = [
        {"step": 10 * number, "bits_per_byte": loss, "training_bits_per_byte": loss}
        for number, loss in enumerate(losses, 1)
    ]
    best = min(losses, default=3)
    usual = {"bits_per_byte": best, "passes": 3, "copied": 0, "kept_step": 10}
    return Trained("m", 1, 50, 1, curve=curve, **usual | facts)


@each_curve
@pytest.mark.parametrize("facts", [{}, {"passes": 50}, {"too_little_text": True}, {"copied": 0.9}])
def test_a_runs_headline_is_true_of_the_two_losses_that_it_gives(curve, facts):
    for count in range(6):
        losses = [2 + share for share in curve[:count]]
        headline, reason = verdict(trained(losses, **facts))
        claims = re.findall(r"([\d.]+) at step (\d+)0", reason)
        assert len(claims) == (2 if count > 1 else 0)
        assert all(f"{losses[int(step) - 1]:.2f}" == loss for loss, step in claims)
        if claims:
            change = losses[-1] / losses[int(claims[0][1]) - 1] - 1
            assert ("worse" in headline) == (change > 0.02)
            assert ("improving" in headline) == (change < -0.02)
            assert ("ended close" in headline) == (abs(change) <= 0.02)
        assert "More time" not in reason or "improving" in headline


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"kept_step": 0}, "did not help"),
        (
            {"unigram_bits_per_byte": 2.02},
            "2.00 bits per byte. Guessing each byte by how common it is takes 2.02",
        ),
        ({"leaked": 0.9}, "90% of it is in the training text"),
    ],
)
def test_what_makes_the_curve_misleading_comes_first(facts, words):
    assert words in " ".join(verdict(trained([3, 2.5, 2], **facts)))


def test_a_short_run_on_little_text_is_told_both_things():
    page = html.unescape(report_of(trained([5, 4.2, 3.53], too_little_text=True)))
    assert "More time may help" in page and "about 60 kB" in page


@each_curve
@pytest.mark.parametrize("alone", [0, 0.35, 1])
def test_explain_gives_the_laps_figures_and_the_true_size_of_their_gain(curve, alone):
    laps = [Lap(text=" a b", pieces=2, favourites=2, share=each, chance=each) for each in curve]
    result = Explanation(
        model="m",
        prompt="",
        text=" a b" * 5,
        loop=Repeat(start=4, phrase=" a b", exact=True, repeats_from=5),
        closing=Closing(piece=" a", share=0.5, number=3, others=[Offer(piece=" c", share=0.1)]),
        laps=laps,
        share_alone=alone,
        context_needed=3,
    )
    result.cause = "copying" if result.earlier_laps_help else "mixed"
    parts = explanation.sections(result)
    for words, chance in zip(parts[1].rows[1][1:], curve, strict=True):
        assert shows(words, chance) or (words, chance) == ("<0.0001%", 0)
    said = " ".join(part.words for part in parts)
    assert ("less than 10 points" in said) == (curve[-1] - alone < 0.1)


@pytest.mark.parametrize(("stuck", "count"), [(0, 1), (1, 1), (1, 3), (1, 5000), (4999, 5000)])
def test_the_rate_of_loops_is_that_of_its_counts(stuck, count):
    rate, _, low, high = re.findall(PERCENT, loops.finding(Tally(count, stuck), Account()))
    assert shows(rate, stuck / count)
    assert float(low.strip("<%")) <= float(rate[:-1]) <= float(high[:-1])


@pytest.mark.parametrize(("stuck", "real"), list(itertools.permutations(CURVES, 2))[::5])
def test_the_demos_conclusion_is_true_of_its_table(stuck, real):
    figures = dict(zip("abcde", zip(CURVES[stuck], CURVES[real], strict=True), strict=True))
    rows = [Row(name=n, texts=[], stuck=s, real_words=r) for n, (s, r) in figures.items()]
    pattern = rf"(.) loops in {PERCENT} .* (.) makes up {PERCENT} .* beats (.)"
    looping, rate, wild, made_up, best = re.match(pattern, demo.conclusion(rows)).groups()
    assert shows(rate, figures[looping.lower()][0]) and shows(made_up, 1 - figures[wild][1])
    faults = {name: loops + 1 - real for name, (loops, real) in figures.items()}
    assert faults[best] == pytest.approx(min(faults.values()))


def test_the_demo_points_at_the_piece_that_greedy_took_where_the_end_was_likelier():
    model = table_model(["a", "b"], [[0, 1, 2]] * 3)
    console = Console(file=io.StringIO(), width=100)
    demo._show_closing_wheel(console, model, "a", demo._greedy_steps(model, "a")[:3])
    (line,) = (each for each in console.file.getvalue().splitlines() if "←" in each)
    assert '"b"' in line
