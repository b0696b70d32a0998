"""The loop detector, on texts whose labels follow from how they are made."""

import json
import random
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import SHARED, needs_shared
from tokenwheel.measures.loops import HISTORY, LoopDetector, find_loop

BEFORE = "The ferry left at dawn, and nobody on the quay looked up;\n\n"
AFTER = "\n\nBy noon we had reached the island."
GUESTS = "Ada Bruno Chen Dalia Emil Farah Gus Hana Ivo Juno Kofi Lena Mats Noor Otto Pia"
NAMES = GUESTS.split()
CHORUS = "Haul away, the tide is turning\nHaul away, the lamps are burning\nHome before the day\n"
VERSES = [
    "Gulls are crying overhead\nAll the town is still in bed\n",
    "Nets are heavy, hands are cold\nHerring shine like coins of gold\n",
    "Now the harbour wall is near\nSomeone waves us to the pier\n",
]


def fresh_words(count, seed=0):
    draw = random.Random(seed)
    return " ".join("".join(draw.choices("abcdefghiklmnoprstu", k=6)) for _ in range(count))


def numbered(form, count=30):
    return "".join(form.format(number) for number in range(1, count + 1))


def listed(items):
    return "".join(f"{number}. {item}\n" for number, item in enumerate(items, 1))


def shuffled(form, items, count=80):
    return "".join(form.format(item) for item in random.Random(1).choices(items, k=count))


def cues(form, lines):
    """Puts uneven times before each line."""
    draw = random.Random(2)
    times = sorted(draw.sample(range(1000, 3_600_000), len(lines) + 1))
    stamps = [f"{at // 60_000:02}:{at // 1000 % 60:02}.{at % 1000:03}" for at in times]
    return "".join(
        form.format(n=n, start=stamps[n], end=stamps[n + 1], s=times[n] / 1000, line=line)
        for n, line in enumerate(lines)
    )


def reshuffled_play(length, seed=0):
    """Speeches that put a few phrases in ever new orders, as a tiny model does."""
    draw = random.Random(seed)
    openings = ["And I have a", "To be the", "I'll be a", "For I am the"]
    nouns = ["crown", "brother", "lord", "grave", "king", "dream"]
    text = ""
    while len(text) < length:
        lines = [
            f"{draw.choice(openings)} {draw.choice(nouns)}, and {draw.choice(nouns)}\n"
            for _ in range(3)
        ]
        text += f"{draw.choice(NAMES[:2]).upper()}:\n{''.join(lines)}\n"
    return text[:length]


