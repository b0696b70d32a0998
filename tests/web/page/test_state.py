"""Actions and answers that overtake each other, and work that must not be lost."""

import re

import pytest
from playwright.sync_api import expect

import tokenwheel as tw
from browsing import LINK, PROMPT, generated, hold_spins, leaves, settled, written
from support import reciting, table_model


def row_name(page, rank):
    name = page.locator("#shares .name").nth(rank).text_content()
    return name.replace("␣", " ").replace("↵", "\n")


def test_a_row_clicked_during_a_spin_takes_the_spins_place(visit, model):
    page = settled(visit(motion=True))
    name = row_name(page, 2)
    page.evaluate(
        """async () => {
            document.querySelector("#spin").click();
            while (!document.getAnimations().length) await new Promise(requestAnimationFrame);
            document.querySelectorAll("#shares button")[2].click();
        }"""
    )
    assert written(page, 1) == name
    share = sorted(next(tw.stream(model, PROMPT)).shares)[-3]
    title = f"the model gave it {share:.1%}, chosen by hand"
    expect(page.locator("#text .piece")).to_have_attribute("title", title)
    page.click("#favourite")  # it would come after anything that was still waiting
    expect(page.locator("#outcome")).to_contain_text("Took")
    assert written(page, 2).startswith(name)


@pytest.mark.parametrize("button", ["#shares button >> nth=0", "#words .best"])
def test_a_second_click_on_an_old_answer_adds_nothing(visit, unreliable, button):
    page = settled(visit(at=unreliable.address))
    unreliable.held |= {"wheel", "words"}
    page.dblclick(button)
    expect(page.locator("#text")).not_to_have_text(PROMPT)
    once = page.locator("#text").text_content()
    page.click(button)
    page.wait_for_timeout(800)
    unreliable.held.clear()
    assert settled(page).locator("#text").text_content() == once


def test_a_piece_keeps_its_wheel_through_other_settings_branches_and_a_reload(visit, model):
    def avoids_the_favourites(seed):  # the model differs a little from machine to machine
        hot = tw.Sampling(temperature=3)
        steps = list(tw.stream(model, PROMPT, hot, seed=seed, max_new_tokens=3))
        return all(s.token_id != s.scores.argmax() and s.text.strip().isalpha() for s in steps)

    own_seed = next(filter(avoids_the_favourites, range(100, 200)))
    page = visit(LINK.replace("seed=3", f"seed={own_seed}") + "&temperature=3")
    for _ in range(3):
        page.click("#spin")
    first = written(page, 3)
    page.fill("#top_k", "1")
    page.fill("#seed", "77")
    page.locator("#text .piece").nth(1).click()
    expect(page.locator("#wheel-title")).to_have_text("The wheel that gave piece 2")
    page.fill("#temperature", "0.5")
    expect(page.locator("#wheel-title")).to_have_text("Piece 2, with your settings")
    page.click("#shares tr.chosen button")  # the same piece again, though it is cut now
    written(page, 2)
    page.click("#spin")
    expect(leaves(page)).to_have_count(2)
    seed = page.input_value("#seed")

    page.reload()
    page.locator("#text .piece").nth(1).click()
    expect(page.locator("#wheel-title")).to_have_text("Piece 2 was chosen by hand")
    leaves(page).first.click()
    expect(page.locator("#text")).to_have_text(PROMPT + first.replace("\n", "↵\n"))
    page.locator("#text .piece").nth(1).click()
    expect(page.locator("#wheel-title")).to_have_text("The wheel that gave piece 2")
    expect(page.locator("#shares tr.chosen")).not_to_contain_text("cut by")
    sliders = [page.input_value(field) for field in ("#top_k", "#temperature", "#seed")]
    assert sliders == ["1", "0.5", seed]


def test_a_released_link_opens_and_claims_no_wheel_that_it_does_not_know(visit, model):
    page = visit("#prompt=The+value+of&temperature=5&top_k=1&seed=3&ids=300.301.302")
    assert written(page, 3) == model.decode([300, 301, 302])
    expect(page.locator("#temperature-value")).to_have_text("5")
    page.locator("#text .piece").last.click()
    expect(page.locator("#wheel-title")).to_have_text("Piece 3, with your settings")


