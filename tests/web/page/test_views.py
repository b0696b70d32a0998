import dataclasses
import re

import httpx
import pytest
from playwright.sync_api import expect

import tokenwheel as tw
from browsing import LINK, PHONE, PROMPT, generated, hold_spins, leaves, settled, written
from support import reciting, table_model
from tokenwheel.decoding.rules.sampling import LESSON, Sampling, Slider
from tokenwheel.settings import Flag


def test_the_table_is_the_wheel_and_sliders_reshape_it(visit, model):
    page, shares = visit(), next(tw.stream(model, PROMPT)).shares
    rows = page.locator("#shares tbody tr")
    expect(rows.first).to_contain_text(f"{shares.max():.1%}")
    expect(rows.last).to_contain_text("1,014 more")
    page.locator("#top_k").fill("3")
    expect(rows.last).to_contain_text("1,014 more cut")
    expect(page.locator("#shares tr.cut:not(.group)")).to_have_count(7)
    expect(page.locator("#wheel .disc path")).to_have_count(3)
    page.locator("#top_p").fill("0")
    causes = ["100.0%", *["cut by top-p"] * 2, *["cut by top-k"] * 8]
    expect(page.locator("#shares .share")).to_have_text(causes)
    page.click("#hundred")
    counts = page.locator("#shares .spins")
    expect(counts).to_have_count(11)
    assert sum(map(int, counts.all_text_contents()[:3])) == 100


def test_spins_give_the_command_lines_text_and_a_link_replays_it(visit, model):
    page = visit(LINK + "&top_p=0.9")
    for _ in range(4):
        page.click("#spin")
    assert written(page, 4) == generated(model, 4, top_p=0.9)
    page.wait_for_url(re.compile(r"ids=(\d+\.){3}\d+"))
    replayed = visit("#" + page.url.partition("#")[2])
    replayed.click("#spin")
    assert written(replayed, 5) == generated(model, 5, top_p=0.9)


def test_the_pointer_stops_where_the_draw_fell(visit, address):
    body = {"prompt": PROMPT, "seed": 3, "settings": {"top_k": 5}}
    wheel = httpx.post(address + "api/wheel", json=body).json()
    page = visit(LINK + "&top_k=5", motion=True)
    expect(page.locator("#wheel .disc path")).to_have_count(5)
    hold_spins(page)
    under_pointer = page.evaluate(
        """async () => {
            document.querySelector("#spin").click();
            while (!document.getAnimations().length) await new Promise(requestAnimationFrame);
            await document.getAnimations()[0].finished;
            const toScreen = document.querySelector("#wheel").getScreenCTM();
            const { x, y } = new DOMPoint(0, -90).matrixTransform(toScreen);
            const sector = document.elementsFromPoint(x, y).find((e) => e.matches(".disc path"));
            return [...document.querySelectorAll("#wheel .disc path")].indexOf(sector);
        }"""
    )
    assert wheel["segments"][under_pointer]["id"] == wheel["draw"]["id"]


def test_by_keyboard_a_piece_is_selected_and_another_branches_there(visit):
    page = visit()
    for _ in range(3):
        page.press("#favourite", "Enter")
    first = written(page, 3)
    page.locator("#text .piece").last.press("ArrowLeft")
    expect(page.locator("#wheel-title")).to_have_text("The wheel that gave piece 2")
    expect(page.locator("#shares tbody tr").first).to_have_class(re.compile("chosen"))
    page.locator("#shares button").nth(1).press("Enter")
    assert not first.startswith(written(page, 2))
    forks = page.locator("#tree ul ul > li > button")
    expect(forks).to_have_count(2)
    forks.first.press("Enter")
    assert written(page, 3) == first


