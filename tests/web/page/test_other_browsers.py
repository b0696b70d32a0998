"""The exported file, from disk, in the engines of Firefox and of an iPad.

Playwright drives only its own builds of those, so each is asked over its standard protocol.
"""

import json
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest
from websockets.sync.client import connect

from browsing import LINK, generated

PATIENCE = 120  # seconds
# It takes three steps of the lesson, then regenerates in the wheel's view.
WALK = """(async () => {
    const one = (selector) => document.querySelector(selector);
    async function until(holds) {
        while (!holds()) await new Promise((resolve) => setTimeout(resolve, 50));
    }
    await until(() => !one("#starting"));
    const said = [];
    for (const step of [2, 6, 11]) {
        one(`[aria-label="Step ${step}"]`).click();
        await until(() => one("#step-title").textContent.startsWith(`${step}.`));
        one("#step-buttons").lastChild.click();
        await until(() => one("#step-says").textContent);
        said.push(one("#step-says").textContent);
    }
    const figure = one("#step-figure").getBoundingClientRect();
    one("[data-view=wheel]").click();
    one("#again").click();
    const pieces = () => [...document.querySelectorAll("#text .piece")];
    await until(() => pieces().length === 24);
    const text = pieces().map((piece) => piece.textContent).join("");
    return JSON.stringify({ said, text, figure: [figure.width, figure.height] });
})()"""


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"{missing[0]} is not on PATH")


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def walk_in_firefox(url, place):
    require("firefox-esr")
    command = ["firefox-esr", "--headless", "--profile", place, "--remote-debugging-port", "0"]
    with running(command, stderr=subprocess.PIPE) as firefox:
        announced = (re.search(r"ws://\S+", line) for line in firefox.stderr)
        address = next(filter(None, announced))[0]
        with connect(f"{address}/session", proxy=None, open_timeout=PATIENCE) as bidi:

            def call(method, **params):
                bidi.send(json.dumps({"id": 1, "method": method, "params": params}))
                answer = json.loads(bidi.recv(PATIENCE))
                assert answer["type"] == "success", answer
                return answer["result"]

            call("session.new", capabilities={})
            tab = call("browsingContext.create", type="tab")["context"]
            call("browsingContext.navigate", context=tab, url=url, wait="complete")
            target = {"context": tab}
            answer = call("script.evaluate", expression=WALK, target=target, awaitPromise=True)
            return answer["result"]["value"]


def walk_in_webkit(url, place):
    require("WebKitWebDriver", "Xvfb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with running(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE) as screen:
        environment = {"DISPLAY": f":{screen.stdout.readline().strip()}", "HOME": str(place)}
        with (
            running([shutil.which("WebKitWebDriver"), f"--port={port}"], env=environment) as driver,
            httpx.Client(timeout=PATIENCE, trust_env=False) as client,
        ):
            while not _listens(port):
                assert driver.poll() is None
                time.sleep(0.05)

            def call(route, **body):
                answer = client.post(route, json=body)
                assert answer.is_success, answer.text
                return answer.json()["value"]

            sessions = f"http://127.0.0.1:{port}/session"
            wanted = {"alwaysMatch": {"timeouts": {"script": 1000 * PATIENCE}}}
            session = f"{sessions}/{call(sessions, capabilities=wanted)['sessionId']}"
            try:
                call(f"{session}/url", url=url)
                return call(f"{session}/execute/sync", script=f"return {WALK}", args=[])
            finally:
                client.delete(session)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("walk", [walk_in_firefox, walk_in_webkit])
def test_the_lesson_and_the_model_run_from_disk(walk, exported, model, tmp_path):
    seen = json.loads(walk(f"{exported.as_uri()}{LINK}&step=1", tmp_path))
    assert "72%, 27% and 1%" in seen["said"][0]
    assert "73% and 27%" in seen["said"][1]
    assert "The average confidence goes from" in seen["said"][2]
    assert min(seen["figure"]) > 150
    assert seen["text"].replace("↵", "") == generated(model, 24)