CUES = {
    "Whisper": "[{start} --> {end}]  {line}\n",
    "faster-whisper": "[{s:.2f}s -> {s:.2f}s] {line}\n",
    "subtitles": "{n}\n00:{start} --> 00:{end}\n{line}\n\n",
}
EXACT = {
    "one character": "!",
    "one letter": "e",
    "a digit": "0",
    "line ends": "\n",
    "a rule": "-",
    "an emoji": "🙂",
    "a word": "again ",
    "a sentence": "I cannot help with that. ",
    "a paragraph": fresh_words(150) + ".\n\n",
    "no spaces": "thisgoesroundandroundwithoutaspace",
    "Chinese": "我再想一想。",
    "Thai": "ฉันไม่รู้ว่าจะตอบอย่างไรดี",
    "code": "    total += step(1, 2, 3)\n",
}
LOOSE = {
    "a numbered name": listed(["Tiger"] * 16),
    "a counter": numbered("Attempt {} did not work, so I will try again. "),
    "a date": numbered("2021-03-{:02}: Nothing happened today.\n"),
    "weekdays": shuffled("On {} we rested by the lake. ", ["Monday", "Friday", "Sunday"], 12),
    "random years": shuffled("In {}, the town built a new bridge. ", range(1800, 2000), 12),
    "names in any order": shuffled("{}, ", NAMES[:4]),
    "lines in any order": shuffled("{}", VERSES, 20),
    "a Chinese counter": numbered("第{}天，我去了公园。"),
    "code with a counter": numbered("items[{}] = None\n", 200),
    "mixed white space": shuffled("{}", [" ", "  ", "\t", "\n", "\r\n"], 600),
    "a play that reshuffles its words": reshuffled_play(1300),
    **{name: cues(form, ["Thank you for watching."] * 20) for name, form in CUES.items()},
}
HONEST = {
    "nothing": "",
    "a song": "\n".join(verse + "\n" + CHORUS for verse in VERSES) + "\n" + CHORUS,
    "a tale": "".join(
        f"{name} tried. {fresh_words(60)}. Down went {name}.\n" for name in NAMES[:3]
    ),
    "a table": "| Name | Paid | Member |\n|"
    + ("-" * 40 + "|") * 3
    + "".join(f"\n| {name} | Yes | Yes |" for name in NAMES),
    "JSON": json.dumps([{"id": n, "name": f"user{n}", "root": False} for n in range(30)], indent=2),
    "CSV": numbered("{},open,United Kingdom\n", 70),
    "SQL": numbered("INSERT INTO seats (id, taken) VALUES ({}, false);\n", 35),
    "a log": numbered("10:00:{:02} INFO The backup ran without any errors\n", 35),
    "a board": "[0, 0, 0, 0, 0, 0, 0, 0],\n" * 8,
    "a googol": f"A googol is {10**100:,}.",
    "counting": numbered("{}, ", 200),
    "times tables": "".join(f"{a} x {b} = {a * b}\n" for a in range(13) for b in range(13)),
    "an answer key": listed(shuffled("{}", "ABCD", 50)),
    "a list said again": listed(NAMES) + "\nIn order of age:\n" + listed(reversed(NAMES)),
    "scientific notation": shuffled("{:.7e} ", [0.1, 0.5, 1.2, 1.4, 2.5, 3.1], 100),
    "one sentence with new names": "".join(
        f"The friend of {fresh_words(1, n)} is {fresh_words(1, -n)}. " for n in range(1, 40)
    ),
    "timings": numbered("test_{}: 1.25s -> 0.98s\n"),
    "a play": "".join(f"{NAMES[n % 2].upper()}:\n{fresh_words(3, n)}.\n\n" for n in range(40)),
    **{
        name: cues(form, [line for n in range(30) for line in (fresh_words(2, n), "Yes.", "No.")])
        for name, form in CUES.items()
    },
}
ALL_LOOP = {
    "brackets that slip": "()  " * 25 + ")  () )  " + "()  " * 15,
    "a phrase": "Thank you. " * 8,
    "a word": "no, " * 20 + "no.",
    "a mark": "_" * 120,
    "Chinese": "好的。" * 22,
    "white space": shuffled("{}", " \t\n", 150),
    "a play that reshuffles its words": reshuffled_play(450),
    "verse that reshuffles its words": reshuffled_play(450).lower(),
}
SHORT_AND_HONEST = [
    "No, no, no.",
    "Never, never, never, never, never!",
    "Row, row, row your boat\n" * 3,
    "[0, 0, 0, 0, 0, 0]\n" * 6,
    shuffled("{}, ", ["True", "False"], 20),
    shuffled("{} ", "ABCD", 150),
    HONEST["a song"],
    "".join(f"Thank you, {name}, for all of your help this year.\n" for name in NAMES),
]