def test_a_link_with_faults_opens_and_says_what_was_left_out(visit):
    page = settled(visit("#prompt=The&top_p=7&top_k=2.5&seed=-1&ids=99999&raced=x&head=-4"))
    for cause in ("top-p", "top-k", "seed", "other pieces"):
        expect(page.get_by_role("alert")).to_contain_text(cause)
    page.click("#spin")
    written(page, 1)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_link_cut_short_says_so_and_shows_nothing_wrong(visit, model):
    page = visit(LINK + "&top_p=0.95&ids=300.301.302")
    page.click("#spin")
    text = written(page, 4)
    link = page.evaluate("location.hash")
    for cut_link, pieces, top_p in [
        (link[: link.index("0.95") + 3], 0, "off"),
        (link[: link.index("302") + 2], 2, "0.95"),
        (link[: link.index("&origin")], 4, "0.95"),
        ("#prompt=The+value+of&ids=300.301", 2, "off"),  # as the last release wrote them
    ]:
        cut = visit(cut_link)
        expect(cut.get_by_role("alert")).to_contain_text("may be incomplete")
        expect(cut.get_by_role("alert")).not_to_contain_text("other pieces")
        expect(cut.locator("#top_p-value")).to_have_text(top_p)
        assert text.startswith(written(settled(cut), pieces))
    expect(settled(visit(link)).get_by_role("alert")).to_be_hidden()


def test_a_mark_stuck_to_a_links_end_is_no_part_of_it(visit):
    for mark in (".", "),", "%22"):
        page = settled(visit(f"#v=2&seed=3&prompt=The&end{mark}"))
        expect(page.get_by_role("alert")).to_be_hidden()
    expect(visit("#prompt=The+end.").locator("#prompt")).to_have_value("The end.")


def test_a_piece_chosen_by_hand_is_known_as_such_after_a_reload(visit, serve):
    model = table_model("ab", [[1.0, 0.0, -9.0], [0.0, 0.0, 9.0], [0.0] * 3])
    page = settled(visit("#prompt=a&temperature=0", serve(model)))
    page.locator("#shares button").nth(1).click()
    written(page, 1)
    page.click("#spin")
    assert written(page, 2) == "b ∎"
    page.reload()
    expect(page.locator("#text .by-hand")).to_have_text("b")
    expect(page.locator("#again-note")).to_be_empty()
    page.click("#reset")
    page.click("#clear")
    settled(page).locator("#shares button").nth(1).click()
    page.locator("#text .piece").click()
    expect(page.locator("#wheel-title")).to_have_text("Piece 1 was chosen by hand")


def test_a_reload_right_after_fast_typing_keeps_all_of_it(visit):
    page = settled(visit(LINK + "&ids=300.301"))
    with page.expect_event("load"):
        page.evaluate(
            """() => void setTimeout(async () => {
                const prompt = document.querySelector("#prompt");
                for (let length = 1; length <= 60; length++) {
                    prompt.value = "a".repeat(length);
                    prompt.dispatchEvent(new Event("input"));
                    await null;
                }
                location.reload();
            })"""
        )
    assert settled(page).input_value("#prompt") == "a" * 60
    expect(page.locator("#earlier button")).to_contain_text(PROMPT)


def test_a_new_spin_finishes_the_one_under_way(visit, model):
    page = settled(visit(motion=True))
    hold_spins(page)
    page.click("#spin")
    page.wait_for_function("() => document.querySelector('#wheel .disc').style.transform")
    page.evaluate("for (let n = 0; n < 4; n++) document.querySelector('#spin').click()")
    assert written(page, 4) == generated(model, 4)
    page.click("#favourite")
    assert written(page, 6).startswith(generated(model, 5))


def test_the_tree_outlives_a_keystroke_a_link_a_reload_and_clear(visit):
    page = settled(visit(LINK + "&ids=300.301&answer=300.302&answer=303"))
    tree = page.locator("#tree button").all_text_contents()
    expect(leaves(page)).to_have_count(3)
    page.locator("#prompt").press("End")
    page.locator("#prompt").press("x")
    written(page, 0)
    page.locator("#prompt").press("ControlOrMeta+z")
    expect(page.locator("#tree button")).to_have_text(tree)

    page.wait_for_function("() => location.hash.includes('vocabulary')")
    shared = visit(page.evaluate("location.hash"))
    expect(shared.locator("#tree button")).to_have_text(tree)

    page.fill("#prompt", "Another")
    page.reload()
    expect(page.locator("#prompt")).to_have_value("Another")
    page.click("#earlier button")
    written(page, 2)
    page.click("#clear")
    expect(leaves(page)).to_have_count(0)
    page.evaluate("history.back()")
    expect(page.locator("#tree button")).to_have_text(tree)


def test_back_and_forward_walk_through_what_was_done(visit):
    page = settled(visit())
    page.click("#spin")
    text = written(page, 1)
    page.click("[data-view=softmax]")
    page.evaluate("history.back()")
    expect(page.locator("#text")).to_be_visible()
    page.evaluate("history.back()")
    written(page, 0)
    page.evaluate("history.forward()")
    assert written(page, 1) == text