def test_regenerated_answers_form_a_tree_and_run_pauses(visit):
    page = visit()
    for answers in (1, 2):
        page.click("#again")
        expect(page.locator("#tree li:not(:has(li))")).to_have_count(answers)
        written(page, 24)
    page.click("#run")
    expect(page.locator("#text .piece").nth(27)).to_be_attached()
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#words button")).to_have_count(3)  # offered again once it has stopped
    assert page.locator("#text .piece").count() < 300


def test_the_tree_shows_a_branchs_leading_space(visit, serve):
    model = table_model(["It", " was", "was", " a"], [[0.0] * 5] * 5)
    page = visit("#prompt=It&answer=1.3&answer=2.3&seed=3", serve(model))
    expect(leaves(page)).to_have_text(["␣was a", "was a"])


def test_the_best_word_is_in_the_middle_and_is_appended_whole(visit, serve):
    pieces = ["It", " is", " was", " se", "ems", "."]
    table = [[-20.0] * 7 for _ in range(7)]
    table[0][1:4] = [2, 1, 0]
    for last, following in [(1, 5), (2, 5), (3, 4), (4, 5)]:
        table[last][following] = 0
    page = visit("#prompt=It", serve(table_model(pieces, table)))
    expect(page.locator("#words button")).to_have_text(["was", "is", "seems"])
    page.locator("#words button").nth(2).click()
    expect(page.locator("#text")).to_have_text("It seems")


def test_greedy_and_sampling_side_by_side(visit, model):
    page = visit(LINK + "&view=race&raced=59&temperature=1.2")
    written(page, 59, "#lane-sampled")
    page.click("#race-step")
    assert written(page, 60, "#lane-greedy") == generated(model, 60, temperature=0)
    assert written(page, 60, "#lane-sampled") == generated(model, 60, temperature=1.2)


def test_each_lane_shows_its_own_repeats(visit, serve):
    """Greedy says one word for ever, and top-k 1 with a penalty never says a word twice."""
    model = table_model([f" w{n}" for n in range(9)], [[-n / 10 for n in range(9)] + [-99]] * 10)
    page = visit("#view=race&prompt=&raced=8&top_k=1&presence_penalty=2", serve(model))
    written(page, 8, "#lane-sampled")
    expect(page.locator("#lane-greedy .repeated").first).to_be_visible()
    expect(page.locator("#lane-sampled .figures")).to_contain_text(" 0.0% of phrases")


def test_typed_scores_and_adding_to_them(visit):
    page = visit("#view=softmax")
    expect(page.locator("#steps tbody tr").first).to_contain_text("20.09")
    page.locator("#shift").fill("10")
    expect(page.locator("#steps tbody tr").first).to_contain_text("13")
    expect(page.locator("#steps .share")).to_have_text(["72.1%", "26.5%", "1.3%"])
    page.fill("#scores", "sat -9.9")
    expect(page.locator("#steps tbody td").first).to_have_text("0.1")
    page.fill("#scores", "sat three")
    expect(page.get_by_role("alert")).to_contain_text("sat three")


def test_the_tail_is_a_row_that_a_cut_removes_and_a_link_keeps(visit):
    page = visit("#view=softmax")
    page.fill("#tail", "50000")
    shares = page.locator("#steps .share")
    expect(shares).to_have_text(["66.7%", "24.5%", "1.2%", "7.5%"])
    page.fill("#top_k", "40")
    page.reload()
    expect(page.locator("#steps tbody tr").last).to_contain_text("37 not cut")
    page.click("#reset")
    page.fill("#top_p", "0.9")
    expect(shares).to_have_text(["73.1%", "26.9%", "cut by top-p", "cut by top-p"])


def test_the_caption_and_the_tails_weight_agree_with_the_table(visit):
    page = visit("#view=softmax&temperature=0.5&tail=50000&top_k=9")
    expect(page.locator("#typed-note")).to_contain_text("to the power of the score ÷ 0.5")
    weights = page.locator("#steps tbody td:nth-child(4)")
    expect(weights).to_have_text(["403.4", "54.6", "0.1353", re.compile(r"1.03\s.\s10⁻⁴in total")])
    expect(page.locator("#typed-wheel .disc path")).to_have_count(3)  # the tail's is too thin


