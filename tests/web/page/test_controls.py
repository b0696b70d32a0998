"""Each control does what it says, stays where it is, and is offered only where it acts."""

import re

import pytest
from playwright.sync_api import expect

from browsing import LINK, PHONE, PROJECTOR, PROMPT, generated, leaves, settled, written
from support import reciting, table_model


def test_the_favourite_is_taken_after_the_penalties_which_the_table_names(visit, serve):
    model = table_model(["a", "b"], [[2.0, 1.0, -9.0]] * 3)
    page = visit("#prompt=b&ids=0&seed=3&temperature=0&presence_penalty=1.5", serve(model))
    expect(page.locator("#shares tr.cut").first).to_contain_text("−1.50 by presence-penalty")
    page.click("#favourite")
    assert written(page, 2) == "ab"


def test_a_typed_seed_is_never_replaced(visit, model):
    page = visit()
    page.fill("#seed", "7")
    for temperature in (1, 0.5):
        page.fill("#temperature", str(temperature))
        page.click("#again")
        expected = generated(model, 24, seed=7, temperature=temperature)
        expect(page.locator("#text > span").last).to_have_text(expected.replace("\n", "↵\n"))
        written(page, 24)
    page.reload()
    page.click("#again")
    page.click("#clear")
    expect(page.locator("#seed")).to_have_value("7")
    expect(page.locator("#seed-note")).to_contain_text("Your seed stays")


def test_a_drawn_seed_stays_while_the_settings_change(visit, model):
    page = visit()
    page.click("#spin")
    written(page, 1)
    page.click("#back")
    page.fill("#temperature", "2")
    page.click("#spin")
    assert written(page, 1) == generated(model, 1, temperature=2)
    expect(page.locator("#seed")).to_have_value("3")


@pytest.mark.parametrize("button", ["#spin", "#shares button"])
def test_a_piece_that_was_announced_outlives_the_next_press(visit, button):
    page = settled(visit())
    page.evaluate(
        """async (button) => {
            const announced = new Promise((resolve) => {
                const outcome = document.querySelector("#outcome");
                new MutationObserver(resolve).observe(outcome, { childList: true });
            });
            document.querySelector(button).click();
            await announced;
            document.querySelector("#hundred").click();
        }""",
        button,
    )
    expect(page.locator("#shares .spins").first).to_be_visible()
    assert settled(page).locator("#text .piece").count() >= 1


def test_a_slow_click_on_the_tree_counts_during_a_run(visit, model):
    page = settled(visit(LINK + "&answer=300.301&ids=303", viewport={"width": 1280, "height": 999}))
    leaves(page).first.hover()
    page.press("#run", "Enter")
    page.mouse.down()
    later = page.locator("#text .piece").count() + 2
    expect(page.locator("#text .piece").nth(later)).to_be_attached()
    page.mouse.up()
    assert written(page, 2) == model.decode([300, 301])


def test_pause_stops_a_lane_that_is_being_rewritten(visit, unreliable):
    page = visit(LINK + "&view=race&raced=12", unreliable.address)
    written(page, 12, "#lane-sampled")
    unreliable.held.add("wheel")
    page.click("#race-run")
    page.fill("#top_k", "5")
    page.get_by_role("button", name="Pause").click()
    unreliable.held.clear()
    assert settled(page).locator("#lane-sampled .piece").count() <= 1
    page.click("#race-run")
    expect(page.locator("#lane-sampled .piece").nth(13)).to_be_attached()


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 900}, PHONE])
def test_no_control_moves_with_what_is_shown(visit, viewport):
    ids = ".".join(["300.301.302"] * 40)
    page = settled(visit(f"{LINK}&ids={ids}", viewport=viewport))
    places = """[...document.querySelectorAll("#turning button, #sliders input")]
        .map(control => control.getBoundingClientRect()).map(({ x, y }) => [x, y])"""
    before = page.evaluate(places)
    page.locator("#text .piece").nth(1).dispatch_event("click")
    page.fill("#top_k", "3")
    page.evaluate("scrollTo(0, 0)")  # the test's own filling may have scrolled
    assert settled(page).evaluate(places) == before
    page.click("#spin")
    written(page, 2)
    page.locator("#text .piece").nth(1).dispatch_event("click")
    expect(page.locator("#wheel-note")).to_contain_text("This wheel had")
    assert settled(page).evaluate(places) == before


def test_typing_goes_on_after_a_picked_word_which_is_then_whole(visit, serve):
    pieces = ["my", " lord", "s", " is", " ", "x"]
    table = [[-20.0] * 7 for _ in range(7)]
    for last, following, score in [(0, 1, 0), (1, 2, -1), (1, 3, 0), (2, 3, 0), (3, 4, 0)]:
        table[last][following] = score
    page = settled(visit("#prompt=my+lord", serve(table_model(pieces, table))))
    expect(page.locator("#words")).to_contain_text("lords")
    page.fill("#prompt", "my")
    settled(page).get_by_role("button", name="lord", exact=True).click()
    expect(page.locator("#prompt")).to_have_value("my lord")
    expect(page.locator("#words .best")).to_have_text("is")
    expect(settled(page).locator("#words")).not_to_contain_text("lords")
    page.keyboard.type(" x")
    expect(page.locator("#prompt")).to_have_value("my lord x")


