import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from browsing import LINK, UnreliableServer

PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
BROWSERS = os.environ.get("TOKENWHEEL_TEST_BROWSERS", "chromium").split(",")


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if not program:
        pytest.skip(f"the page's tests need {request.param} on PATH")
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=program)
        else:  # this channel drives an ordinary Firefox, which takes its motion from a preference
            still = {"ui.prefersReducedMotion": 1}
            yield playwright.firefox.launch(
                channel="moz-firefox", executable_path=program, firefox_user_prefs=still
            )


@pytest.fixture
def visit(browser, address):
    """Opens the page. It must raise no error, and ask no other address for anything."""
    pages = []
    problems = []

    def open_page(link=LINK, at=address, motion=False, **options):
        if browser.browser_type.name == "chromium":
            options["reduced_motion"] = "no-preference" if motion else "reduce"
        elif motion:
            pytest.skip("Firefox cannot be told to change its motion")
        page = browser.new_page(**options)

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
