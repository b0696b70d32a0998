"""The exported page: its size, and how long a slider takes in Chromium."""

import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.setting import COMMAND, Figure, Setting, timed_command

MOVES = 100
LINK = "#seed=1&prompt=" + "To+be,+or+not+to+be.+" * 20
# From each move until the new table and wheel are laid out, in milliseconds.
MOVE_SLIDER = """async (moves) => {
    const slider = document.querySelector("#top_p");
    const table = document.querySelector("#shares");
    const times = [];
    for (let move = 0; move < moves; move++) {
        await new Promise(requestAnimationFrame);
        const redrawn = new Promise((resolve) => {
            new MutationObserver(resolve).observe(table, { childList: true });
        });
        const started = performance.now();
        slider.value = move / moves;
        slider.dispatchEvent(new Event("input"));
        await redrawn;
        table.getBoundingClientRect();
        times.push(performance.now() - started);
    }
    return times;
}"""


def _slider_times(path: Path) -> list[float]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(path.resolve().as_uri() + LINK)
        page.locator("#shares tbody").wait_for()
        return page.evaluate(MOVE_SLIDER, MOVES)


def measure(setting: Setting) -> Iterator[Figure]:
    path = setting.out / "page.html"
    timed_command([*COMMAND, "export", setting.model(), "--page", path])
    yield Figure("exported page, MB", path.stat().st_size / 1e6, at_most=5)
    times = _slider_times(path)
    yield Figure(
        "slider in the exported page, ms",
        statistics.quantiles(times, n=20)[-1],
        at_most=50,
        details={"median": statistics.median(times)},
    )