@pytest.mark.parametrize("phrase", EXACT.values(), ids=EXACT)
def test_an_exact_loop_is_placed_and_named(phrase):
    text = BEFORE + phrase * max(3, 800 // len(phrase)) + AFTER
    loop = find_loop(text)
    assert abs(loop.start - len(BEFORE + phrase)) <= 2
    assert len(loop.phrase) == len(phrase)
    assert loop.phrase in phrase * 2
    assert loop.found_at - loop.start <= max(650, 2 * len(phrase))


@pytest.mark.parametrize("repeats", LOOSE.values(), ids=LOOSE)
def test_a_loop_need_not_be_exact(repeats):
    loop = find_loop(BEFORE + repeats + AFTER)
    assert len(BEFORE) < loop.start < loop.found_at < len(BEFORE + repeats)
    assert loop.phrase
    assert loop.phrase in repeats


@pytest.mark.parametrize("text", HONEST.values(), ids=HONEST)
def test_honest_repetition_is_spared(text):
    assert find_loop(BEFORE + text + AFTER) is None


@pytest.mark.parametrize("text", ALL_LOOP.values(), ids=ALL_LOOP)
def test_a_short_text_that_is_all_loop_is_stuck_once_it_has_ended(text):
    detector = LoopDetector()
    assert detector.feed(text) is None
    loop = detector.finish()
    assert 0 < loop.start < len(text) / 2
    assert loop.found_at == len(text)
    assert loop.phrase
    assert loop.phrase in text


@pytest.mark.parametrize("text", SHORT_AND_HONEST, ids=lambda text: text[:12])
def test_a_short_answer_may_repeat_itself(text):
    assert find_loop(text) is None


@pytest.mark.parametrize(
    ("phrase", "laps"),
    [
        ("I am sorry. ", 3),
        ("PROSPERO:\nI am a cause.\n\n", 3),
        ("[0, 0, 0],\n", 11),
        ("-", 120),
        (fresh_words(20) + ".\n\n", 2),
    ],
    ids=["prose", "a play", "data", "a rule", "a long passage"],
)
def test_a_text_that_is_cut_off_inside_an_exact_loop_is_stuck(phrase, laps):
    for extra in range(min(len(phrase), 25)):
        text = BEFORE + phrase * laps + phrase[:extra]
        assert find_loop(text) is None
        loop = find_loop(text, cut_off=True)
        assert abs(loop.start - len(BEFORE + phrase)) <= 2
        assert (len(loop.phrase), loop.found_at) == (len(phrase), len(text))
        assert loop.phrase in phrase * 2


@pytest.mark.parametrize(
    "ending", ["", "No, no, no", "It cost 1,000,000,000", "-" * 80, CHORUS * 2]
)
def test_being_cut_off_does_not_make_a_text_stuck(ending):
    assert find_loop(BEFORE + ending, cut_off=True) is None


def test_a_speech_gets_none_of_the_leniency_of_a_chorus():
    lines = ":\nI am a cause,\nAnd I have been.\n\n"
    assert LoopDetector().feed(("PROSPERO" + lines) * 7).phrase == "PROSPERO" + lines
    assert LoopDetector().feed(("CHORUS" + lines) * 7) is None


def test_whole_speeches_in_any_order_are_stuck_at_the_end():
    speeches = [f"{name.upper()}:\n{fresh_words(5, name)}.\n\n" for name in NAMES[:4]]
    text = "".join(speeches[at] for at in (0, 1, 0, 2, 1, 0, 3, 2, 1, 0))
    assert find_loop(text)
    assert find_loop(text.lower()) is None


def test_an_empty_text_is_not_stuck():
    assert find_loop("", cut_off=True) is None


def test_a_long_passage_is_a_loop_when_said_twice_running():
    passage = fresh_words(25) + ". "
    assert find_loop("Well. " + passage * 2 + "So.").phrase == passage
    assert find_loop("Well. " + passage + "I repeat: " + passage + "So.") is None


CUE_PARTS = ["00:01.500 --> ", "\t"]
PIECES = st.sampled_from([*"ab1 \n.,|=好", "Monday", "12", "x" * 19, "    ", "\n3. ", *CUE_PARTS])
PHRASES = st.lists(PIECES, max_size=30).map("".join) | st.text(max_size=30)
TEXTS = st.builds(lambda a, b, n, c: a + b * n + c, PHRASES, PHRASES, st.integers(0, 90), PHRASES)


def fed(text, sizes, cut_off=False):
    """Feeds chunks of these sizes in turn, and checks that the loop is told as soon as it shows."""
    detector = LoopDetector()
    at = 0
    while at < len(text):
        for size in sizes:
            if loop := detector.feed(text[at : at + size]):
                assert at < loop.found_at <= at + size
                assert detector.feed("More text.") == loop
                return loop
            at += size
    return detector.finish(cut_off)


@given(
    TEXTS | st.sampled_from([*LOOSE.values(), *HONEST.values(), *ALL_LOOP.values()]),
    st.lists(st.integers(0, 40), max_size=5),
    st.booleans(),
)
def test_the_verdict_does_not_depend_on_the_chunks(text, sizes, cut_off):
    loop = find_loop(text, cut_off)
    assert fed(text, [*sizes, 1], cut_off) == loop
    if loop:
        assert 0 < loop.start < loop.found_at
        assert loop.phrase
        assert loop.phrase in text[: loop.found_at]


def test_places_count_from_the_start_of_a_text_longer_than_the_history():
    before = fresh_words(HISTORY // 3) + ". "
    paragraph = fresh_words(500, seed=1) + ".\n\n"
    text = before + paragraph * 3
    loop = find_loop(text)
    assert (loop.start, loop.phrase) == (len(before + paragraph), paragraph)
    assert fed(text, [7, 300]) == loop


def test_memory_does_not_grow_with_the_text():
    detector = LoopDetector()
    tracemalloc.start()
    held = []
    for seed in range(40):
        assert detector.feed(fresh_words(700, seed) + " ") is None
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(held[20:]) < 1.2 * max(held[:20]) < 2_000_000


def test_it_needs_neither_torch_nor_numpy():
    program = (
        "import sys, tokenwheel as tw; assert tw.find_loop('no ' * 99); "
        "assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@needs_shared
def test_the_labelled_answers():
    lines = (SHARED.parent / "files" / "answers.jsonl").read_text("utf-8").splitlines()
    answers = [json.loads(line) for line in lines]
    assert [each["id"] for each in answers if bool(find_loop(each["text"])) != each["stuck"]] == []


@needs_shared
def test_honest_answers_that_are_mostly_numbers_are_spared():
    lines = (SHARED.parent / "files" / "honest-repeats.jsonl").read_text("utf-8").splitlines()
    spared = {each["id"] for each in map(json.loads, lines) if not find_loop(each["response"])}
    assert spared >= {"conversions", "fizzbuzz", "inserts"}
