import math

import pytest

import tokenwheel as tw
from tokenwheel.probes.typed_wheel import Tail, typed_wheel

CAT = [("sat", 3), ("slept", 2), ("flew", -1)]
WEIGHTS = [math.exp(3), math.exp(2), math.exp(-1), 50_000 * math.exp(-10)]


def segments(spins=0, **settings):
    return typed_wheel(CAT, tw.Sampling(**settings), spins, 1, Tail(50_000, -10)).segments


def test_a_tail_is_the_last_segment_and_holds_the_sum_of_its_pieces():
    wheel = segments(spins=20_000)
    assert [each.weight for each in wheel] == pytest.approx(WEIGHTS)
    assert [each.share for each in wheel] == pytest.approx([w / sum(WEIGHTS) for w in WEIGHTS])
    assert (wheel[-1].piece, wheel[-1].pieces, wheel[-1].kept) == ("50,000 others", 50_000, 50_000)
    assert wheel[-1].count / 20_000 == pytest.approx(0.075, abs=0.006)


def test_the_rules_cut_a_tail_piece_by_piece():
    assert [round(each.share, 2) for each in segments(top_p=0.9)] == [0.73, 0.27, 0, 0]
    assert segments(top_p=0.9)[-1].cut_by == "top_p"
    tail = segments(top_k=40)[-1]
    assert (tail.kept, tail.cut_by) == (37, None)
    assert tail.share == pytest.approx(37 / (37 + math.exp(10) * sum(WEIGHTS[:3])))


@pytest.mark.parametrize("tail", [Tail(0, 1), Tail(10**9, 1), Tail(5, math.nan)])
def test_a_bad_tail_is_refused(tail):
    with pytest.raises(tw.InputError, match="cannot"):
        typed_wheel(CAT, tw.Sampling(), 0, 1, tail)
