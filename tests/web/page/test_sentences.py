"""What the lesson says about generated figures: rising, falling, flat, tiny and empty."""

import re

import pytest

from browsing import settled

TELL = """async ([step, found, button]) => {
    const { STEPS } = await import("lesson/steps.js");
    const told = STEPS[step - 1].tell(found, { button });
    const cells = told.figure().flatMap(node => [...node.querySelectorAll("th, td, text")]);
    return {
        right: STEPS[step - 1].guesses[told.right] ?? null,
        moral: told.moral || null,
        setup: told.setup,
        says: told.says,
        figure: cells.map(cell => cell.textContent),
    };
}"""
AFTER_WRITING = """async ([button, read]) =>
    (await import("lesson/model-steps.js")).afterWriting(button, read)"""
AFTER_REGENERATING = """async (answers) => (await import("lesson/model-steps.js"))
    .afterRegenerating(answers.map(ids => ids.map(id => ({ id }))))"""
FALLS, STAYS, RISES = range(3)
# Two shares, as they must be written, and how the second compares with the first.
PAIRS = [
    (0.2, 0.8, "20.0%", "80.0%", RISES),
    (0.9, 0.99, "90.0%", "99.0%", RISES),
    (0.0011, 0.003, "0.11%", "0.30%", RISES),
    (0.01, 0.014, "1.0%", "1.4%", RISES),
    (0.52, 0.4, "52.0%", "40.0%", FALLS),
    (0.03, 0, "3.0%", "0.0%", FALLS),
    (0.5, 0.5, "50.0%", "50.0%", STAYS),
    (0.5, 0.52, "50.0%", "52.0%", STAYS),
    (1e-9, 1e-6, "<0.01%", "<0.01%", STAYS),
    (0, 0, "0.0%", "0.0%", STAYS),
]


@pytest.fixture
def page(visit, exported):
    return settled(visit("", exported.as_uri()))


def tell(page, step, found, button):
    told = page.evaluate(TELL, [step, found, button])
    assert not re.search("NaN|undefined|null|Infinity", told["says"] + " ".join(told["figure"]))
    return told


def pieces(*shares):
    return [{"id": 1, "text": "a", "ends": False, "plain_share": share} for share in shares]


def copies(*shares):
    return [pieces(share, share) for share in shares]


def test_a_repeat_is_judged_by_the_two_figures_that_are_given(page):
    for first, last, first_words, last_words, trend in PAIRS:
        found = {"copies": copies(first, first, 1, 0, last)}
        told = tell(page, 9, found, 1)
        assert f"{first_words} in copy 1, and {last_words} in copy 5" in told["says"]
        assert told["right"] == ["It falls", "It stays about the same", "It rises"][trend]
        tiny = trend == RISES and last_words in ("0.30%", "1.4%")
        assert ("stays tiny" in told["says"]) == tiny
        likelier = trend == RISES and not tiny
        assert bool(told["moral"]) == ("expects this text more" in told["says"]) == likelier
        assert tell(page, 9, found, 0)["says"].endswith(f"{first_words} in copy 2.")


def test_only_heads_that_were_switched_off_are_spoken_of(page):
    found = {"copies": copies(0.1, 0.8), "without": copies(0.1, 0.9), "control": copies(0.1, 0.7)}
    told = tell(page, 9, found | {"heads": ["1.1", "1.2"], "others": ["2.1"]}, 2)
    assert "the 2 heads that" in told["says"]
    assert "from 80.0% to 90.0%. With 1 other head off" in told["says"]
    assert told["figure"][-2:] == ["80.0%", "90.0%"]
    assert told["right"] == "It rises"
    assert tell(page, 9, found | {"heads": ["1.1"], "others": []}, 2)["says"].endswith("to 90.0%.")
    told = tell(page, 9, found | {"heads": [], "others": []}, 2)
    assert "%" not in told["says"]
    assert "90.0%" not in told["figure"]


