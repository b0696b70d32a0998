"""When a text is held back, and when it is rewound. No model is involved."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokenwheel as tw
from support import SHARED, needs_shared, story
from tokenwheel.decoding.rewind import honesty, policy
from tokenwheel.decoding.rewind.policy import Watcher


def numbered(items):
    return "".join(f"{number}. {item}\n" for number, item in enumerate(items, 1))


def cut_of(text, prompt="", cut_off=False, size=3, watcher=None):
    """Streams a text. The cut never takes back what was called safe, which never shrinks."""
    watcher = watcher or Watcher(prompt)
    for at in range(0, len(text), size):
        safe = watcher.safe_until
        cut = watcher.feed(text[at : at + size])
        assert safe <= watcher.safe_until <= len(watcher.text)
        if cut is not None:
            break
    else:
        cut = watcher.finish(cut_off)
    assert cut is None or watcher.safe_until <= cut <= len(watcher.text)
    return cut


def savings(weeks):
    lines = (f"In week {n} you save 35 euros, and have {35 * n} in all.\n" for n in range(1, weeks))
    return "".join(lines)


MARKS = random.Random(1).choices(["Pass", "Fail"], k=30)
DAYS = "Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun"
TAGE = "Montag Dienstag Mittwoch Donnerstag Freitag Samstag Sonntag"
MITTAGS = (
    "Gehen Sie mittags eine halbe Stunde im Park spazieren und trinken Sie danach ein Glas Wasser."
)
REFRAIN = (
    "Haul away, my hearty crew, and let the canvas fill, for home lies past the morning star "
    "and we are sailing still, with salt on every tongue. "
)
HONEST = {
    "a series": ("How do my savings grow?", savings(30)),
    "a long series": ("How do my savings grow?", savings(200)),
    "a counter": ("Plan my rest.", "".join(f"On day {n} you stay in bed.\n" for n in range(1, 15))),
    "weekdays": (
        "When is it open?",
        "".join(f"On {day}day we open our doors from 9 to 5.\n" for day in DAYS),
    ),
    "a refrain": ("Sing.", f"We set out at dawn. {REFRAIN}{REFRAIN}So ends our song of the sea."),
    "labels": ("Mark each test as pass or fail.", numbered(MARKS)),
    "labels that were not named": ("How did the tests go?", numbered(MARKS)),
    "a week in German": ("Mein Plan?", "".join(f"{tag}: {MITTAGS}\n" for tag in TAGE.split())),
    "a blank table": ("Make a form.", "| Name | Date |\n" + "|      |      |\n" * 60),
    "records": ("Make test data.", json.dumps([{"id": n, "state": "ok"} for n in range(300)])),
    "lines in translation": ("Say 'good night' in French, 30 times.", "Bonne nuit.\n" * 30),
    "equal labels": ("Mark each test as pass or fail.", numbered(["Pass"] * 30)),
    "labels in a frame": ("Pass or Fail?", numbered(f"The verdict is {mark}." for mark in MARKS)),
    "lines": ("Write 'Tidy your room' twenty times.", "Tidy your room\n" * 20),
    "zeros": ("Show an empty matrix.", "0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n" * 20),
}


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_repeat_passes_although_the_detector_reports_it(name):
    prompt, answer = HONEST[name]
    assert tw.find_loop(answer)
    assert [cut_of(answer, prompt, size=size) for size in (1, 7, 10**6)] == [None] * 3


@needs_shared
def test_the_shared_honest_repeats_pass():
    lines = (SHARED.parent / "files" / "honest-repeats.jsonl").read_text("utf-8").splitlines()
    records = list(map(json.loads, lines))
    assert [cut_of(each["response"], each["prompt"]) for each in records] == [None] * 8


@pytest.mark.parametrize(
    ("prompt", "kept", "rest"),
    [
        ("", "Tom ran home. He was very sorry.", " He was very sorry." * 20),
        ("", "1. Max\n2. Luna", numbered(["Max", *["Luna"] * 30]).removeprefix("1. Max\n2. Luna")),
        ("Find rhymes for teal.", "1. Teal", numbered(["Teal"] * 25).removeprefix("1. Teal")),
        ("Find rhymes for teal.", "1. teal", numbered(["teal"] * 25).removeprefix("1. teal")),
        ("", "Done.", "\n" * 900),
    ],
)
def test_a_loop_is_cut_after_its_first_lap(prompt, kept, rest):
    assert cut_of(kept + rest, prompt) == len(kept)


@pytest.mark.parametrize("name", ["a series", "labels"])
def test_a_repeat_that_says_something_is_left_alone_at_the_token_limit(name):
    prompt, answer = HONEST[name]
    assert cut_of(answer[:-7], prompt, cut_off=True) is None


@pytest.mark.parametrize("name", ["a counter", "equal labels", "lines"])
def test_a_repeat_that_only_goes_round_is_a_loop_at_the_token_limit(name):
    prompt, answer = HONEST[name]
    assert cut_of(answer[:-7], prompt, cut_off=True) < 60


def test_a_doubtful_repeat_is_held_until_the_model_gets_out_or_the_limit_is_reached():
    watcher = Watcher("Say: Tidy your room")
    assert watcher.feed("Tidy your room\n" * 100) is None and watcher.safe_until < 30
    assert watcher.feed("That should do, since nobody needs reminding quite so often.") is None
    assert watcher.safe_until > 1500

    watcher = Watcher("Say: Tidy your room")
    assert cut_of("Tidy your room\n" * 900, watcher=watcher) < 30
    assert honesty.MAX_REPEAT < len(watcher.text) < policy.MAX_HELD


def test_a_series_that_never_ends_is_stopped_and_only_so_much_is_held():
    watcher = Watcher("")
    cut = cut_of(savings(2000), watcher=watcher, size=40)
    assert len(watcher.text) - cut <= policy.MAX_HELD + 40
    assert honesty.MAX_SERIES < len(watcher.text) < honesty.MAX_SERIES + 1000


def test_a_phrase_that_has_looped_may_not_come_back():
    watcher = Watcher("")
    watcher.rewind(cut_of(numbered(["Max", *["Daisy"] * 30]), watcher=watcher))
    relapse = "\n3. Rex\n4. Daisy\n5. Bella\n"
    assert not tw.find_loop(watcher.text + relapse)
    cut = cut_of(relapse, watcher=watcher)
    assert watcher.text[:cut].strip() == "1. Max\n2. Daisy\n3. Rex"
    watcher.rewind(cut)
    assert cut_of("\n4. Daisy", watcher=watcher) == cut  # not even as the last words


@pytest.mark.parametrize("lap", [["Rex"], ["Rex", "Tom", "Zoe"]])
def test_after_a_rewind_no_other_phrase_goes_round_either(lap):
    watcher = Watcher("")
    watcher.rewind(cut_of(numbered(["Max", *["Daisy"] * 30]), watcher=watcher))
    slip = numbered(["Max", "Daisy", *(lap * 5)[:5], "Bella"]).removeprefix(watcher.text)
    assert not tw.find_loop(watcher.text + slip)
    cut = cut_of(slip, watcher=watcher)
    assert watcher.text[:cut] == numbered(["Max", "Daisy", *lap]).strip()


def test_all_of_a_text_is_safe_once_it_has_ended_without_a_loop():
    detector = tw.LoopDetector()
    assert detector.feed("One fish, one fish") is None and detector.safe_until == len(
        "One fish, one"
    )
    assert detector.finish() is None and detector.safe_until == len("One fish, one fish")


@given(st.integers(0, 99), st.integers(1, 12), st.integers(1, 40))
def test_the_detector_lets_out_hardly_any_of_a_loop(seed, sentences, size):
    before = story(sentences, seed)
    text = before + "Round goes the wheel again. " * 30
    detector = tw.LoopDetector()
    for at in range(0, len(text), size):
        if detector.feed(text[at : at + size]):
            break
    assert len(before) - 60 < detector.safe_until < len(before) + 28 + 10
