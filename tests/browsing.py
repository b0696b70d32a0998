"""Helpers of the page's tests."""

import asyncio
import threading
from collections import Counter

from playwright.sync_api import expect
from starlette.responses import PlainTextResponse

import tokenwheel as tw
from tokenwheel.listening import address_of, listen
from tokenwheel.web import server

PROMPT = "The value of"
LINK = "#prompt=The+value+of&seed=3"
PHONE = {"width": 360, "height": 700}
PROJECTOR = {"width": 1024, "height": 768}
expect.set_options(timeout=30_000)


def written(page, count, box="#text"):
    pieces = page.locator(f"{box} .piece")
    expect(pieces).to_have_count(count)
    return "".join(pieces.all_text_contents()).replace("↵", "")


def generated(model, count, seed=3, **settings):
    sampling = tw.Sampling(**settings)
    return tw.generate(model, PROMPT, sampling, seed=seed, max_new_tokens=count)[0].text


def settled(page):
    """Waits until everything on screen answers the page's state."""
    expect(page.locator("main")).to_be_visible()
    expect(page.locator("[aria-busy=true]:visible")).to_have_count(0)
    return page


def hold_spins(page):
    """From now on no spin ends by itself, however slow the test is."""
    page.evaluate(
        """() => {
            const start = setTimeout;
            window.setTimeout = (action, delay) => start(action, delay >= 1000 ? 1e6 : delay);
        }"""
    )


def leaves(page):
    return page.locator("#tree li:not(:has(li)) > button")


class UnreliableServer:
    """A real server whose answers can be held back or made to fail, and which can be restarted."""

    def __init__(self, model):
        self.held = set()  # routes
        self.failures = Counter()  # route → how many of its next requests fail
        self.port = 0
        self.start(model)

    def start(self, model):
        app = server.create_app(model)

        async def unreliable(scope, receive, send):
            route = scope["path"].removeprefix("/api/")
            while route in self.held:
                await asyncio.sleep(0.01)
            if self.failures[route] > 0:
                self.failures[route] -= 1
                return await PlainTextResponse("Internal Server Error", 500)(scope, receive, send)
            await app(scope, receive, send)

        self.listener = listen("127.0.0.1", self.port)
        self.port = self.listener.getsockname()[1]
        self.address = address_of(self.listener)
        self.running = server.configured(unreliable)
        self.thread = threading.Thread(target=self.running.run, args=([self.listener],))
        self.thread.start()

    def stop(self):
        self.held.clear()
        self.running.should_exit = True
        self.thread.join()
        self.listener.close()
