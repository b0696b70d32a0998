"""Recited text, --only-new, --end-at-sentence and --plain."""

import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenwheel as tw
from support import TINY, Notices, reciting, story
from tokenwheel.decoding.text.stream import Ending, TextStream

NAMES = [a + b + c for a in "bdklmn" for b in ("a", "e", "ia", "o") for c in "lnrs"]
LISTED = NAMES[::2] * 5


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    place = tmp_path_factory.mktemp("names")
    (place / "names.txt").write_text("\n".join(LISTED))
    tw.train(place / "names.txt", out=place / "m", lines=True, steps=60, **TINY)
    (place / "names.txt").unlink()
    return place / "m"


def test_a_sample_is_copied_exactly_when_the_list_has_it(names):
    for prompt in ("", "b"):
        samples = tw.generate(names, prompt, tw.Sampling(temperature=1.5), seed=1, samples=80)
        verdicts = [(prompt + s.text in LISTED, s.copied) for s in samples if s.text]
        assert set(verdicts) == {(True, 1), (False, 0)}


def test_only_new_and_plain_give_that_many_new_lines(cli, names):
    flags = "--temperature", 2, "--top-k", 12, "--seed", 1, "--samples", 12, "--only-new"
    lines = cli("generate", names, *flags, "--plain").out.splitlines()
    assert len(set(lines)) == len(lines) == 12 and not set(lines) & {"", *LISTED}
    assert [
        sample["text"] for sample in cli("generate", names, *flags, "--json").json["samples"]
    ] == lines


def test_only_new_gives_up_with_what_it_found(cli, names):
    few_texts = "--top-k", 2, "--max-new-tokens", 5
    outcome = cli("generate", names, *few_texts, "--samples", 100, "--only-new", "--plain")
    assert outcome.status == 2
    assert (
        f"Gave up with {len(outcome.out.splitlines())} of 100 new samples, after 3,000"
        in outcome.err
    )


def test_a_folder_with_no_record_says_what_it_lacks(names):
    shutil.copytree(names, "old")  # without its private folder
    notices = Notices()
    assert tw.generate("old")[0].copied is None
    assert tw.compare("old", strategy="greedy", progress=notices).rows[1].real_words is None
    assert "no record of its training text" in notices.text
    with pytest.raises(tw.InputError, match="no record of its training text"):
        tw.generate("old", only_new=True)


def test_a_terminal_marks_a_recited_passage(cli, monkeypatch):
    Path("a.txt").write_text(story(4) * 80, "utf-8")
    tw.train("a.txt", out="m", steps=200, **TINY)
    arguments = "generate", "m", "--greedy", "--prompt", story(1)[:7], "--max-new-tokens", 150
    piped = cli(*arguments)
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda _: True)
    shown = cli(*arguments).out.split("\x1b[0m", 1)[1]
    marked = "".join(part.partition("\x1b[0m")[0] for part in shown.split("\x1b[4;35m")[1:])
    assert shown.replace("\x1b[4;35m", "").replace("\x1b[0m", "") == piped.out
    assert len(marked) > 0.8 * len(piped.out) and "Recited from the training text" in piped.err


def test_real_words_fall_as_the_temperature_rises(model):
    specs = ["temperature=0.3", "temperature=2"]
    human, cool, hot = tw.compare(model, strategy=specs, max_prompts=20, max_new_tokens=40).rows
    assert min(human.real_words, cool.real_words) > 0.9 and hot.real_words < 0.7
    assert hot.entropy > 2 * cool.entropy and hot.copied == 0


@given(size=st.integers(1, 9))
@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("Pi is 3.14 or so.", " Next"),
        ('He said "Go!"', "\nThen"),
        ("Mr. J. Smith came, e.g. by car?!", " Yes"),
        ("So did I.", " Then"),
        ("他说：「走吧。」", "然后"),
        ("यह घर है।", " वह"),
        ("هل أنت هنا؟", " نعم"),
        ("No end here", ""),
    ],
)
def test_the_first_sentence_ends_with_its_mark(first, rest, size):
    data, stream, shown = (first + rest).encode(), TextStream([Ending.SENTENCE]), ""
    for at in range(0, len(data), size):
        if not stream.stopped:
            shown += stream.push(data[at : at + size])
    assert (shown, stream.stopped) == (first, bool(rest))


def test_a_sample_ends_at_its_first_sentence():
    (sample,) = tw.generate(reciting(["Go", " on", ". It", " ends."]), end_at_sentence=True)
    assert (sample.text, sample.finish_reason) == ("Go on.", "stop")
