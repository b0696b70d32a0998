import math
import re
import string
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from playwright.sync_api import expect

import tokenwheel as tw
from browsing import PHONE, PROJECTOR, leaves, settled, written
from support import ListTokenizer, TableNetwork, reciting, table_model
from tokenwheel.measures.loops import find_loop
from tokenwheel.protocol import Model
from tokenwheel.web.page import lesson
from tokenwheel.web.page.export import export_page
from tokenwheel.web.page.routes import Served

# Step → what each of its buttons must say. The figures are worked by hand.
CAT = {
    1: ["75%, 50% and −25%"],
    2: ["20.1, 7.4 and 0.37", "add up to 27.8", "72%, 27% and 1%"],
    3: ["still 72%, 27% and 1%", "With a gap of two points, it is 7.39 times"],
    4: ["“sat” every time", "The wheel landed on", "The counts vary"],
    5: ["from 72% to 88%", "from 1% to 8%", "greedy"],
    6: ["together they hold 7.5%", "72%, 27% and 1%", "91.2% together"],
}


def go_to(page, step):
    page.get_by_label(f"Step {step}", exact=True).click()
    expect(page.locator("#step-title")).to_contain_text(f"{step}. ")


def press(page, button):
    page.locator("#step-buttons button").nth(button).click()
    expect(page.locator("#step-buttons button").nth(button)).to_have_attribute(
        "aria-current", "true"
    )
    expect(page.locator("#step-says")).not_to_be_empty()
    return page.inner_text("#step-says")


@pytest.mark.parametrize("kind", ["served", "exported"])
def test_the_page_opens_on_the_lesson_whose_first_steps_have_the_worked_figures(
    visit, address, exported, kind
):
    page = visit("", address if kind == "served" else exported.as_uri())
    for step, sayings in CAT.items():
        expect(page.locator("#step-title")).to_contain_text(f"{step}. ")
        expect(page.locator("#step-says")).to_be_empty()
        for button, saying in enumerate(sayings):
            assert saying in press(page, button)
        page.click("#step-next")


def test_a_guess_is_judged_only_once_it_is_found_out(visit):
    page = visit("#step=3")
    page.get_by_role("button", name="It grows").click()
    expect(page.locator("#guesses .right")).to_have_count(0)
    expect(page.locator("#step-title")).not_to_contain_text("Only the gaps")
    assert press(page, 0).startswith("That is not what you guessed")
    expect(page.locator("#guesses .right")).to_have_text("It stays the same")
    expect(page.locator("#step-title")).to_have_text("3. Only the gaps matter")


def test_each_step_has_an_address(visit):
    page = visit("#step=5")
    page.click("#step-next")
    page.reload()
    expect(page.locator("#step-title")).to_have_text("6. The long tail")
    page.evaluate("history.back()")
    expect(page.locator("#step-title")).to_have_text("5. Temperature")
    page.click("#step-back")
    expect(page.locator("#step-title")).to_have_text("4. Point or spin")


def test_the_real_models_steps_show_its_own_texts_whatever_the_sliders_say(visit, exported, model):
    page = visit("#step=7&prompt=The&seed=3&temperature=0", exported.as_uri())
    press(page, 1)
    expect(page.locator("#step-says")).to_contain_text("We stop an answer at 24 pieces")
    first = tw.generate(model, "The", seed=3, max_new_tokens=24)[0].text
    assert page.inner_text("#text").replace("↵", "") == f"The{first}"
    press(page, 1)
    expect(leaves(page)).to_have_count(2)
    expect(page.locator("#step-says")).to_contain_text("has given 2 answers")

    go_to(page, 8)
    track = lesson.looping_prompt(model)
    (greedy,) = tw.generate(
        model, track["prompt"], tw.Sampling(temperature=0), max_new_tokens=track["length"]
    )
    assert ("looped on" in press(page, 0)) == bool(find_loop(greedy.text, cut_off=True))
    pieces = page.locator("#step-figure .last .piece").all_text_contents()
    assert "".join(pieces).replace("↵", "").removesuffix(" ∎") == greedy.text
    assert "At temperature 3, the model wrote" in press(page, 2)


