import math
import random
from pathlib import Path

import pytest

import tokenwheel as tw
from support import TINY, story
from tokenwheel.views.html.verdict import verdict


def test_noise_teaches_nothing():
    noise = "".join(random.Random(0).choices("abcdefgh ", k=100_000))
    Path("noise.txt").write_text(noise, "utf-8")
    trained = tw.train("noise.txt", steps=40, **TINY)
    assert trained.unigram_bits_per_byte == pytest.approx(math.log2(9), abs=0.01)
    assert verdict(trained)[0] == "It does not clearly beat counting letters"


def test_the_report_of_a_leaky_run_warns_and_shows_its_samples(tmp_path):
    Path("thrice.txt").write_text(story() * 3, "utf-8")
    trained = tw.train("thrice.txt", out=tmp_path / "m", steps=60, **TINY)
    trained.write_report("r.html")
    report = Path("r.html").read_text("utf-8")
    assert report.index("not a fair test") < report.index("will flatter the model")
    assert report.count('<p class="text">') == len(trained.samples) > 2
    assert str(tmp_path) not in report