def test_end_of_text_is_one_sign_that_is_not_counted_and_greedy_takes_it(visit, serve):
    model = dataclasses.replace(reciting(list("marion")), short_documents=True)
    page = settled(visit("#prompt=mari&temperature=0", serve(model)))
    expect(page.locator("#text .given.ends")).to_be_hidden()
    assert page.locator("#text .given.ends").count() == 1
    page.click("#spin")
    expect(page.locator("#outcome")).to_contain_text("Took “o”")
    page.click("#spin")
    expect(page.locator("#wheel text")).to_contain_text("∎")
    page.click("#spin")
    assert written(page, 3) == "on ∎"
    expect(page.locator("#figures")).to_have_text("2 pieces")


def test_the_race_starts_from_a_prompt_that_loops_and_says_so(visit, serve):
    page = visit("#view=race&raced=100", serve(tw.load("storyteller")))
    expect(page.locator("#lane-greedy .figures")).to_contain_text("looped on")
    expect(page.locator("#prompt-note")).to_contain_text("picked because greedy loops")
    page.fill("#prompt", "Mine")
    expect(page.locator("#prompt-note")).to_be_empty()
    page = settled(visit("#view=race", serve(reciting(list("marion")))))
    expect(page.locator("#prompt-note")).to_be_empty()


def test_the_race_has_settings_of_its_own(visit, model):
    page = visit(LINK + "&min_p=0.01")
    page.click("[data-view=race]")
    for _ in range(3):
        page.click("#race-step")
    assert written(page, 3, "#lane-sampled") == generated(model, 3, temperature=0.8, top_p=0.9)
    page.fill("#top_k", "5")
    page.reload()
    page.click("[data-view=softmax]")
    expect(page.locator("#steps .share")).to_have_text(["72.1%", "26.5%", "1.3%"])
    expect(page.locator("#min_p-value")).to_have_text("0.01")
    page.reload()
    page.click("[data-view=race]")
    title = page.locator("#lane-sampled h3")
    expect(title).to_have_text("Sampled: temperature 0.8, top-k 5, top-p 0.9")

    page = visit("#view=race")
    expect(page.locator("#lane-sampled h3")).to_have_text("Sampled: temperature 0.8, top-p 0.9")
    page.click("#reset")
    page.reload()
    expect(page.locator("#lane-sampled h3")).to_have_text("Sampled: every setting off")


def test_markup_stays_text(visit, serve):
    tag = "<img src=x onerror=alert(1)>"
    page = visit("#prompt=", serve(reciting([tag, "<b>bold</b>"])))
    page.fill("#prompt", tag)
    page.click("#run")
    expect(page.locator("#outcome")).to_have_text("The text ends here.")
    expect(page.locator("#text")).to_have_text(f"{tag}<b>bold</b> ∎")
    expect(page.locator("main img, main b")).to_have_count(0)


def test_spinning_at_one_place_again_is_a_fresh_draw(visit):
    page = visit(LINK + "&temperature=3")
    page.click("#spin")
    written(page, 1)
    expect(page.locator("#seed")).to_have_value("3")
    page.click("#back")
    written(page, 0)
    page.click("#spin")
    written(page, 1)
    expect(page.locator("#seed")).not_to_have_value("3")


def test_the_controls_are_the_sliders_of_the_rules(visit):
    page = settled(visit())
    shown = page.locator("#settings input[type=range]").evaluate_all(
        "inputs => inputs.map(i => [i.id, +i.min, +i.max, +i.step, !i.closest('#more')])"
    )
    flags = Sampling.marked_with(Flag)
    assert shown == [
        [name, slider.low, slider.high, slider.step, flags[name].group == LESSON]
        for name, slider in Sampling.marked_with(Slider).items()
    ]