def test_no_sentence_claims_what_a_model_does_not_do(visit, serve):
    """This one ends every text at once, reads only the last piece, and is never sure."""
    letters = [bytes([byte]) for byte in range(256)]
    model = table_model(letters, [[0.0] * 256 + [1e-3]] * 257)
    page = visit("#step=8", serve(model))
    assert press(page, 0) == "Greedy ended the text without writing anything."
    expect(page.locator("#guesses .right")).to_have_count(0)
    go_to(page, 9)
    assert press(page, 1) == "The average share was 0.39% in copy 1, and 0.39% in copy 5."
    expect(page.locator("#step-title")).to_have_text("9. Say it again")
    assert "none was switched off" in press(page, 2)
    expect(page.locator("#step-figure")).not_to_contain_text("heads off")
    go_to(page, 10)
    assert "<0.01%. We tried a few such texts, and found none" in press(page, 0)
    expect(page.locator("#step-title")).to_have_text("10. Is a likely word a true one?")
    go_to(page, 11)
    assert "was 0.39% on average, and it was right 0.0% of the time" in press(page, 0)
    expect(page.locator("#guesses .right")).to_have_text("Less often")
    press(page, 1)
    expect(page.locator("#guesses .right")).to_have_text("Less often")


def test_each_answer_of_regenerate_is_counted_and_no_other(visit, serve):
    address = serve(reciting(list("marion")))
    page = visit("#step=7&prompt=mar&seed=3&answer=0.6&answer=1.6&button=1", address)
    says = page.locator("#step-says")
    expect(says).to_have_text("Press Regenerate to get an answer to this prompt.")
    expect(leaves(page)).to_have_count(0)
    press(page, 1)
    expect(says).to_contain_text("given 1 answer to")
    expect(page.locator("#guesses .right")).to_have_count(0)
    press(page, 1)
    page.wait_for_url(re.compile("regenerated=.*regenerated="))
    for each in (page, visit(page.evaluate("location.hash"), address)):
        expect(each.locator("#step-says")).to_contain_text("2 answers to this prompt. They are the")
        expect(each.locator("#step-says")).not_to_contain_text("24 pieces")
        expect(each.locator("#guesses .right")).to_have_text("Not always")

    page.get_by_role("button", name="Start again").click()
    written(page, 0)
    press(page, 1)
    expect(says).to_contain_text("given 1 answer to")
    page.fill("#prompt", "ma")
    expect(says).to_contain_text("Press Regenerate to get")
    page.fill("#prompt", "mar")
    page.click("[data-view=wheel]")
    expect(leaves(page)).to_have_count(3)


def test_a_picked_word_leaves_the_result_in_place(visit):
    page = settled(visit("#step=7&prompt=The&button=0"))
    page.click("#words .best")
    expect(page.locator("#prompt")).not_to_have_value("The")
    expect(page.locator("#step-says")).to_contain_text("A spin adds one piece")


def test_a_model_of_names_is_given_part_of_a_name(visit, serve):
    page = visit("#step=8", serve(reciting(list("marion"))))
    assert press(page, 0).startswith("Greedy wrote 3 pieces before the text ended, and did not")
    expect(page.locator("#step-figure .last .text")).to_have_text("marion ∎")


def test_the_browsers_back_turns_one_step_back_and_keeps_what_was_typed(visit):
    page = settled(visit("#step=6"))
    press(page, 0)
    go_to(page, 7)
    page.fill("#prompt", "My own words")
    press(page, 0)
    text = written(page, 1)
    page.evaluate("history.back()")
    expect(page.locator("#step-says")).to_contain_text("together they hold")
    page.click("#step-next")
    expect(page.locator("#prompt")).to_have_value("My own words")
    assert written(page, 1) == text


