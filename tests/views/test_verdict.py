import dataclasses
import math
import random
from pathlib import Path

import pytest

import tokenwheel as tw
from support import TINY, story
from tokenwheel.training.report import Trained
from tokenwheel.views.html.verdict import verdict


@pytest.mark.parametrize(
    ("losses", "facts", "headline"),
    [
        ([3.0, 2.4, 2.1, 2.0, 1.9], {}, "more time would help"),
        ([3.0, 2.1, 2.01, 2.0, 2.0], {}, "levelled off"),
        ([3.0, 2.4, 2.1, 2.0, 1.9], {"passes": 50}, "levelled off"),
        ([3.0, 2.2, 2.1, 2.3, 2.6], {}, "It learnt its text by heart"),
        ([3.0, 2.0, 1.0, 0.5, 0.2], {"leaked": 0.9}, "may have learnt its text by heart"),
        ([3.5, 3.0, 2.9, 2.9, 3.1], {"too_little_text": True}, "too little text"),
        ([1.2, 1.5, 1.4, 1.3, 1.3], {"kept_step": 0}, "nothing"),
    ],
)
def test_each_kind_of_run_has_its_verdict(losses, facts, headline):
    curve = [{"bits_per_byte": loss} for loss in losses]
    trained = Trained("m", 1, 5, 1, min(losses), 3, 0, curve=curve, kept_step=3)
    assert headline in verdict(dataclasses.replace(trained, **facts))[0]


def test_noise_teaches_nothing():
    noise = "".join(random.Random(0).choices("abcdefgh ", k=100_000))
    Path("noise.txt").write_text(noise, "utf-8")
    trained = tw.train("noise.txt", steps=40, **TINY)
    assert trained.unigram_bits_per_byte == pytest.approx(math.log2(9), abs=0.01)
    assert verdict(trained)[0] == "It learnt nothing"


def test_the_report_of_a_leaky_run_warns_and_shows_its_samples(tmp_path):
    Path("thrice.txt").write_text(story() * 3, "utf-8")
    trained = tw.train("thrice.txt", out=tmp_path / "m", steps=60, **TINY)
    trained.write_report("r.html")
    report = Path("r.html").read_text("utf-8")
    assert report.index("by heart") < report.index("will flatter the model")
    assert report.count('<p class="text">') == len(trained.samples) > 2
    assert str(tmp_path) not in report