def test_a_penalty_behind_more_shapes_the_text(visit, serve):
    model = table_model("abc", [[3.0, 2.0, 1.0, 0.0]] * 4)
    page = visit("#prompt=a&temperature=0", serve(model))
    page.click("summary")
    page.fill("#no_repeat_ngram_size", "1")
    expect(page.locator("summary")).to_contain_text("(1 on)")
    page.click("#again")
    assert written(page, 3) == "bc ∎"


def test_the_prompt_is_shown_in_its_pieces(visit, model):
    page = settled(visit("#prompt=Unquestionably+so"))
    pieces = [model.decode([id_]) for id_ in model.encode("Unquestionably so")]
    assert page.locator("#text .given").all_text_contents() == pieces


def test_a_word_that_respells_the_prompt_is_typed_there(visit, serve):
    pieces = ["my", " l", "o", "r", " lord", "y", "."]
    table = [[-20.0] * 8 for _ in range(8)]
    for last, following in [(0, 4), (1, 2), (2, 3), (3, 5), (4, 6), (5, 6)]:
        table[last][following] = 0
    page = settled(visit("#prompt=my+lor", serve(table_model(pieces, table))))
    expect(page.locator("#words .best")).to_have_text("lord")
    page.click("#words .best")
    expect(page.locator("#prompt")).to_have_value("my lord")


def test_attention_shades_the_pieces_that_a_head_looks_at(visit, address):
    body = {"prompt": PROMPT, "written": [300, 301, 300], "head": 1}
    answer = httpx.post(address + "api/attention", json=body, timeout=60).json()
    page = visit(LINK + "&view=attention&ids=300.301.300")
    page.locator("#heads button", has_text="1.2").click()
    expect(page.locator("#heads tr.chosen")).to_contain_text("1.2")
    shades = (
        settled(page)
        .locator("#text .attended")
        .evaluate_all("spans => spans.map(span => span.style.getPropertyValue('--share') ** 2)")
    )
    assert shades == pytest.approx(answer["weights"], abs=1e-5)
    page.locator("#text .piece").first.click()
    expect(page.locator("#text .unseen")).to_have_count(3)


def test_typed_scores_are_read_as_meant_or_refused(visit):
    page = visit("#view=softmax")
    cells = page.locator("#steps tbody :is(th, td:nth-child(2))")
    for typed, read in {
        "sat 3,slept 2": ["sat", "3", "slept", "2"],
        "a=1; b: −2.5,\n, 4\n- 1": ["a", "1", "b", "−2.5", ",", "4", "-", "1"],
        "sat 3，flew —1": ["sat", "3", "flew", "−1"],
        '"well," 1, B52 2': ["well,", "1", "B52", "2"],
        "a 1000.5\nb 1000.4": ["a", "1000.5", "b", "1000.4"],
        '"route 66" 3, New York 2': ["route 66", "3", "New York", "2"],
    }.items():
        page.fill("#scores", typed)
        expect(cells).to_have_text(read)
    for typed, cause in {
        "flew - 1": "sign apart",
        "sat 1 000": "two numbers",
        "sat 2,5": "comma",
        "sat 3 slept 2": "two numbers",
        "sat=3 slept=2": "one piece a line, or put commas between",
        "3 2 1": "one piece a line, or put commas between",
        "sat 3, slept , flew -1": "comma with no score",
        "sat 3, slept two, flew -1": "comma with no score",
        "sat 2,5 slept 1": "comma in its score",
        "sat ３ slept 2": "two numbers",
        "sat —3 slept 2": "two numbers",
        '"sat" , "slept" 2': "comma with no score",
        "sat 1e999": "too large",
        "a 1\na 2": "twice",
        "\n".join(f"p{n} 1" for n in range(51)): "at most 50",
    }.items():
        page.fill("#scores", typed)
        expect(page.get_by_role("alert")).to_contain_text(cause)
        expect(page.locator("#steps")).to_have_attribute("aria-busy", "true")