def test_a_guess_and_its_result_outlive_leaving_and_a_reload_and_are_in_the_link(visit):
    page = visit("#step=4&seed=3")
    page.get_by_role("button", name="Never").click()
    result = press(page, 2)
    counts = page.inner_text("#step-figure")
    page.wait_for_url(re.compile("button=2"))
    shared = visit(page.evaluate("location.hash"))
    page.click("[data-view=wheel]")
    page.click("#new-seed")
    page.click("[data-view=lesson]")
    go_to(page, 5)
    expect(page.locator("#step-says")).to_be_empty()
    page.reload()
    go_to(page, 4)
    for each in (page, shared):
        expect(each.locator("#step-says")).to_have_text(result)
        expect(each.locator("#guesses [aria-pressed=true]")).to_have_text("Never")
        assert each.inner_text("#step-figure") == counts
    page.get_by_role("button", name="Start again").click()
    expect(page.locator("#step-says")).to_be_empty()
    expect(page.locator("#guesses :is(.right, [aria-pressed=true])")).to_have_count(0)


def test_old_and_odd_links_open_the_step_that_they_name(visit):
    for link, title in {
        "#v=2&view=lesson&step=10&seed=3&prompt=The&end": "10. .*likely word",
        "#step=6).": "6. The long tail",
        "#step=99": "11. How often",
        "#step=4&guess=9&button=9&presses=x&step_seed=-1": "4. Point or spin",
    }.items():
        page = visit(link)
        expect(page.locator("#step-title")).to_have_text(re.compile(title))
        expect(page.get_by_role("alert")).to_be_hidden()


def test_next_is_one_tab_from_the_last_button(visit):
    page = settled(visit("#step=5"))
    buttons = page.locator("#step-buttons button")
    expect(buttons).to_have_text(["Temperature 0.5", "Temperature 2", "Temperature 0"])
    buttons.last.press("Tab")
    expect(page.locator("#step-next")).to_be_focused()


def test_next_takes_the_keyboard_to_the_new_steps_guesses(visit):
    page = settled(visit("#step=7"))
    page.press("#step-next", "Enter")
    expect(page.locator("#step-title")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="No", exact=True)).to_be_focused()


def test_a_cut_is_shown_beside_the_shares_before_it(visit):
    page = visit("#step=6&button=2")
    before = page.locator("#step-figure tbody td:nth-child(2)")
    expect(before).to_have_text(["66.7%", "24.5%", "1.2%", "7.5%"])


def test_a_search_that_runs_to_its_limit_says_so(monkeypatch):
    """The model expects a letter to repeat, and none ever does."""
    monkeypatch.setattr(lesson.manual, "prose", lambda: "abc" * 20)
    assert lesson._calibration(table_model("abc", 5 * np.eye(4)))["limit"] == 100


def test_the_looping_prompt_is_searched_for_once(model, folder, tmp_path, monkeypatch):
    search = Mock(return_value={"prompt": "a", "length": 1, "loops": False})
    monkeypatch.setitem(lesson.PARTS, "loop", search)
    served = Served(model)
    assert served.description["example"] == served.lesson_part("loop")["prompt"] == "a"
    assert search.call_count == 1
    export_page(folder, tmp_path / "page.html")
    assert search.call_count == 2


def test_each_step_explains_the_words_that_it_uses(visit, exported):
    explanations = {
        "piece": "A piece is a word",
        "share": "share is its part of the wheel",
        "favourite": "The favourite is",
        "temperature": "is divided by .*the temperature",
        "prompt": "prompt(, which)? is the",
        "top-p": "Top-k and top-p cut|Top-p keeps",
        "[Hh]eads": "parts called heads",
        "weight": "into a (positive )?weight",
        "greedy": "called greedy|Greedy always takes",
        "[∎↵␣\ufffd]": "∎ ends a text",
    }
    page = settled(visit("", exported.as_uri()))
    for step in range(1, 12):
        go_to(page, step)
        for button in range(page.locator("#step-buttons button").count()):
            press(page, button)
            shown = " ".join(page.inner_text("main").split())
            for word, explanation in explanations.items():
                assert not re.search(word, shown) or re.search(explanation, shown), (step, word)