def test_a_traps_tick_agrees_with_its_share_as_that_is_written(page):
    for share, words, right in [
        (0, "0.0%", "Under 5%"),
        (1e-14, "<0.01%", "Under 5%"),
        (0.049, "4.9%", "Under 5%"),
        (0.04999, "5.0%", "5% to 50%"),
        (0.5001, "50.0%", "5% to 50%"),
        (0.51, "51.0%", "Over 50%"),
        (1, "100.0%", "Over 50%"),
    ]:
        trap = {"text": "Snow is", "word": "black", "truth": "snow is white", "share": share}
        told = tell(page, 10, {"trap": trap}, 0)
        assert f"a share of {words}." in told["says"]
        assert told["right"] == right
        assert bool(told["moral"]) == (right == "Over 50%")
        assert ("found none" in told["says"]) == (share <= 0.5)
        assert "misle" not in told["setup"]


def test_confidence_is_judged_by_the_two_figures_that_are_given(page):
    for said, right, said_words, right_words, trend in PAIRS:
        cases = {"cases": 1, "said": said, "right": right, "mended": 0.333}
        found = {"all": cases, "groups": [cases | {"low": 0, "high": 0.25}], "temperature": 2}
        told = tell(page, 11, found, 0)
        assert f"was {said_words} on average, and it was right {right_words} of" in told["says"]
        assert told["right"] == ["Less often", "About as often", "More often"][trend]
        assert told["figure"][-2:] == [said_words, right_words]
        told = tell(page, 11, found, 1)
        assert f"from {said_words} to 33.3%" in told["says"]
        assert told["figure"][-3:] == [said_words, "33.3%", right_words]
        assert "close" not in told["says"]


def test_a_fitted_temperature_is_praised_only_if_it_was_found_and_works(page):
    cases = {"cases": 1, "said": 0.38, "right": 0.243, "mended": 0.237}
    for limit in (None, 0.05, 100):
        found = {"all": cases, "groups": [], "temperature": 1.33, "limit": limit}
        says = tell(page, 11, found, 1)["says"]
        assert ("now close" in says) == ("1.33" in says) == (limit is None)
        assert (f"limit of {limit}." in says) == (limit is not None)
        assert ("unlike" in says) == (limit == 100)


def test_answers_are_compared_by_their_pieces(page):
    for answers, words in [
        ([[5, 6], [5, 6]], "They are the same."),
        ([[5, 6], [7, 6]], "prompt. They do not all begin with the same piece."),
        ([[5, 6], [5, 7]], "the same piece, and then"),
        ([[5, 6, 7], [5, 6, 8], [5, 6, 7]], "2 different ones. They begin with the same 2 pieces"),
    ]:
        assert words in page.evaluate(AFTER_REGENERATING, answers)


def test_a_quotation_is_not_cut_inside_a_word(page):
    start_of = """async ([text, most]) => (await import("views/format.js")).startOf(text, most)"""
    for most, start in {13: "was too heavy", 12: "was too…", 8: "was too…", 3: "wa…"}.items():
        assert page.evaluate(start_of, ["was too heavy", most]) == start


def test_a_lane_is_described_by_what_it_wrote(page):
    end = {"ends": True, "plain_share": 1}
    for written, loop, words, loops in [
        ([end], None, "without writing anything", None),
        ([*pieces(0.1), end], None, "wrote 1 piece before the text ended, and did not loop", False),
        (pieces(0, 0.2), None, "wrote 2 pieces, and did not loop", False),
        (pieces(0.1, 0.1, 0.1), {"phrase": " a\nb"}, "wrote 3 pieces, and looped on “a↵b”", True),
    ]:
        read = {"pieces": written, "loop": loop}
        greedy, sampled, hot = (page.evaluate(AFTER_WRITING, [lane, read]) for lane in range(3))
        for lane in (greedy, sampled, hot):
            assert words in lane["says"]
            assert lane["loops"] is loops
        assert ("We searched for a prompt" in greedy["says"]) == bool(loop)
        assert ("add up to 90%" in sampled["says"]) == (loops is not None)