@pytest.mark.parametrize("way", ["by keyboard", "after a slider", "after some text"])
def test_a_picked_word_outlives_the_next_letter(visit, model, way):
    ids = model.encode(" the") if way == "after some text" else []
    page = settled(visit(f"{LINK}&ids={'.'.join(map(str, ids))}"))
    if way == "after a slider":
        page.press("#top_k", "ArrowRight")
    best = settled(page).locator("#words .best")
    word = best.inner_text()
    best.press("Enter") if way == "by keyboard" else best.click()
    page.keyboard.type("!")
    expect(page.locator("#text")).to_contain_text(f"{word}!")
    assert page.input_value("#prompt").startswith(PROMPT + model.decode(ids))


@pytest.mark.parametrize("viewport", [PROJECTOR, {"width": 1280, "height": 800}, PHONE])
def test_the_counts_of_a_hundred_spins_stay_in_their_card(visit, serve, viewport):
    pieces = [f" extraordinarily{n}" for n in range(1200)]
    model = table_model(pieces, [[-n / 2 for n in range(1201)]] * 1201)
    page = visit("#prompt=&top_p=0.9&temperature=0.8&tail=50000", serve(model), viewport=viewport)
    for view, button, card in [
        ("wheel", "#hundred", "#listing"),
        ("softmax", "#typed-hundred", "#working"),
    ]:
        page.click(f"[data-view={view}]")
        page.click(button)
        expect(page.locator(f"{card} .spins").first).to_be_visible()
        assert page.locator(card).evaluate("card => card.scrollWidth <= card.clientWidth")


def test_a_phone_brings_the_counts_out_from_under_the_sliders(visit):
    page = settled(visit(viewport=PHONE))
    expect(page.locator(".key .by-hand")).to_be_visible()
    page.click("#hundred")
    last = page.locator("#shares .spins").last.bounding_box()
    assert last["y"] + last["height"] <= page.locator("#settings").bounding_box()["y"]


def test_a_projector_shows_all_that_is_said_about_a_chosen_piece(visit):
    page = settled(visit(LINK + "&temperature=0&top_k=40&top_p=0.9", viewport=PROJECTOR))
    page.locator("#shares button").nth(1).click()
    page.click("#text .piece")
    expect(page.locator("#wheel-title")).to_have_text("Piece 1 was chosen by hand")
    assert page.locator("#wheel-title").evaluate("title => title.scrollWidth <= title.clientWidth")
    assert page.locator("#turning").evaluate("card => card.scrollHeight <= card.clientHeight")


def test_each_sliders_label_has_the_letter_that_its_help_uses(visit):
    labels = visit().locator("#sliders label")
    expect(labels).to_have_text(["Temperature (T)", "Top-k (K)", "Top-p (P)", "Min-p (P)"])


def test_a_phone_shows_the_seed_and_what_is_wrong_with_it(visit):
    page = settled(visit(viewport=PHONE))
    expect(page.locator("#seed")).to_be_in_viewport()
    page.fill("#seed", "x")
    expect(page.locator("#seed-note")).to_be_in_viewport()


def test_the_heads_titles_stay_while_their_rows_scroll(visit):
    page = settled(visit(LINK + "&view=attention"))
    page.locator(".tall").evaluate("box => box.style.height = '5rem'")  # it has only four heads
    page.locator("#heads button").last.click()
    assert page.locator(".tall").evaluate("box => box.scrollTop") > 0
    expect(page.locator("#heads thead th").last).to_be_in_viewport(ratio=0.9)


def test_nothing_is_offered_after_the_end_of_a_text(visit, serve):
    page = visit("#prompt=one&ids=1.2&seed=3", serve(reciting(["one", " two"])))
    expect(page.locator("#wheel-title")).to_have_text("The text has ended")
    expect(page.locator("#shares button, #wheel .disc *")).to_have_count(0)
    page.click("#back")
    expect(page.locator("#shares button").first).to_contain_text("<end of text>")


def test_each_view_offers_only_what_acts_in_it(visit):
    page = visit(LINK + "&temperature=0&presence_penalty=1")
    page.click("#again")
    written(page, 24)
    expect(page.locator("#again")).to_be_disabled()
    page.fill("#temperature", "1")
    expect(page.locator("#again")).to_be_enabled()
    page.click("summary")
    page.click("[data-view=softmax]")
    expect(page.locator("#typical_p")).to_be_visible()
    expect(page.locator("#presence_penalty")).to_be_hidden()
    expect(page.locator("#steps thead")).not_to_contain_text("after cuts")
    page.click("[data-view=race]")
    for prompt, note in [("The ", re.compile("ends in a space")), ("The", "")]:
        page.fill("#prompt", prompt)
        expect(page.locator("#prompt-note")).to_have_text(note)
    page.click("[data-view=attention]")
    expect(page.locator("#hundred")).to_be_hidden()


def test_a_phone_has_the_heads_beside_their_text_and_no_error_over_the_tabs(visit):
    page = settled(visit(LINK + "&view=attention&top_p=7", viewport=PHONE))
    for part in ("#text", "#heads tbody tr >> nth=2"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] < page.locator("#settings").bounding_box()["y"]
    tabs = page.locator("header nav").bounding_box()
    assert page.get_by_role("alert").bounding_box()["y"] > tabs["y"] + tabs["height"]