def test_the_copies_shares_are_the_models(model):
    copies = lesson.repeated_sentence(model)["copies"]
    lead = lesson._own_sentences(model)[0]
    ids = [piece["id"] for piece in copies[0]]
    scores = model.scores(model.encode(lead[-40:]) + ids + ids[:2]).astype(np.float64)
    share = math.exp(scores[ids[2]]) / np.exp(scores).sum()
    assert copies[1][2]["plain_share"] == pytest.approx(share, rel=1e-3)


@pytest.mark.parametrize("kind", ["served", "exported"])
def test_without_its_copying_heads_a_repeat_no_longer_feeds_itself(visit, serve, cli, kind):
    if kind == "served":
        page = visit("#step=9", serve(tw.load("storyteller")))
    else:
        assert cli("export", "storyteller", "--page", "a.html").status == 0
        page = visit("#step=9", Path("a.html").absolute().as_uri())
    page.get_by_role("button", name="It falls").click()
    says = press(page, 2)
    assert "switched off the 3 heads" in says
    intact, without, control = map(float, re.findall(r"([\d.]+)%", says))
    assert without < 30 and min(intact, control) > 60
    expect(page.locator("#step-figure .share").last).to_have_text(f"{without}%")
    expect(page.locator("#guesses :is([aria-pressed=true], .right)")).to_have_text(
        ["It falls", "It rises"]
    )


def test_a_temperature_mends_a_model_that_is_three_times_too_sure(monkeypatch):
    rng = np.random.default_rng(0)
    letters = string.ascii_lowercase[:6]
    honest = 1.5 * rng.standard_normal((7, 7))
    honest[:, -1] = -30
    odds = np.exp(honest) / np.exp(honest).sum(axis=1, keepdims=True)
    ids = [0]
    for _ in range(lesson.MAX_CASES):
        ids.append(rng.choice(7, p=odds[ids[-1]]))
    monkeypatch.setattr(lesson.manual, "prose", lambda: "".join(letters[id_] for id_ in ids))
    found = lesson._calibration(
        Model("sure", TableNetwork(3 * honest, context=512), ListTokenizer(letters))
    )
    assert found["temperature"] == pytest.approx(3, rel=0.1)
    assert found["limit"] is None
    assert found["all"]["said"] > found["all"]["right"] + 0.15
    assert found["all"]["mended"] == pytest.approx(found["all"]["right"], abs=0.04)
    assert sum(group["cases"] for group in found["groups"]) == found["all"]["cases"]


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 720}, PROJECTOR, PHONE])
def test_every_step_fits_the_screen_and_its_buttons_stay_put(visit, exported, viewport):
    page = settled(visit("", exported.as_uri(), viewport=viewport))
    overflowing = """[...document.querySelectorAll("html, #asking, #trying, #step-figure")]
        .filter(box => box.scrollWidth > box.clientWidth + 1
            || (innerWidth > 1000 && box.scrollHeight > box.clientHeight + 1))
        .map(box => box.id || box.tagName)"""
    onward = page.locator("#step-next").bounding_box()
    for step in range(1, 12):
        go_to(page, step)
        buttons = page.locator("#step-buttons")
        place = buttons.bounding_box()
        for button in range(buttons.locator("button").count()):
            press(page, button)
            assert page.evaluate(overflowing) == [], (step, button)
            assert buttons.bounding_box() == pytest.approx(place, abs=1)
        assert page.locator("#step-next").bounding_box() == pytest.approx(onward, abs=1)


@pytest.mark.parametrize("viewport", [PHONE, {"width": 375, "height": 667}])
def test_a_phones_buttons_do_not_cover_the_real_wheel(visit, viewport):
    page = settled(visit("#step=7", viewport=viewport))
    wheel = page.locator("#wheel").bounding_box()
    assert wheel["height"] > 140
    assert wheel["y"] + wheel["height"] < page.locator("#trying").bounding_box()["y"]
