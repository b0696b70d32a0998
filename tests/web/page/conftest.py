import functools
import shutil

import pytest
from playwright.sync_api import sync_playwright

from browsing import LINK, UnreliableServer
from tokenwheel.cli.main import run

CHROMIUM = ["chromium", "chromium-browser", "google-chrome"]
# The page draws its new seeds from this, so that they are the same in every run.
SAME_SEEDS = "{ let last = 1; Math.random = () => (last = (last * 48271) % 65537) / 65537; }"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, CHROMIUM)), None)
    if not program:
        pytest.skip("the page's tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def exported(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "model.html"
    assert run(["export", str(folder), "--page", str(path)]) == 0
    return path


@pytest.fixture(scope="module")
def window(browser):
    """A new window costs far more than a new tab, so the tests share one of each kind."""
    return functools.cache(lambda has_touch: browser.new_context(has_touch=has_touch))


@pytest.fixture
def visit(window, address):
    """Opens the page. It must raise no error, and ask no other address for anything."""
    pages = []
    problems = []

    def open_page(link=LINK, at=address, motion=False, viewport=None, has_touch=False):
        page = window(has_touch).new_page()
        page.add_init_script(SAME_SEEDS)
        page.emulate_media(reduced_motion="no-preference" if motion else "reduce")
        if viewport:
            page.set_viewport_size(viewport)

        def check(request):
            if not request.url.startswith((at, "data:")):
                problems.append(request.url)

        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", check)
        page.goto(at + link)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture
def unreliable(model):
    running = UnreliableServer(model)
    yield running
    running.stop()
