import math
import random

import numpy as np
import pytest
import torch
from scipy.stats import chisquare, kstest

import tokenwheel as tw
from tokenwheel.decoding.draw import draw

CAT = [3.0, 2.0, -1.0]


def shares(scores, **settings):
    return tw.distribution(
        torch.tensor(scores, dtype=torch.float64), tw.Sampling(**settings)
    ).tolist()


@pytest.mark.parametrize(
    ("scores", "settings", "expected"),
    [
        (CAT, {}, [0.7214, 0.2654, 0.0132]),
        ([13, 12, 9], {}, [0.7214, 0.2654, 0.0132]),
        (CAT, {"temperature": 0.5}, [0.8805, 0.1192, 0.0003]),
        (CAT, {"temperature": 2}, [0.5741, 0.3482, 0.0777]),
        (CAT, {"temperature": 0.2}, [0.9933, 0.0067, 0]),
        (CAT, {"top_p": 0.9}, [0.7311, 0.2689, 0]),
        (CAT, {"top_k": 2}, [0.7311, 0.2689, 0]),
        (CAT, {"min_p": 0.1}, [0.7311, 0.2689, 0]),
        ([2, 0], {}, [0.8808, 0.1192]),
        ([7, 5], {}, [0.8808, 0.1192]),
        ([2, 0], {"temperature": 2}, [0.7311, 0.2689]),
        (CAT, {"top_k": 99}, [0.7214, 0.2654, 0.0132]),
        (CAT, {"top_p": 0}, [1, 0, 0]),
        (CAT, {"min_p": 1}, [1, 0, 0]),
        (CAT, {"temperature": 1e-300}, [1, 0, 0]),
        (CAT, {"temperature": 1e30}, [1 / 3] * 3),
        ([-1, 2, 3], {"temperature": 1e30, "top_k": 2}, [0, 0.5, 0.5]),
        ([-1, 2, 3], {"temperature": 1e30, "top_p": 0.2}, [0, 0, 1]),
        ([1, 5, 5, 5], {"temperature": 0}, [0, 1, 0, 0]),
        ([1, 5, 5, 5], {"top_k": 1}, [0, 1, 0, 0]),
        ([1, 5, 5, 5], {"top_k": 2}, [0, 0.5, 0.5, 0]),
        ([0, 0, 0, 0], {"top_p": 0.5}, [0.5, 0.5, 0, 0]),
        ([math.log(p) for p in (0.5, 0.3, 0.2)], {"top_p": 0.8}, [0.625, 0.375, 0]),
        ([0, -math.inf, 0], {"temperature": 1e30, "top_k": 3}, [0.5, 0, 0.5]),
    ],
)
def test_worked_values_and_edges(scores, settings, expected):
    assert shares(scores, **settings) == pytest.approx(expected, abs=5e-5)


def test_a_long_tail_adds_up_and_top_p_reaches_into_it():
    scores = CAT + [-10.0] * 50_000
    plain = shares(scores)
    assert sum(plain[3:]) == pytest.approx(0.0754, abs=5e-5)
    needed = 3 + math.ceil((0.95 - sum(plain[:3])) / plain[3])
    assert np.flatnonzero(shares(scores, top_p=0.95)).tolist() == list(range(needed))


@pytest.mark.parametrize("scores", [[1, math.nan], [1, math.inf], [-math.inf] * 2])
@pytest.mark.parametrize("temperature", [0, 1])
def test_unusable_scores_are_an_error(scores, temperature):
    with pytest.raises(tw.InputError, match="NaN"):
        shares(scores, temperature=temperature)


@pytest.mark.parametrize("kind", [torch.float32, torch.float64, torch.bfloat16])
def test_distribution_keeps_shape_and_type(kind):
    scores = torch.randn(2, 3, 5, generator=torch.Generator().manual_seed(0)).to(kind)
    torch.testing.assert_close(tw.distribution(scores), scores.softmax(-1))


def test_spins_fit_the_wheel():
    scores = np.random.default_rng(0).normal(size=(1, 500))
    wheel_shares, rng = (
        tw.distribution(torch.tensor(scores), tw.Sampling(top_k=300))[0].numpy(),
        random.Random(1),
    )
    ids, landings = draw(np.broadcast_to(wheel_shares, (40_000, 500)), [rng] * 40_000)
    counts, on = np.bincount(ids, minlength=500), wheel_shares > 0
    assert not counts[~on].any()
    assert chisquare(counts[on], 40_000 * wheel_shares[on]).pvalue > 0.01
    assert kstest(landings, "uniform").pvalue > 0.01


@pytest.mark.parametrize("place", [0.0, 1 - 2**-53])
def test_the_rims_very_ends_never_land_on_a_cut_piece(place):
    rng = random.Random()
    rng.random = lambda: place
    shares = np.array([[0.0] * 200 + [0.1, 0.2, 0.7] + [0.0] * 200])
    assert draw(shares, [rng])[0] == [202 if place else 200]


def test_a_tail_of_hopeless_pieces_adds_up_until_it_is_cut(cli):
    command = "wheel", "sat=3", "slept=2", "flew=-1", "--json", "--tail"
    tail = 50_000 * np.exp(-10)
    segments = cli(*command, "50,000=-10").json["segments"]
    assert segments[-1]["share"] == pytest.approx(tail / (tail + np.exp([3, 2, -1]).sum()))
    segments = cli(*command, "50000=-10", "--top-p", 0.9).json["segments"]
    assert [each["share"] for each in segments] == pytest.approx([0.7311, 0.2689, 0, 0], abs=1e-4)
    assert "Give N=SCORE" in cli(*command, "many").err
