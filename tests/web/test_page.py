import re
import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import tokenwheel as tw
from support import reciting

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="the page's tests need chromium on PATH")
PROMPT = "The value of"
LINK = "#prompt=The+value+of&seed=3"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, address):
    pages, problems = [], []

    def open_page(link=LINK, at=address, **options):
        page = browser.new_page(**{"reduced_motion": "reduce"} | options)
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda request: request.url.startswith(at) or problems.append(request.url)
        )
        page.goto(at + link)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


def written(page, count, box="#text"):
    pieces = page.locator(f"{box} .piece")
    expect(pieces).to_have_count(count)
    return "".join(pieces.all_text_contents()).replace("↵", "")


def generated(model, count, **settings):
    return tw.generate(model, PROMPT, tw.Sampling(**settings), seed=3, max_new_tokens=count)[0].text


def test_the_table_is_the_wheel_and_sliders_reshape_it(visit, model):
    page, shares = visit(), next(tw.stream(model, PROMPT)).shares
    rows = page.locator("#shares tbody tr")
    expect(rows.first).to_contain_text(f"{shares.max():.1%}")
    expect(rows.last).to_contain_text("1,014 more")
    page.locator("#top_k").fill("3")
    expect(rows.last).to_contain_text("1,014 more cut")
    expect(page.locator("#shares tr.cut:not(.group)")).to_have_count(7)
    expect(page.locator("#wheel .disc path")).to_have_count(3)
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
    page = visit(LINK + "&top_k=5", reduced_motion="no-preference")
    expect(page.locator("#wheel .disc path")).to_have_count(5)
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


def test_the_best_word_is_in_the_middle_and_is_appended_whole(visit, address):
    words = [
        w["word"]
        for w in httpx.post(address + "api/words", json={"prompt": PROMPT}).json()["words"]
    ]
    page = visit()
    expect(page.locator("#words button")).to_have_text([words[1], words[0], words[2]])
    page.locator("#words button").nth(2).click()
    expect(page.locator("#text")).to_have_text(f"{PROMPT} {words[2]}")


def test_greedy_and_sampling_side_by_side(visit, model):
    page = visit(LINK + "&view=race&raced=59&temperature=1.2")
    written(page, 59, "#lane-sampled")
    page.click("#race-step")
    assert written(page, 60, "#lane-greedy") == generated(model, 60, temperature=0)
    assert written(page, 60, "#lane-sampled") == generated(model, 60, temperature=1.2)
    expect(page.locator("#lane-greedy .repeated").first).to_be_visible()
    expect(page.locator("#lane-sampled .figures")).to_contain_text(" 0.0% of 4-grams")


def test_typed_scores_and_adding_to_them(visit):
    page = visit("#view=softmax")
    expect(page.locator("#steps tbody tr").first).to_contain_text("20.09")
    page.locator("#shift").fill("10")
    expect(page.locator("#steps tbody tr").first).to_contain_text("13")
    expect(page.locator("#steps .share")).to_have_text(["72.1%", "26.5%", "1.3%"])
    page.fill("#scores", "sat three")
    expect(page.get_by_role("alert")).to_contain_text("sat three")


def test_markup_stays_text(visit, serve):
    tag = "<img src=x onerror=alert(1)>"
    page = visit("#prompt=", serve(reciting([tag, "<b>bold</b>"])))
    page.fill("#prompt", tag)
    page.click("#run")
    expect(page.locator("#outcome")).to_have_text("The text ends here.")
    expect(page.locator("#text")).to_have_text(f"{tag}<b>bold</b> ∎")
    expect(page.locator("main img, main b")).to_have_count(0)


@pytest.mark.parametrize("view", ["wheel", "race", "softmax"])
def test_a_phone_never_scrolls_sideways(visit, view):
    link = f"{LINK}&view={view}&ids=300.301.302&raced=5&top_k=4"
    page = visit(link, viewport={"width": 360, "height": 700}, color_scheme="dark")
    page.wait_for_load_state("networkidle")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("view", ["wheel", "race", "softmax"])
def test_a_projector_is_filled(visit, view):
    page = visit(f"{LINK}&view={view}", viewport={"width": 1280, "height": 720})
    page.wait_for_load_state("networkidle")
    assert page.locator("main").bounding_box()["width"] > 1200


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