def test_regenerate_pressed_again_early_leaves_whole_answers(visit):
    page = visit(LINK + "&temperature=3")
    page.click("#again")
    expect(page.locator("#text .piece").first).to_be_attached()
    page.click("#again")
    expect(leaves(page)).to_have_count(2)
    expect(page.locator("#run")).to_have_text("Run")
    for leaf in (0, 1):
        leaves(page).nth(leaf).click()
        written(settled(page), 24)


def test_the_lanes_outlive_a_failure_and_another_view(visit, unreliable, model):
    page = visit(LINK + "&view=race&raced=4", unreliable.address)
    written(page, 4, "#lane-sampled")
    unreliable.failures.update(wheel=1, text=1)
    page.click("#race-step")
    expect(page.get_by_role("alert")).to_contain_text("failed to answer (status 500)")
    assert written(page, 5, "#lane-sampled") == generated(model, 5)
    assert written(page, 5, "#lane-greedy") == generated(model, 5, temperature=0)
    expect(page.get_by_role("alert")).to_be_hidden()

    page.click("[data-view=softmax]")
    unreliable.held |= {"wheel", "text"}
    page.click("[data-view=race]")
    assert written(settled(page), 5, "#lane-sampled") == generated(model, 5)


def test_clear_then_run_draws_again(visit, model):
    page = visit(LINK + "&view=race&raced=2")
    page.click("#race-clear")
    page.click("#race-step")
    seed = int(page.input_value("#seed"))
    assert seed != 3
    assert written(settled(page), 1, "#lane-sampled") == generated(model, 1, seed)


def test_a_hung_server_is_reported_and_old_figures_are_dimmed(visit, unreliable):
    page = settled(visit(at=unreliable.address))
    place = page.locator("#shares").bounding_box()
    unreliable.held.add("wheel")
    page.fill("#top_k", "2")
    expect(page.get_by_role("alert")).to_contain_text("taking long")
    expect(page.locator("#shares")).to_have_css("opacity", "0.35")
    assert page.locator("#shares").bounding_box() == place  # the banner moves nothing
    page.fill("#top_k", "4")
    unreliable.held.clear()
    expect(page.locator("#wheel .disc path")).to_have_count(4)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_correction_typed_during_a_failing_request_is_answered(visit, unreliable):
    page = settled(visit("#view=softmax", unreliable.address))
    unreliable.held.add("softmax")
    unreliable.failures.update(softmax=1)
    page.fill("#scores", "a 1")
    page.fill("#scores", "a 1, b 1")
    unreliable.held.clear()
    expect(page.locator("#steps .share")).to_have_text(["50.0%", "50.0%"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_messages_go_when_they_no_longer_apply(visit, model):
    page = visit()
    page.fill("#seed", "-5")
    expect(page.locator("#seed-note")).to_contain_text("whole number")
    page.click("#spin")
    assert written(page, 1) == generated(model, 1)
    expect(page.locator("#seed-note")).to_contain_text("The seed fixes")
    expect(page.locator("#seed")).to_have_value("3")
    expect(page.locator("#outcome")).to_contain_text("Landed on")
    page.click("#back")
    expect(page.locator("#outcome")).to_be_empty()


def test_a_run_goes_on_after_the_server_is_restarted(visit, unreliable, model):
    page = visit(at=unreliable.address)
    page.click("#again")
    expect(page.locator("#text .piece").first).to_be_attached()
    unreliable.held.add("wheel")
    unreliable.failures.update(wheel=100)  # so that the run cannot end before the server does
    unreliable.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    unreliable.failures.clear()
    unreliable.start(model)
    assert written(page, 24) == generated(model, 24)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_another_model_does_not_get_the_old_ones_ids(visit, unreliable, model):
    page = settled(visit("#prompt=&ids=1.0&seed=3", unreliable.address))
    text = written(page, 2)
    unreliable.stop()
    unreliable.start(reciting(["one", " two"]))
    page.fill("#top_k", "2")
    expect(page.locator("#model")).to_contain_text("fake")
    expect(page.get_by_role("alert")).to_contain_text("other pieces")
    written(page, 0)

    unreliable.stop()
    unreliable.start(model)
    page.reload()
    assert written(page, 2) == text
    expect(page.locator("#model")).to_contain_text(re.compile("^manual"))


def test_other_weights_with_the_same_pieces_keep_the_text_but_not_its_shares(visit, unreliable):
    def restart(scores):
        unreliable.stop()
        unreliable.start(table_model("ab", [scores] * 3))

    restart([0.0, 0.0, -99.0])
    page = visit("#prompt=a&ids=1&seed=3", unreliable.address)
    expect(page.locator("#text .piece")).to_have_attribute("title", "the model gave it 50.0%")
    restart([-99.0, 0.0, -99.0])
    page.fill("#top_k", "2")
    expect(page.locator("#text .piece")).to_have_attribute("title", "the model gave it 100.0%")
    expect(page.locator("#top_k")).to_have_value("2")