def test_a_phone_has_everything_within_reach(visit):
    forks = "".join(f"&answer={'300.' * depth}301.302" for depth in range(12))
    link = f"{LINK}&ids=300.11.13&raced=5&top_k=4&no_repeat_ngram_size=1{forks}"
    page = settled(visit(link, viewport=PHONE))
    expect(leaves(page)).to_have_count(13)
    assert min(piece.bounding_box()["height"] for piece in page.locator("#text .piece").all()) >= 24
    text = page.locator("#text").bounding_box()
    assert page.locator("#shares").bounding_box()["y"] - text["y"] - text["height"] < 400
    page.locator("#shares tbody tr").first.scroll_into_view_if_needed()
    expect(page.locator("#temperature")).to_be_in_viewport()

    too_wide = """[...document.querySelectorAll("html, .card, .wide, .tall, #tree")]
        .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.id || box.tagName)"""
    for view, press in [("wheel", "#hundred"), ("attention", "summary"), ("race", "summary")]:
        page.click(f"[data-view={view}]")
        page.click(press)
        assert settled(page).evaluate(too_wide) == []
    page.click("[data-view=softmax]")
    page.click("#typed-hundred")
    assert settled(page).evaluate(too_wide) == []


def test_a_phone_adds_no_gaps_between_pieces(visit, serve):
    model = table_model(["The", " th", "ose", ","], [[0.0] * 5] * 5)
    page = visit("#prompt=The&ids=1.2.3", serve(model), viewport=PHONE, has_touch=True)
    assert written(page, 3) == " those,"
    gaps = page.locator("#text .piece").evaluate_all(
        """pieces => pieces.map(piece => {
            const letters = new Range();
            letters.selectNodeContents(piece);
            return piece.getBoundingClientRect().width - letters.getBoundingClientRect().width;
        })"""
    )
    assert gaps == pytest.approx([0, 0, 0], abs=0.5)
    page.locator("#text .piece").last.tap()
    expect(page.locator("#wheel-title")).to_contain_text("Piece 3")


@pytest.mark.parametrize(("width", "height"), [(375, 667), (667, 375)])
def test_a_phones_first_screen_has_the_wheel_or_both_lanes(visit, width, height):
    page = visit(LINK + "&raced=30", viewport={"width": width, "height": height}, has_touch=True)

    def covered(*parts):
        sliders = settled(page).locator("#settings").bounding_box()["y"]
        boxes = {part: page.locator(part).bounding_box() for part in parts}
        assert page.evaluate("scrollY") == 0
        return [part for part, box in boxes.items() if box["y"] + box["height"] > sliders]

    page.click("#spin")
    written(page, 1)
    assert covered("#text", "#wheel", "#run", "#outcome") == []
    page.click("[data-view=race]")
    written(page, 30, "#lane-sampled")
    assert covered("#lane-greedy", "#lane-sampled") == []
    # Whether this model loops so soon varies by machine.
    notice = "line => line.append(' · looped on “the value of the”')"
    page.locator("#lane-greedy .figures").evaluate(notice)
    assert covered("#lane-greedy", "#lane-sampled", "#lane-greedy .text") == []


def test_a_projector_is_filled(visit):
    page = settled(visit(viewport={"width": 1280, "height": 720}))
    assert page.locator("main").bounding_box()["width"] > 1200


def test_a_lane_can_be_scrolled_back_during_a_run(visit):
    page = visit(LINK + "&view=race&raced=110", viewport=PHONE)
    lane = page.locator("#lane-sampled .text")
    written(page, 110, "#lane-sampled")
    assert lane.evaluate("box => box.scrollTop") > 0
    page.click("#race-run")
    lane.evaluate("box => box.scrollTop = 0")
    later = lane.locator(".piece").count() + 3
    expect(lane.locator(".piece").nth(later)).to_be_attached()
    assert lane.evaluate("box => box.scrollTop") == 0
